"""like="onnx" against onnxruntime, and against our own importer of the same Resize node."""

import pytest

import resample_ir as rir
from tests.frontend.onnx.models import f32, i64, resize_model, runtime
from tests.frontend.presets.cases import check, noise, scales, sizes

FILTERS = [
    {"mode": mode, flag: on}
    for mode in ("linear", "cubic")
    for flag, on in [("antialias", False), ("antialias", True), ("align_corners", True)]
]


def model(x, mode, size=None, scale=None, antialias=False, align_corners=False):
    target = {"sizes": i64(1, 2, *size)} if size else {"scales": f32(1, 1, *scale)}
    coord = "align_corners" if align_corners else "half_pixel"
    return resize_model(x, mode=mode, antialias=int(antialias), coord=coord, **target)


def by_onnxruntime(x, **options):
    return runtime(model(x, **options), {"x": x})[0]


@pytest.mark.parametrize("options", FILTERS, ids=str)
def test_filters(options):
    cases = [(n, {"size": size}) for n, size in sizes(3)] + [((10, 33), {"scale": (0.7, 1.7)})]
    for lengths, target in cases:
        x = noise((1, 2, *lengths))
        tolerance = 1e-5 + 2**-22 * sum(lengths)  # onnxruntime's coordinates are f32, and ours exact
        check(x, by_onnxruntime(x, **options, **target), tolerance, like="onnx", **options, **target)


@pytest.mark.parametrize("target", [{"size": (8, 13)}, {"size": (32, 64)}, {"scale": (0.5, 1.5)}], ids=str)
def test_nearest(target):
    x = noise((1, 2, 16, 16))
    check(x, by_onnxruntime(x, mode="nearest", **target), like="onnx", mode="nearest", **target)


@pytest.mark.parametrize("align_corners", [False, True])
def test_nearest_decides_ties_as_the_importer_does(align_corners):
    cases = [(n, {"size": size}) for n, size in sizes(4)] + [(n, {"scale": s}) for n, s in scales(10)]
    for lengths, target in cases:
        x, options = noise((1, 2, *lengths)), {"mode": "nearest", "align_corners": align_corners, **target}
        check(x, rir.evaluate(rir.from_onnx(model(x, **options)), x), like="onnx", **options)

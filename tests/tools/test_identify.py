"""`identify` names the resize that a real library made, and its calls give what it says they do."""

import io
import json
import os
import subprocess
import sys

import cv2
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from scipy import ndimage
from skimage import transform

import resample_ir as rir
from resample_ir.backends.llvm.core.jit import runnable_architectures
from resample_ir.ir.types import DType
from resample_ir.tools.compare import tolerance
from resample_ir.tools.identify import Match, identify, verdict
from tests.support.checks import ROOT

SIZE = (67, 90)


@pytest.fixture(scope="module")
def photo():
    """Edges, gradients and grain, at odd lengths."""
    with Image.open(ROOT / "examples/test_card.png") as card:
        pixels = np.asarray(card.convert("RGB").resize((241, 181), Image.Resampling.LANCZOS))
    return (pixels * 0.9 + np.random.default_rng(0).uniform(0, 25, pixels.shape)).astype(np.uint8)


def pillow(image, filter=Image.Resampling.BICUBIC, size=SIZE):
    return np.asarray(Image.fromarray(image).resize(size[::-1], filter))


def pytorch(image, *size, **options):
    planes = torch.from_numpy(image).permute(2, 0, 1)[None].contiguous()
    return F.interpolate(planes, *size, **options)[0].permute(1, 2, 0).numpy()


def jpeg(image, **options):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", **options)
    return np.asarray(Image.open(file))


def execute(call, before):
    return eval(call, {"rir": rir, "np": np, "io": io, "Image": Image, "before": before})


def identified(before, after):
    """The candidates, once their calls are found to give their figures."""
    candidates = identify(before, after)
    for candidate in candidates:
        pixels = execute(candidate.call, before)
        assert (pixels.dtype, pixels.shape) == (after.dtype, after.shape)
        errors = np.abs(pixels.astype(float) - after)
        figures = candidate.max_error, candidate.mean_error, candidate.differing
        assert figures == pytest.approx((errors.max(), errors.mean(), (errors > 0).mean()), abs=0, rel=1e-9)
        assert (candidate.match is Match.EXACT) == np.array_equal(pixels, after)
        for other in candidate.equivalents:
            assert np.array_equal(execute(other.call, before), pixels)
    return candidates


def leaders(candidates):
    """The sources that the verdict counts."""
    best = candidates[0]
    assert best.match is not Match.NONE
    tied = [x for x in candidates if x.leads]
    return [x.source for candidate in tied for x in (candidate, *candidate.equivalents)]


@pytest.mark.parametrize("name", ["NEAREST", "BOX", "BILINEAR", "HAMMING", "BICUBIC", "LANCZOS"])
def test_pillow(photo, name):
    candidates = identified(photo, pillow(photo, Image.Resampling[name]))
    assert verdict(candidates).startswith(f"Pillow {name} gives exactly these pixels.")
    errors = [x.mean_error for x in candidates]
    assert errors == sorted(errors)
    assert candidates[-1].match is Match.NONE


@pytest.mark.parametrize("channels", [[0, 1, 2, 1], [0, 1]], ids=["RGBA", "LA"])
def test_pillow_with_and_without_alpha(photo, channels):
    before = photo[..., channels]
    before[..., -1] = before[::-1, ::-1, -1] * (before[..., 0] > 60)
    best = identified(before, pillow(before))[0]
    assert best.match is Match.EXACT and best.call.endswith('mode="cubic", like="pillow")')
    best = identified(before, np.dstack([pillow(x) for x in np.moveaxis(before, 2, 0)]))[0]
    assert best.match is Match.EXACT and best.call.endswith('mode="cubic", like="pillow", alpha=False)')


@pytest.mark.parametrize("size", [SIZE, (67, 300)])
def test_pillow_clips_sixteen_bits_between_passes(photo, size):
    before = np.where(photo[..., 0] % 2, 65535, 0).astype(np.uint16)
    best = identified(before, pillow(before, Image.Resampling.LANCZOS, size))[0]
    assert best.source == "Pillow LANCZOS" and best.max_error <= 1


def test_the_call_is_what_a_person_would_write(photo):
    best = identify(photo, pillow(photo))[0]
    assert best.call == 'rir.resize(before, (67, 90), axes=(0, 1), mode="cubic", like="pillow")'


@pytest.mark.parametrize("name", ["NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4"])
def test_opencv(photo, name):
    after = cv2.resize(photo, SIZE[::-1], interpolation=getattr(cv2, f"INTER_{name}"))
    assert any(x.startswith(f"OpenCV INTER_{name}") for x in leaders(identified(photo, after)))


def test_opencvs_linear_bytes_are_matched_exactly(photo):
    said = verdict(identify(photo, cv2.resize(photo, SIZE[::-1])))
    assert said == "OpenCV INTER_LINEAR gives exactly these pixels."


def test_a_tie_in_rounding_names_opencv_and_counts_the_others(photo):
    floats = photo.astype(np.float32)
    said = verdict(identify(floats, cv2.resize(floats, SIZE[::-1])))
    assert said.startswith("OpenCV INTER_LINEAR gives these pixels, but for rounding. So do")


@pytest.mark.parametrize(
    ("mode", "antialias", "align_corners", "size", "dtype"),
    [
        ("bilinear", False, True, (200, 300), np.float32),
        ("bilinear", True, True, SIZE, np.float64),
        ("bicubic", False, False, SIZE, np.float32),
        ("bicubic", True, False, SIZE, np.uint8),
    ],
)
def test_pytorch(photo, mode, antialias, align_corners, size, dtype):
    before = photo.astype(dtype)
    after = pytorch(before, size, mode=mode, antialias=antialias, align_corners=align_corners)
    source = f'PyTorch interpolate(mode="{mode}", antialias={antialias}, align_corners={align_corners})'
    assert source in leaders(identified(before, after))


def test_onnxruntime(photo):
    model = onnx.parser.parse_model(
        """<ir_version: 9, opset_import: ["": 19]>
        g (float[181, 241] x) => (float[67, 90] y) <int64[2] sizes = {67, 90}> {
            y = Resize<mode = "cubic", antialias = 1>(x, , , sizes)
        }"""
    )
    before = photo[..., 0] / np.float32(255)
    (after,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": before})
    assert leaders(identified(before, after)) == ['ONNX Resize(mode="cubic", antialias=1)']


@pytest.mark.parametrize(
    ("source", "resize"),
    [
        ("scipy zoom(order=3)", lambda x: ndimage.zoom(x, np.divide(SIZE, x.shape))),
        ("scipy zoom(order=1)", lambda x: ndimage.zoom(x, (1.3, 0.7), order=1)),
        (
            "scikit-image resize(anti_aliasing=True) [through float32, truncated]",
            lambda x: np.uint8(transform.resize(x, SIZE, preserve_range=True)),
        ),
        (
            'JAX image.resize(method="lanczos5", antialias=True) [through float32, rounded]',
            lambda x: np.uint8(np.clip(np.rint(jax.image.resize(x, SIZE, "lanczos5")), 0, 255)),
        ),
    ],
    ids=["spline", "linear", "skimage", "jax"],
)
def test_scientific_libraries(photo, source, resize):
    before = photo[..., 0]
    assert source in leaders(identified(before, resize(before)))


@pytest.mark.parametrize(
    ("white", "back", "words"),
    [
        (1, lambda x: x.round().clip(0, 255), "rounded"),
        (255, lambda x: x.clip(0, 255), "truncated"),
        (1, lambda x: x.astype(np.int64), "truncated and not clipped"),
    ],
)
def test_bytes_through_floats(photo, white, back, words):
    before = (photo * 1.5 - 60).clip(0, 255).astype(np.uint8)  # so that the filter overshoots
    floats = pytorch(before / np.float32(white), SIZE, mode="bicubic", antialias=True)
    after = back(floats * white).astype(np.uint8)
    candidates = identified(before, after)
    source = 'PyTorch interpolate(mode="bicubic", antialias=True, align_corners=False)'
    assert any(x.startswith(source) and x.endswith(f", {words}]") for x in leaders(candidates))
    margin = tolerance(DType.F32, before)
    decided = back(floats * white - margin) == back(floats * white + margin)
    assert np.array_equal(execute(candidates[0].call, before)[decided], after[decided])


NAME_THE_LEADERS = """
import json, sys, numpy as np
from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.tools.identify import identify
found = []
for before, after in (np.load(path).values() for path in sys.argv[1:]):
    leaders = [x for x in identify(before, after) if x.leads]
    found.append([y.source for x in leaders for y in (x, *x.equivalents)])
print(json.dumps([find_target(None).cpu, found]))
"""


def test_every_architecture_names_the_same_winner(photo, tmp_path):
    harsh = (photo * 1.5 - 60).clip(0, 255).astype(np.uint8)
    floats = pytorch(harsh / np.float32(255), SIZE, mode="bicubic", antialias=True)
    torch_source = 'PyTorch interpolate(mode="bicubic", antialias=True, align_corners=False)'
    pairs = {
        f"{torch_source} [through float32, truncated]": (harsh, (floats * 255).clip(0, 255).astype(np.uint8)),
        torch_source: (harsh / np.float32(255), floats),
        "OpenCV INTER_CUBIC": (photo, cv2.resize(photo, SIZE[::-1], interpolation=cv2.INTER_CUBIC)),
    }
    paths = [tmp_path / f"{number}.npz" for number in range(len(pairs))]
    for path, pair in zip(paths, pairs.values(), strict=True):
        np.savez(path, *pair)
    winners = set()
    for arch in runnable_architectures():
        environment = os.environ | {"RESAMPLE_IR_MAX_ARCH": arch, "PYTHONPATH": str(ROOT)}
        printed = subprocess.check_output([sys.executable, "-c", NAME_THE_LEADERS, *paths], env=environment)
        cpu, found = json.loads(printed)
        assert cpu == arch.replace("aarch64", "generic")
        assert all(source in sources for source, sources in zip(pairs, found, strict=True)), arch
        winners.add(tuple(sources[0] for sources in found))
    assert len(winners) == 1


def test_an_exact_match_by_luck_does_not_displace_opencv(photo):
    """OpenCV's cubic gives ONNX's very pixels on some processors, and not on others."""
    after = rir.resize(photo, SIZE, axes=(0, 1), mode="cubic", like="onnx")
    made_by_opencv = cv2.resize(photo, SIZE[::-1], interpolation=cv2.INTER_CUBIC)
    assert np.abs(after.astype(int) - made_by_opencv).max() <= 1
    candidates = identified(photo, after)
    assert candidates[0].source == "OpenCV INTER_CUBIC"
    assert 'ONNX Resize(mode="cubic")' in leaders(candidates)


@pytest.mark.parametrize(("back", "words"), [(np.rint, "rounded"), (lambda x: x + 0.5, "with halves up")])
def test_halves_that_float32_holds_exactly_tell_the_rounding(photo, back, words):
    after = back(pytorch(photo.astype(np.float32), (362, 482), mode="bilinear")).astype(np.uint8)
    candidates = identified(photo, after)
    assert candidates[0].match is Match.EXACT
    assert any(x.startswith("PyTorch") and x.endswith(f"{words}]") for x in leaders(candidates))


@pytest.mark.parametrize(("scale", "text"), [(0.37, "0.37"), (2 / 3, "2/3"), ((0.5, 0.7), "(0.5, 0.7)")])
def test_a_scale_in_place_of_a_size(photo, scale, text):
    best = identified(photo, pytorch(photo, scale_factor=scale, mode="bilinear"))[0]
    assert best.match is Match.EXACT
    assert f'scale={text}, axes=(0, 1), mode="linear", like="torch"' in best.call


def test_a_scale_that_brings_one_side_to_a_length(photo):
    after = cv2.resize(photo, None, fx=100 / 241, fy=100 / 241)
    assert leaders(identified(photo, after))[0] == "OpenCV INTER_LINEAR [by scale 100/241]"


@pytest.mark.parametrize("order", [[2, 1, 0], [2, 1, 0, 3]])
def test_red_and_blue_swapped(photo, order):
    before = np.ascontiguousarray(photo[..., [0, 1, 2, 0][: len(order)]])
    after = np.dstack([pillow(before[..., channel]) for channel in order])
    best = identified(before, after)[0]
    assert (best.source, best.match) == ("Pillow BICUBIC [red and blue swapped]", Match.EXACT)


@pytest.mark.parametrize(("quality", "subsampling", "grey"), [(75, 2, False), (95, 0, False), (40, 0, True)])
def test_a_result_saved_as_jpeg(photo, quality, subsampling, grey):
    before = photo[..., 1] if grey else photo
    after = jpeg(pillow(before, Image.Resampling.LANCZOS), quality=quality, subsampling=subsampling)
    best = identified(before, after)[0]
    assert (best.source, best.match) == (f"Pillow LANCZOS [saved as JPEG at quality {quality}]", Match.EXACT)


@pytest.mark.parametrize("quality", [50, 95])
def test_opencv_from_resizing_to_saving(photo, quality):
    _, file = cv2.imencode(".jpg", cv2.resize(photo, SIZE[::-1]), [cv2.IMWRITE_JPEG_QUALITY, quality])
    (first, *_) = leaders(identified(photo, np.asarray(Image.open(io.BytesIO(file)))))
    assert first.startswith("OpenCV INTER_LINEAR")
    assert first.endswith(f"red and blue swapped; saved as JPEG at quality {quality}]")


def test_a_jpeg_lower_than_a_patch(photo):
    best = identify(photo, jpeg(pillow(photo, Image.Resampling.BOX, (29, 200)), quality=90))[0]
    assert (best.source, best.match) == ("Pillow BOX [saved as JPEG at quality 90]", Match.EXACT)


def test_luck_in_a_few_values_does_not_hide_the_library(photo):
    after = cv2.resize(photo, (400, 333), interpolation=cv2.INTER_CUBIC)
    best, *_ = candidates = identify(photo, after)
    assert "OpenCV INTER_CUBIC" in " ".join([verdict(candidates), *(x.source for x in best.equivalents)])


def test_sixteen_bits(photo):
    before = photo[..., 0].astype(np.uint16) * 257
    after = cv2.resize(before, SIZE[::-1], interpolation=cv2.INTER_LANCZOS4)
    assert leaders(identified(before, after))[0].startswith("OpenCV INTER_LANCZOS4")


def test_detail_in_one_corner_of_a_blank_page(photo):
    page = np.full((1200, 1600), 255, np.uint8)
    page[1000:1060, 1400:1480] = photo[:60, :80, 0]
    best = identify(page, pillow(page, Image.Resampling.HAMMING, (500, 700)))[0]
    assert (best.source, best.match) == ("Pillow HAMMING", Match.EXACT)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (3, 2)])
def test_tiny_results(photo, size):
    assert "Pillow BICUBIC" in leaders(identified(photo, pillow(photo, size=size)))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_flat_image_cannot_tell(dtype):
    candidates = identified(np.full((40, 50), 77, dtype), np.full((17, 23), 77, dtype))
    assert "cannot tell" in verdict(candidates)
    assert sum(1 + len(x.equivalents) for x in candidates) == 72  # the documented cells and flags


def test_equal_sizes(photo):
    assert "cannot tell" in verdict(identified(photo, photo.copy()))
    assert verdict(identified(photo, photo[::-1])).startswith("No resize")


@pytest.mark.parametrize(
    "made",
    [
        lambda x: pillow(x[3:-3, 3:-3]),
        lambda x: jpeg(pillow(x[3:-3, 3:-3])),
        lambda x: pillow(pillow(x, size=(100, 130))),
        lambda x: np.asarray(Image.fromarray(pillow(x)).filter(ImageFilter.SHARPEN)),
    ],
    ids=["cropped", "cropped and saved", "twice", "sharpened"],
)
def test_no_winner_is_named_without_a_close_match(photo, made):
    candidates = identified(photo, made(photo))
    assert {x.match for x in candidates} == {Match.NONE}
    assert verdict(candidates).startswith("No resize that was tried comes close.")


@pytest.mark.parametrize(
    ("after", "message"),
    [
        (np.zeros((4, 4), np.uint8), "before has 3 channels and after has no axis of channels"),
        (np.zeros((4, 4, 4), np.uint8), "before has 3 channels and after has 4"),
        (np.zeros((4, 4, 3), np.float32), "before is uint8 and after is float32.*convert before"),
        (np.zeros((4, 4, 3), bool), "after is bool; give uint8"),
        (np.zeros((1, 4, 4, 3), np.uint8), "HW or HWC"),
        (np.zeros((0, 4, 3), np.uint8), "HW or HWC"),
        (np.full((4, 4, 3), np.nan), "NaN"),
        ([[0]], "must be a NumPy array"),
    ],
)
def test_refusals(photo, after, message):
    with pytest.raises(rir.ResampleError, match=message):
        identify(photo, after)

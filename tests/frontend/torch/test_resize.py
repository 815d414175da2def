"""`F.interpolate` and its ATen overloads, against eager."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import resample_ir as rir
from tests.frontend.torch.eager import LAYOUTS, assert_matches_eager, assert_runs_give, noise
from tests.support.checks import runners

aten = torch.ops.aten
F32, F64, F16, BF16, U8 = torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.uint8
FLOATS = (F32, F64, F16, BF16)

# Every CPU kernel: mode, antialias, number of resized axes, element type.
KERNELS = [
    (mode, antialias, count, dtype)
    for mode, antialias, counts, dtypes in [
        ("nearest", False, (1, 2, 3), (*FLOATS, U8)),
        ("nearest-exact", False, (1, 2, 3), (*FLOATS, U8)),
        ("linear", False, (1,), FLOATS),
        ("bilinear", False, (2,), (*FLOATS, U8)),
        ("trilinear", False, (3,), FLOATS),
        ("bicubic", False, (2,), (*FLOATS, U8)),
        ("bilinear", True, (2,), (F32, F64, U8)),
        ("bicubic", True, (2,), (F32, F64, U8)),
        ("lanczos", True, (2,), (F32, F64, U8)),
        ("area", False, (1, 2, 3), FLOATS),
    ]
    for count in counts
    for dtype in dtypes
]
ALIGNABLE = ("linear", "bilinear", "trilinear", "bicubic")


def resize(**options):
    return lambda x: F.interpolate(x, **options)


@pytest.mark.parametrize("scale", [2.0, [2.0, 3.0], [0.7, 1.3]], ids=str)
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("route", ["symbolic_trace", "export"])
def test_common_resizes_by_both_routes(route, mode, scale):
    class Resize(torch.nn.Module):
        def forward(self, x):
            return F.interpolate(x, scale_factor=scale, mode=mode)

    x = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    if route == "export":
        graph = rir.from_torch(torch.export.export(Resize(), (x,)))
    else:
        graph = rir.from_torch(torch.fx.symbolic_trace(Resize()), (x,))
    for run in [*runners(graph).values(), rir.compile(rir.parse(str(graph)))]:
        torch.testing.assert_close(run(x), Resize()(x), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("mode", "antialias", "count", "dtype"), KERNELS, ids=str)
def test_every_kernel(mode, antialias, count, dtype):
    model = resize(scale_factor=(1.7, 0.6, 2.3)[:count], mode=mode, antialias=antialias)
    assert_matches_eager(model, noise(2, 3, *(7, 11, 4)[:count], dtype=dtype), exact="nearest" in mode)


# Each is a mistake that is easy to make: the input's shape and type, and the arguments.
PITFALLS = {
    "a factor for each of three axes": ((3, 2, 2), F32, {"scale_factor": [1, 2, 3], "mode": "trilinear"}),
    "product just below a whole number": ((11,), F32, {"scale_factor": 15 / 11, "mode": "linear"}),
    "size is floored": ((5, 7), F32, {"scale_factor": 1.55, "mode": "bilinear"}),
    "size is computed in f64": ((5, 10), F32, {"scale_factor": 1.4}),
    "recomputed scale": (
        (4, 5),
        F32,
        {"scale_factor": 1.7, "mode": "bilinear", "recompute_scale_factor": True},
    ),
    "corners ignore the scale": (
        (4, 5),
        F32,
        {"scale_factor": 1.7, "mode": "bilinear", "align_corners": True},
    ),
    "small nearest copies an unchanged axis": ((5, 2), F32, {"scale_factor": (1.15, 2.5)}),
    "wide nearest resamples it": ((5, 2), F32, {"scale_factor": (1.15, 65.0)}),
    "bilinear copies it": ((5, 2), F32, {"scale_factor": (1.15, 2.5), "mode": "bilinear"}),
    "bicubic resamples it": ((5, 2), F32, {"scale_factor": (1.15, 2.5), "mode": "bicubic"}),
    "u8 bicubic copies it": ((5, 2), U8, {"scale_factor": (1.15, 2.5), "mode": "bicubic"}),
    "small nearest repeats a doubled axis": ((5, 3), F32, {"scale_factor": 2.15}),
    "nearest floors": ((7, 9), F32, {"size": (3, 4)}),
    "nearest index in f32": ((1, 26), F32, {"size": (1, 22)}),
    "nearest-exact tie in f32": ((1, 14), F32, {"size": (1, 23), "mode": "nearest-exact"}),
    "nearest-exact tie goes up": ((2, 4), F32, {"size": (7, 6), "mode": "nearest-exact"}),
    "nearest-exact, direct kernel": ((1, 2), F32, {"size": (1, 41), "mode": "nearest-exact"}),
    "nearest-exact, generic kernel": ((2,), F32, {"size": 41, "mode": "nearest-exact"}),
    "one output samples the middle": ((6, 5), F32, {"size": (1, 3), "mode": "bilinear"}),
    "antialias changes the cubic": ((4, 5), F32, {"size": (7, 9), "mode": "bicubic", "antialias": True}),
    "antialias does not align corners": (
        (10, 11),
        F32,
        {"size": (3, 4), "mode": "bilinear", "antialias": True, "align_corners": True},
    ),
    "very wide filter": ((2, 301), F32, {"size": (2, 2), "mode": "bilinear", "antialias": True}),
    "lanczos down and up": ((11, 6), F32, {"size": (4, 9), "mode": "lanczos", "antialias": True}),
    "u8 rounds after each pass": ((4, 5), U8, {"size": (7, 9), "mode": "bilinear"}),
    "f16 has f32 coordinates": ((2, 300), F16, {"size": (2, 701), "mode": "bilinear"}),
    "f32 coordinates on a long axis": ((4096,), F32, {"size": 3001, "mode": "linear"}),
    "f64 floors in f32": ((4096,), F64, {"size": 6001, "mode": "linear"}),
    "f32 window on a long axis": ((4703, 2), F32, {"size": (3361, 2), "mode": "bilinear", "antialias": True}),
    "same size": ((4, 5), F32, {"size": (4, 5), "mode": "bicubic"}),
}


@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(name):
    shape, dtype, options = PITFALLS[name]
    exact = "nearest" in options.get("mode", "nearest")
    assert_matches_eager(resize(**options), noise(1, 2, *shape, dtype=dtype), exact=exact)


@pytest.mark.parametrize(("size", "antialias"), [((19, 23), False), ((4, 5), True)])
def test_u8_overshoot_saturates(size, antialias):
    black_and_white = noise(1, 3, 9, 11, dtype=torch.bool).to(U8) * 255
    assert_matches_eager(resize(size=size, mode="bicubic", antialias=antialias), black_and_white)


def test_offset_strided_u8_view():
    view = noise(9, 12, 3, dtype=U8).permute(2, 0, 1)[None, :, 1:, 1::2]
    assert_matches_eager(resize(size=(3, 3), mode="bilinear", antialias=True), view)


def test_images_more_than_two_gibibytes_apart():
    storage = torch.empty(2**31 + 64, dtype=U8)  # of which only two pages are ever touched
    x = storage.as_strided((2, 1, 3, 4), (2**31 + 16, 12, 4, 1)).copy_(noise(2, 1, 3, 4, dtype=U8))
    assert_matches_eager(resize(size=(5, 7)), x)


def test_nearest_keeps_non_finite_pixels_local():
    x = torch.tensor([[[[0, torch.nan, 2, torch.inf]]]])
    assert_matches_eager(resize(size=(2, 8)), x, exact=True)


def test_antialias_to_width_one_is_right_although_eager_is_not():
    x = noise(1, 1, 9, 1)
    expected = F.interpolate(x.mT.contiguous(), size=(1, 4), mode="bilinear", antialias=True).mT
    graph = rir.from_torch(resize(size=(4, 1), mode="bilinear", antialias=True), x)
    assert_runs_give(runners(graph), [x], expected)


def test_u8_of_five_channels_to_width_one_is_right_although_eager_is_not():
    model, x = resize(size=(12, 1), mode="bilinear"), noise(1, 5, 6, 1, dtype=U8)
    expected = torch.cat([model(channel) for channel in x.split(1, dim=1)], dim=1)
    assert_runs_give(runners(rir.from_torch(model, x)), [x], expected)


@pytest.mark.filterwarnings("ignore:.*is deprecated")
def test_old_names_and_modules():
    def model(x):
        return (
            F.upsample(x, scale_factor=1.5, mode="bicubic"),
            F.upsample_nearest(x, size=(7, 3)),
            F.upsample_bilinear(x, scale_factor=2),
            torch.nn.UpsamplingBilinear2d(size=9)(x),
            F.adaptive_avg_pool2d(x[0], (None, 3)),
            F.adaptive_avg_pool2d(x, 1),
        )

    assert_matches_eager(model, noise(1, 2, 5, 6))


def test_overloads_with_both_a_size_and_scales():
    def model(x):
        return (
            aten.upsample_nearest2d(x, [5, 9], 1.7, None),
            aten._upsample_nearest_exact1d(x[0], [9], 1.6),
            aten.upsample_bilinear2d(x, [5, 9], False, 1.1, 1.6),
            aten.upsample_bicubic2d(x, [8, 9], True),
            aten._upsample_bicubic2d_aa(x, [3, 4], False, None, 0.7),
            aten.upsample_trilinear3d(x[None], [3, 7, 7], False, 1.6),
        )

    assert_matches_eager(model, noise(1, 2, 5, 6))


def test_a_plain_resize_states_nothing_idle():
    text = str(rir.from_torch(resize(scale_factor=(1.0, 2.0), mode="bilinear"), noise(1, 3, 8, 8)))
    assert (
        "{filter = linear, axes = [\n      {axis = 3, size = 16, scale = 2.0, coord = half_pixel}]}" in text
    )


@st.composite
def resizes(draw):
    mode, antialias, count, dtype = draw(st.sampled_from(KERNELS))
    lengths = draw(st.lists(st.integers(1, 12 if count == 3 else 48), min_size=count, max_size=count))
    options = {"mode": mode, "antialias": antialias}
    # Eager is no oracle for these kernels at width 1, which has its own tests above.
    separable = antialias or (dtype is U8 and "nearest" not in mode)
    shortest = [1] * (count - 1) + [2 if separable else 1]
    if draw(st.booleans()):
        options["size"] = [draw(st.integers(low, 24 if count == 3 else 100)) for low in shortest]
    else:
        options["recompute_scale_factor"] = draw(st.booleans())
        options["scale_factor"] = [
            draw(st.floats((low + 0.01) / length, 3.0)) for low, length in zip(shortest, lengths, strict=True)
        ]
    if mode in ALIGNABLE:
        options["align_corners"] = draw(st.booleans())
    shape = (draw(st.integers(1, 2)), draw(st.integers(1, 5)), *lengths)
    return options, shape, dtype


@given(resizes(), st.sampled_from(LAYOUTS))
def test_random_resizes(case, layout):
    options, shape, dtype = case
    x = layout(noise(*shape, dtype=dtype))
    assert_matches_eager(partial(F.interpolate, **options), x, exact="nearest" in options["mode"])

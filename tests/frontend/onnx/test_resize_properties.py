"""Random resizes, against onnx.reference."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from resample_ir.ir.types import DType
from resample_ir.tools.compare import tolerance
from tests.frontend.onnx.models import check_model, f32, i64, noise, reference, resize_model

COORDS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
LAYOUTS = {
    "contiguous": lambda x: x,
    "reversed axes": np.asfortranarray,
    "second axis last": lambda x: np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 1 else x,
    "strided": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "backward": lambda x: x[::-1].copy()[::-1],
}


@st.composite
def resizes(draw):
    """An input, and the options of a Resize for it.

    The reference computes coordinates in f64, and reads the wrong pixel when that puts one a few
    ulp past a boundary. So the inverse of each scale is either exact in binary, or far from simple.
    """
    shape = draw(st.lists(st.integers(1, 19), min_size=1, max_size=4))
    axes = draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, max_size=3, unique=True))
    mode = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    coord = draw(st.sampled_from(COORDS))
    options = {
        "mode": mode,
        "coord": coord,
        "axes": [axis - len(shape) * draw(st.booleans()) for axis in axes],
    }
    if coord in ("align_corners", "half_pixel_symmetric") or draw(st.booleans()):
        extra = coord == "align_corners"
        options["sizes"] = i64(*(draw(st.sampled_from([1, 2, 4, 8, 16, 32])) + extra for _ in axes))
    else:
        scale = st.sampled_from([0.25, 0.5, 1, 2, 4]) | st.integers(20, 300).map(lambda k: k / 100 + 0.001234)
        options["scales"] = f32(*(draw(scale) for _ in axes))
        assume(all(shape[axis] * scale >= 1 for axis, scale in zip(axes, options["scales"], strict=True)))
    if mode == "nearest":
        options["nearest_mode"] = draw(st.sampled_from(ROUNDINGS))
    else:
        options["antialias"], options["exclude_outside"] = draw(st.integers(0, 1)), draw(st.integers(0, 1))
        options["cubic_coeff_a"] = draw(st.sampled_from([-0.75, -0.5]))
    if draw(st.booleans()):
        options["dims"] = [f"d{axis}" for axis in range(len(shape))]
    return LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))](noise(*shape)), options


@settings(max_examples=settings().max_examples * 3 // 5)
@given(resizes())
def test_resize_matches_the_reference(resize):
    x, options = resize
    allowed = 0 if options["mode"] == "nearest" else tolerance(DType.F32, x)
    check_model(resize_model(x, **options), reference, {"x": x}, tolerance=allowed)

"""Scales that are given in f32, as ONNX gives them."""

from typing import Any

from resample_ir.ir.expr import Dim, Scalar, apply, equal, floor, ratio, select

_SIMPLE_DENOMINATOR = 1000 * 9 * 7  # three decimals, thirds and sevenths


def scaled_length(length: Dim, scale: Scalar) -> Any:
    if isinstance(scale, int | float) and scale == int(scale):
        return int(scale) * length
    return floor(apply("f32", length * scale))


def unrounded(scale: Scalar) -> Any:
    """The simple fraction that `scale` is the f32 of, if there is one.

    Taken to the bit, 1.7 is a little too large, and every 17th output would read the pixel before
    the one that onnxruntime and PyTorch read.
    """
    simple = ratio(apply("round", scale * _SIMPLE_DENOMINATOR), _SIMPLE_DENOMINATOR)
    return select(equal(apply("f32", simple), scale), simple, scale)

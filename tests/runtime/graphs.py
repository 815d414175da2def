"""Small graphs and their inputs, for the tests of calling a module."""

import numpy as np

from resample_ir.ir.expr import Symbol
from resample_ir.ir.types import DType, TensorType
from tests.support.graphs import build, noise, resize

X = noise(2, 9, 20)
UP = build(lambda e, x: resize(e, x, {1: 18, 2: 50}), X)
ANY_SIZE = build(
    lambda e, x: resize(e, x, {1: x.shape[1] * 2, 2: x.shape[2] * 2}),
    TensorType(DType.F32, (Symbol("n"), Symbol("h"), Symbol("w"))),
)
SCALED = """rir 1 import
graph scaled(%x: f32[4], %s: f32[1]) {
  %0 = param {key = "gain", value = f32[](2.0)} : f32[]
  %1 = interpolate %x {filter = nearest, axes = [
      {axis = 0, size = floor(4 * %s[0]), scale = %s[0], coord = asymmetric}]} : f32[floor(4 * %s[0])]
  %2 = mul %1, %0 : f32[floor(4 * %s[0])]
  return %2
}"""
RAMP = np.float32([1, 2, 3, 4])
LARGE = noise(3, 300, 400)

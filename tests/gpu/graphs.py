"""Small graphs for the tests of calling a module."""

import numpy as np

import resample_ir as rir
from resample_ir.ir.ops.pointwise import Add, Bounded
from resample_ir.ir.types import DType
from tests.runtime.graphs import SCALED as SCALED_TEXT
from tests.support.graphs import build, noise, resize

X = noise(2, 9, 20)
UP = build(lambda e, x: resize(e, x, {1: 18, 2: 52}), X)
UP_SHAPE = (2, 18, 52)
ADD = build(lambda e, x, y: e.add(Add(), x, y), X, X)
TWO_KERNELS = build(lambda e, x: resize(e, resize(e, x, {2: 31}), {2: 12}), X)
CHECKED = build(lambda e, x: e.add(Bounded(), x, e.scalar(3, DType.I64)), np.int64([0, 1]))
SCALED = rir.parse(SCALED_TEXT)


def cuda(graph, **options):
    return rir.compile(graph, "cuda", **options)

"""Passes on graphs that are too long for a file in `tests/filetests`."""

import numpy as np

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.ops.pointwise import Add
from resample_ir.ir.types import DType, TensorType
from tests.support.graphs import build, checked, noise


def test_a_long_run_of_reuse_fuses_in_linear_time():
    def function(e, x):
        for _ in range(2000):
            x = e.add(Add(), x, x)
        return x

    x = noise(20, dtype=np.int64)
    module = rir.compile(build(function, x))
    assert len(module.kernels) < 20
    assert module(x).tolist() == [0] * 20  # every bit has been shifted out


def test_symbolic_shapes_stay_short_along_a_chain():
    def function(e, x, y):
        for _ in range(40):
            x = e.add(Add(), x, y)
        for _ in range(40):
            x = e.slice(x, 0, 1, -1)
        return x

    graph = build(function, *(TensorType(DType.F32, (Symbol(name),)) for name in "ab"))
    assert len(str(graph.outputs[0].type)) < 1500
    checked(graph, noise(100), noise(1), tolerance=0)

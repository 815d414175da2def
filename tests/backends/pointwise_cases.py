"""The pointwise ops and reductions, and each type's awkward values, for every target."""

import numpy as np

from resample_ir.ir.graph import Op
from resample_ir.ir.ops import pointwise, reductions
from resample_ir.ir.types import DType

INEXACT = (pointwise.Exp, pointwise.Sigmoid)
TESTED_APART = (
    pointwise.Cast,
    pointwise.Where,
    pointwise.Log,
    pointwise.Pow,
    pointwise.Bounded,
    pointwise.Choose,
    pointwise.Sin,
    pointwise.Cos,
    pointwise.Tanh,
)
EXACT = [
    op
    for op in Op.registry.values()
    if issubclass(op, pointwise.Pointwise) and op not in (*INEXACT, *TESTED_APART)
]
REDUCTIONS = [op for op in Op.registry.values() if issubclass(op, reductions.Reduction)]


def awkward(dtype):
    if dtype is DType.BOOL:
        return np.array([False, True] * 9)
    if not dtype.is_float:
        low, high = np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max
        return np.array(
            [0, 1, 2, 3, 7, 100, 127, -1, -2, -7, -100, 257, 2**24 + 1, low, low + 1, high - 1, high]
        ).astype(dtype.numpy)
    sizes = [0, 1e-40, 6e-8, 0.1, 0.5, 1, 1.5, 2.5, 127.9, 255.5, 300, 65520, 2**31, 3e9, 2**63, 1e30, np.inf]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *sizes, *(-size for size in sizes)], np.float64).astype(dtype.numpy)


def exact_ops_and_casts(emit, x, y):
    results = [emit.add(op(), *(x, y)[: op.arity]) for op in EXACT if x.dtype in op.accepts]
    results.append(emit.add(pointwise.Where(), emit.add(pointwise.Less(), x, y), x, y))
    results.append(emit.add(pointwise.Choose(), emit.cast(y, DType.I32), x, y, emit.scalar(1, x.dtype)))
    return results + [emit.cast(x, to) for to in DType]

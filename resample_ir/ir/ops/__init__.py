"""Every op of the IR. Defining a class with a `name` is what registers it."""

from resample_ir.ir.ops import (
    adjoints,
    cases,
    extern,
    interpolate,
    kernel,
    piecewise,
    pointwise,
    pool,
    reductions,
    repeat,
    sample,
    scatter,
    sources,
    taps,
    views,
)

__all__ = [
    "adjoints",
    "cases",
    "extern",
    "interpolate",
    "kernel",
    "piecewise",
    "pointwise",
    "pool",
    "reductions",
    "repeat",
    "sample",
    "scatter",
    "sources",
    "taps",
    "views",
]

"""Every op of the IR. Defining a class with a `name` is what registers it."""

from resample_ir.ir.ops import (
    adjoints,
    extern,
    interpolate,
    kernel,
    piecewise,
    pointwise,
    pool,
    reductions,
    sample,
    scatter,
    sources,
    taps,
    views,
)

__all__ = [
    "adjoints",
    "extern",
    "interpolate",
    "kernel",
    "piecewise",
    "pointwise",
    "pool",
    "reductions",
    "sample",
    "scatter",
    "sources",
    "taps",
    "views",
]

"""Every module of converters. Importing one is what enters them in the table."""

from resample_ir.frontend.torch.aten import (
    arithmetic,
    assembly,
    creation,
    indexing,
    linear,
    logic,
    own_operator,
    pooling,
    ranges,
    reductions,
    resize,
    rois,
    sampling,
    saved,
    sizes,
    views,
)

__all__ = [
    "arithmetic",
    "assembly",
    "creation",
    "indexing",
    "linear",
    "logic",
    "own_operator",
    "pooling",
    "ranges",
    "reductions",
    "resize",
    "rois",
    "sampling",
    "saved",
    "sizes",
    "views",
]

"""Whether the floats of a result that lie beyond black or white may saturate in an image."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.types import Array, DType
from resample_ir.runtime.arguments import as_tuple
from resample_ir.tools.images.given import Given

# Cubic and Lanczos filters ring beyond black and white by less than this. A normalized tensor goes farther.
_MOST_OVERSHOOT = 0.5
_UNSEEN = 0.5 / 255  # half of an 8-bit level


@dataclass(frozen=True)
class Saturation:
    is_asked_for: bool
    flat_results: Callable[[], Iterable[Array]]  # what the model makes of pictures without an edge
    white: float = 1  # in the model's floats

    @classmethod
    def of(cls, call: Callable[..., Any], graph: Graph, given: Given, output: int, clip: bool) -> Self:
        return cls(clip, partial(_flat_results, call, graph, given, output), given.white)

    def is_ringing(self, pixels: Array, black: float) -> bool:
        """`pixels` are HWC, and `black` is in units of white.

        A filter rings only at edges, but a gain or a shift moves a flat picture too.
        """
        if not _is_small_enough(pixels / self.white, black):
            return False
        for flat in self.flat_results():
            is_hwc = flat.shape[-3:] == pixels.shape
            # Each channel's median passes over the edges that a border makes.
            levels = np.median(flat.astype(np.float32) / self.white, axis=(-3, -2) if is_hwc else (-2, -1))
            if levels.min() < black - _UNSEEN or levels.max() > 1 + _UNSEEN:
                return False
        return True


def _is_small_enough(pixels: Array, black: float) -> bool:
    """A filter's negative lobes weigh less than half its positive ones, and so does what they overshoot by.

    Values that are centred on zero, or are too bright throughout, have as much beyond an end as before it.
    """
    if not (pixels.min() >= black - _MOST_OVERSHOOT and pixels.max() <= 1 + _MOST_OVERSHOOT):
        return False
    for end, inward in ((black, 1), (1, -1)):
        depths = (pixels.astype(np.float32) - end) * inward
        beyond, before = (abs(depths.sum(where=side, dtype=float)) for side in (depths < 0, depths > 0))
        if beyond > before / 2 + pixels.size * _UNSEEN:
            return False
    return True


def _flat_results(call: Callable[..., Any], graph: Graph, given: Given, output: int) -> Iterator[Array]:
    """For pictures that are as dark, and then as bright, as the given ones get."""
    if any(isinstance(node.op, Extern) for node in graph.nodes):
        return  # a network misses white by a little even on a flat picture, and is meant to be saturated
    pictures = list(given.origins) or [x.name for x in graph.inputs[:1] if x.rank > 1]
    for extreme in (np.min, np.max):
        arrays = dict(given.arrays)
        for name in (x for x in pictures if arrays[x].size):
            level = extreme(arrays[name])
            # An array may hold the ringing of an earlier resize.
            level = np.clip(level, 0, given.white) if DType.of(level.dtype).is_float else level
            arrays[name] = np.full_like(arrays[name], level)
        yield as_tuple(call(*arrays.values()))[output]

"""The shape of the result's chunks: both they and their windows are to be near the source's in size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from resample_ir.api.chunked.tasks import ChunkedCall
from resample_ir.ir.types import Array

_WINDOW_ALLOWANCE = 2  # as a multiple of the source's chunks
_LEAST_GAIN = 0.85  # a halving that leaves more of the window than this mostly adds work
_MOST_TASKS = 32  # for each chunk's worth of source and result


class Footprint(NamedTuple):
    """A chunk of shape `c` reads a window of about `slopes @ (c - 1) + reach`."""

    slopes: Array
    reach: Array

    def window(self, chunk: Array) -> Array:
        return np.asarray(self.slopes @ (chunk - 1) + self.reach)

    @property
    def overlap(self) -> Array:
        """How much the windows of neighbouring chunks share."""
        return np.asarray(np.maximum(self.reach - self.slopes.sum(axis=1), 0))


def chunk_shape(call: ChunkedCall, footprint: Footprint, largest: Sequence[float]) -> tuple[int, ...]:
    """Halve the `largest` shape until it fits, each time on the axis where that adds the least reading."""
    shapes = call.source.shape, call.source.chunk_shape, call.shape
    lengths, grain, sizes = (np.array(shape, np.float64) for shape in shapes)
    # Under a long filter, a smaller window would be nearly all overlap.
    budget = min(max(grain.prod(), np.clip(2 * footprint.overlap, 1, lengths).prod()), call.most_elements)
    most_chunks = _MOST_TASKS * (lengths.prod() + sizes.prod()) / budget

    def count(chunk: Array) -> float:
        return float(np.ceil(sizes / chunk).prod())

    def reading(chunk: Array) -> float:
        return float(np.minimum(footprint.window(chunk) + grain, lengths).prod() * (sizes / chunk).prod())

    def halved(chunk: Array) -> list[Array]:
        axes = np.arange(len(chunk))
        return [np.where(axes == axis, np.ceil(chunk / 2), chunk) for axis in axes[chunk > 1]]

    chunk = np.clip(np.round(largest), 1, sizes)
    while chunk.prod() > budget:
        chunk = min(halved(chunk), key=reading)
    while np.minimum(window := footprint.window(chunk), lengths).prod() > _WINDOW_ALLOWANCE * budget:
        smaller = [x for x in halved(chunk) if (footprint.window(x) / window).prod() < _LEAST_GAIN]
        if not smaller or count(chunk) > most_chunks:
            break
        chunk = min(smaller, key=reading)
    return tuple(map(int, chunk))

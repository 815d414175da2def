"""The shape of the result's chunks: both they and their windows are to be near the source's in size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from resample_ir.api.chunked.tasks import ChunkedCall
from resample_ir.ir.types import Array

_WINDOW_ALLOWANCE = 2  # as a multiple of the source's chunks
_SLIGHT_GROWTH = 1.2  # of a window, which is worth it for half as many tasks
_MOST_TASKS = 32  # for each chunk's worth of source and result


class Footprint(NamedTuple):
    """A chunk of shape `c` reads a window of about `slopes @ (c - 1) + reach`."""

    slopes: Array
    reach: Array

    def window(self, chunk: Array) -> Array:
        return np.asarray(self.slopes @ np.maximum(chunk - 1, 0) + self.reach)

    @property
    def overlap(self) -> Array:
        """How much the windows of neighbouring chunks share."""
        return np.asarray(np.maximum(self.reach - self.slopes.sum(axis=1), 0))


def covered(call: ChunkedCall, footprint: Footprint) -> Array:
    """The source's chunk shape, but longer where a window of that would be mostly overlap."""
    return np.asarray(np.clip(2 * footprint.overlap, call.source.chunk_shape, call.source.shape))


def chunk_shape(call: ChunkedCall, footprint: Footprint, largest: ArrayLike) -> tuple[int, ...]:
    """From one pixel up to `largest`, double whichever axis saves the most reading, while that fits."""
    shapes = call.source.shape, call.source.chunk_shape, call.shape
    lengths, grain, sizes = (np.array(shape, np.float64) for shape in shapes)
    budget = min(covered(call, footprint).prod(), call.most_elements)
    most_chunks = _MOST_TASKS * (lengths.prod() + sizes.prod()) / budget
    full = np.clip(np.rint(largest), 1, sizes)

    def reading(chunk: Array) -> float:
        return float(np.minimum(footprint.window(chunk) + grain, lengths).prod() * (sizes / chunk).prod())

    def may_grow(chunk: Array, larger: Array) -> bool:
        window = footprint.window(larger)
        return bool(larger.prod() <= budget) and (
            np.minimum(window, lengths).prod() <= _WINDOW_ALLOWANCE * budget
            or (window / footprint.window(chunk)).prod() <= _SLIGHT_GROWTH
            or np.ceil(sizes / chunk).prod() > most_chunks
        )

    # The last axis comes first and so wins a tie, since kernels are fastest on long rows.
    chunk, doublings = full / 2 ** np.ceil(np.log2(full)), 1 + np.eye(len(full))[::-1]
    while options := [x for x in chunk * doublings if (x <= full).all() and may_grow(*np.ceil([chunk, x]))]:
        chunk = min(options, key=reading)
    return tuple(map(int, np.ceil(chunk)))

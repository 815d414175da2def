"""The tasks that give windows of a Dask array.

Where the array only wraps a store, as one from Zarr or HDF5 does, each window is read straight from there.
Cutting it from chunks would have Dask hold each chunk until all its neighbours are done, which is a layer
through the whole volume.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from typing import Any, NamedTuple

import numpy as np
from dask.array.chunk import getitem
from dask.array.core import getter, getter_nofancy
from dask.blockwise import Blockwise
from dask.highlevelgraph import MaterializedLayer
from dask.layers import ArraySliceDep
from dask.task_spec import Task, TaskRef
from numpy.lib.stride_tricks import as_strided

from resample_ir.api.chunked.windows import Run
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import host_view

_Index = tuple[slice, ...]
_SLIVER = 1 / 4  # of a chunk
_ENOUGH_TASKS = 8  # to keep a machine's cores busy


class _Segment(NamedTuple):
    """On one axis, the part `cut` of chunk number `block` lies at `place` in the window."""

    block: int
    cut: slice
    place: slice


def check_chunks(x: Any) -> None:
    if any(map(math.isnan, x.shape)):
        raise ResampleError("the sizes of its chunks are unknown; call its compute_chunk_sizes() first")
    if type(x._meta) not in (np.ndarray, np.memmap):
        advice = "np.ma.filled" if isinstance(x._meta, np.ma.MaskedArray) else "a function that makes them so"
        kind = type(x._meta).__name__
        raise ResampleError(f"its chunks are of type {kind}, not NumPy arrays; map_blocks it with {advice}")


class Source:
    """The Dask array `x`, with `added` axes of length 1 in front."""

    def __init__(self, x: Any, added: int = 0) -> None:
        self.array, self._added = x, added
        self.slivers: dict[Any, Task] = {}  # the tasks that the windows depend on, beside the array's own
        layer = x.dask.layers.get(x.name)
        self._store = _store_behind(layer)
        self._is_in_memory = isinstance(layer, MaterializedLayer) and all(
            isinstance(chunk, np.ndarray) for chunk in layer.values()
        )
        grain = x.chunksize
        if self._is_in_memory and math.prod(x.numblocks[:-1]) >= _ENOUGH_TASKS:
            grain = (*grain[:-1], x.shape[-1])  # any window is a view, and whole rows are the quickest
        self.shape, self.chunk_shape = (1,) * added + x.shape, (1,) * added + grain
        chunks = [(length,) for length in x.shape] if self._store else x.chunks
        self._edges = [list(accumulate(sizes, initial=0)) for sizes in chunks]

    def window(self, runs: Sequence[Run]) -> Task:
        pieces, cuts, places = [], [], []
        for segments in product(*map(_segments, self._edges, runs[self._added :])):
            block, cut, place = zip(*segments, strict=True)
            piece, cut = self._piece(block, cut)
            pieces.append(piece)
            cuts.append(cut)
            places.append(place)
        shape = tuple(run.size for run in runs[self._added :])
        return Task(None, _joined, shape, tuple(cuts), tuple(places), *pieces)

    def _piece(self, block: tuple[int, ...], cut: _Index) -> tuple[Any, _Index]:
        """Something that holds `cut` of a chunk, and what remains to be cut from that."""
        if self._store:
            store, options = self._store
            return Task(None, getter, store, cut, **options), ()
        chunk, name = TaskRef((self.array.name, *block)), self.array.name
        size = math.prod(part.stop - part.start for part in cut)
        if self._is_in_memory or size > _SLIVER * math.prod(self.chunk_shape):
            return chunk, cut
        # A task of its own, so that the chunk need neither wait for this window nor travel to it.
        key: Any = (f"sliver-{name}", *block, *(end for part in cut for end in (part.start, part.stop)))
        self.slivers[key] = Task(key, getitem, chunk, cut)
        return TaskRef(key), ()


def _store_behind(layer: Any) -> tuple[Any, dict[str, Any]] | None:
    """If `from_array` made the layer: its array or a reference to that, and the options to read it with."""
    if not (isinstance(layer, Blockwise) and getattr(layer.task, "func", None) in (getter, getter_nofancy)):
        return None
    match layer.indices, list(layer.io_deps.values()):
        case [(store, None), _], [ArraySliceDep()]:
            return store, layer.task.kwargs
    return None


def _segments(edges: Sequence[int], run: Run) -> Iterator[_Segment]:
    done = 0
    while done < run.size:
        at = (run.start + done) % edges[-1]
        block = bisect_right(edges, at) - 1
        start, size = at - edges[block], min(edges[block + 1] - at, run.size - done)
        yield _Segment(block, slice(start, start + size), slice(done, done + size))
        done += size


def _joined(shape: tuple[int, ...], cuts: Sequence[_Index], places: Sequence[_Index], *chunks: Any) -> Array:
    first, *others = pieces = [host_view(chunk)[cut] for chunk, cut in zip(chunks, cuts, strict=True)]
    if not others:
        return first
    if all(_continues(first, piece, place) for piece, place in zip(pieces, places, strict=True)):
        return as_strided(first, shape, first.strides, writeable=False)
    window = np.empty(shape, first.dtype)
    for piece, place in zip(pieces, places, strict=True):
        window[place] = piece
    return window


def _continues(first: Array, piece: Array, place: _Index) -> bool:
    """Whether it lies at its `place` already, as the chunks of one array in memory do."""
    if piece.base is not first.base or piece.strides != first.strides:
        return False
    offset = sum(part.start * stride for part, stride in zip(place, first.strides, strict=True))
    return bool(piece.ctypes.data == first.ctypes.data + offset)

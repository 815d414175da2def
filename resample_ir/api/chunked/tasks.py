"""The lazy result: a task for each chunk, which reads its window and runs the chunk graph on it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from resample_ir.api.arrays import with_leading_axes
from resample_ir.api.chunked.parts import ChunkGraph
from resample_ir.api.chunked.sources import Source
from resample_ir.api.chunked.windows import Place, Run, Windows
from resample_ir.api.options import checked_threads
from resample_ir.api.stand_ins import Retyped
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.text.parser import parse
from resample_ir.ir.types import Array
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

_MOST_MODULES = 64


class Placed(NamedTuple):
    """A chunk's place on each axis, and whether its window has any bearing on it."""

    places: Sequence[Place]
    reads: bool = True


@record()
class _Kernel:
    """What all the tasks of a call share. The graph travels as text, and each process compiles it once."""

    text: str
    threads: int
    blends: bool
    shape: tuple[int, ...]
    inputs: tuple[Array, ...]

    def __call__(self, window: Array, *numbers: tuple[int, ...]) -> Any:
        stand_in = Retyped(with_leading_axes(window, len(self.shape) - window.ndim), self.blends, None)
        whole = outline(self.shape, stand_in.array.dtype)
        chunk = _module(self.text, self.threads)(whole, *self.inputs, stand_in.array, *map(np.array, numbers))
        return stand_in.restored(chunk)


@lru_cache(maxsize=_MOST_MODULES)
def _module(text: str, threads: int) -> Module:
    return Module(parse(text), arch=None, threads=threads)


@lru_cache(maxsize=_MOST_MODULES)
def _chunk_graph(whole: Graph) -> tuple[ChunkGraph, str]:
    return (chunk_graph := ChunkGraph(whole)), str(chunk_graph.graph)


def outline(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def stand_in_for(x: Any, blends: bool) -> Retyped:
    """An empty one, which tells what type the kernels take."""
    return Retyped(np.empty(0, x.dtype), blends, None)


def refuse_out(out: Any) -> None:
    if out is not None:
        raise ResampleError("out: the result of a Dask array is lazy; write it with its store() or to_zarr()")


class ChunkedCall:
    """The graph `whole` on the Dask array of `source`, and on the `inputs` that follow it."""

    def __init__(
        self, source: Source, whole: Graph, inputs: Sequence[Array], blends: bool, threads: Any
    ) -> None:
        self.source, self._name, (chunk_graph, text) = source, whole.name, _chunk_graph(whole)
        self.windows = Windows(chunk_graph, [outline(source.shape, whole.inputs[0].dtype.numpy), *inputs])
        self.shape, result = self.windows.result_shape, whole.outputs[0]
        self._meta = stand_in_for(source.array, blends).restored(
            np.empty((0,) * result.rank, result.dtype.numpy)
        )
        # What one filter hands to the next is stored, and may be far wider than the source.
        filtered = (node.result for node in whole.nodes if isinstance(node.op, Separable))
        widest = max(value.dtype.itemsize for value in (whole.inputs[0], *filtered, result))
        self.most_elements = max(parse_bytes(dask.config.get("array.chunk-size")) // widest, 1)
        # Dask already runs a task on every core. The copies are made since the tasks run later.
        self._kernel = _Kernel(
            text, checked_threads(threads) or 1, blends, source.shape, tuple(map(np.array, inputs))
        )

    def empty(self) -> Any:
        return da.empty(self.shape, dtype=self._meta.dtype, chunks=-1)

    def lazy(
        self, chunk_shape: Sequence[int], placed: Callable[[list[tuple[Run, ...]]], Sequence[Placed]]
    ) -> Any:
        """`placed` is given all the chunks at once."""
        source, x = self.source, self.source.array
        name = f"{self._name}-{tokenize(x.name, vars(self._kernel), chunk_shape)}"
        runs = [
            [Run(start, min(step, length - start)) for start in range(0, length, step)]
            for length, step in zip(self.shape, chunk_shape, strict=True)
        ]
        tasks = {}
        for block, (places, reads) in zip(
            np.ndindex(*map(len, runs)), placed(list(product(*runs))), strict=True
        ):
            window_runs, numbers = zip(*places, strict=True)
            if reads:
                window = source.window(window_runs)
            else:
                window = Task(None, np.zeros, tuple(run.size for run in window_runs), x.dtype)
            key = (name, *block)
            tasks[key] = Task(key, self._kernel, window, *numbers)
        graph = HighLevelGraph.from_collections(name, tasks | source.slivers, dependencies=[x])
        chunks = tuple(tuple(run.size for run in axis) for axis in runs)
        return da.Array(graph, name, chunks, meta=self._meta)

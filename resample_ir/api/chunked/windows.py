"""Which window of the source a chunk reads, going back through the tap tables of the whole array's graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from resample_ir.api.chunked.parts import ChunkGraph, Span, TableRead
from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Expr, substitute
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array


class Run(NamedTuple):
    """Positions on one axis. Those past its end go on from its start."""

    start: int
    size: int


class Sampled(NamedTuple):
    """The run of its image that a sample is given, and what is taken from its coordinates to suit."""

    run: Run
    origin: int


class Place(NamedTuple):
    """Where a chunk is on one axis."""

    window: Run
    numbers: tuple[int, ...]  # the chunk graph's input for the axis


class Windows:
    """For one call. It makes all the checks that the call would make on the whole array."""

    def __init__(self, chunk_graph: ChunkGraph, inputs: Sequence[Array]) -> None:
        whole, self._axes = chunk_graph.whole, chunk_graph.axes
        self._bindings = bind(whole.inputs, shape_elements(whole), inputs)
        self.graph = specialize(whole, self._bindings)
        self.result_shape = self.graph.outputs[0].type.sizes
        self._tables: dict[TableRead, tuple[Array, int]] = {}

    def place(self, axis: int, chunk: Run, sampled: Sampled | None = None) -> Place:
        given, sampled = self._axes[axis], sampled or Sampled(Run(0, 0), 0)
        known: dict[Expr, Any] = {**self._bindings, given.origin: sampled.origin}

        def settle(span: Span, run: Run) -> None:
            known[span.start], known[span.size] = run

        def needed(span: Span) -> Run | None:
            run = Run(substitute(span.start, known), substitute(span.size, known))
            return run if run.size and substitute(span.is_needed, known) else None

        settle(given.chunk, chunk)
        settle(given.sampled, sampled.run)
        for read in given.table_reads:
            rows = needed(read.rows)
            settle(read.taps, self._taps(read, rows) if rows else Run(0, 1))
        runs = list(filter(None, map(needed, given.source_reads))) or [Run(0, 1)]
        known[given.window_start] = start = min(run.start for run in runs)
        window = Run(start, max(run.start + run.size for run in runs) - start)
        return Place(window, tuple(known[element] for element in given.elements))

    def _taps(self, read: TableRead, rows: Run) -> Run:
        if read not in self._tables:
            op, x = (substituted(part, self._bindings) for part in (read.node.op, read.node.operands[0].type))
            self._tables[read] = op.tables(x.sizes)[read.axis].indices, x.sizes[read.axis]
        indices, length = self._tables[read]
        taps = indices[np.arange(rows.start, rows.start + rows.size) % len(indices)]
        if read.taps.wraps:
            return _shortest_cycle(np.unique(taps), length)
        return Run(first := int(taps.min()), int(taps.max()) + 1 - first)


def _shortest_cycle(positions: Array, length: int) -> Run:
    """All of a circle but the widest gap between the sorted `positions`."""
    gaps = np.diff(positions, prepend=positions[-1] - length)
    return Run(int(positions[gaps.argmax()]), length + 1 - int(gaps.max()))

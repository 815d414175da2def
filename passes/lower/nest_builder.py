"""Building the nest of one box of a kernel, by pushing the loop indices down through its nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Index, Subscript, broadcast_index, loops_in, replaced
from resample_ir.ir.loops.nest import (
    Access,
    Image,
    Literal,
    Load,
    Nest,
    Resampled,
    Resampling,
    Sampled,
    Step,
    Strides,
)
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import View
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType, Tensor, fixed
from resample_ir.support.errors import ResampleError

Box = tuple[range, ...]


class Cut(Exception):  # noqa: N818 (not an error)
    """The box must be cut before these positions of a loop axis."""

    def __init__(self, loop: int, positions: list[int]) -> None:
        self.loop, self.positions = loop, positions


class NestBuilder:
    def __init__(self, kernel: Kernel, operand_strides: Sequence[Strides], box: Box) -> None:
        self.producers = {result: node for node in kernel.body.nodes for result in node.results}
        self.operands: dict[Value, tuple[int, Strides]] = {
            value: (i, operand_strides[i]) for i, value in enumerate(kernel.body.inputs)
        }
        self.box = box
        # The spare axes are for a reduction, and for the row of a result that has no axes.
        self.extents = [*map(len, box), 1, 1]
        self.reduces = kernel.reduces
        self.reduced_length: int | None = None
        # These are finished last, when the number of loop axes is known.
        self.resampling: Callable[[], Resampling] | None = None
        self.images: list[Callable[[], Image]] = []

    def build(self, root: Value, store_strides: Strides) -> Nest:
        index = tuple(Subscript(axis, part.start) for axis, part in enumerate(self.box))
        try:
            return self._nest(root, index, store_strides)
        finally:  # they refer back to this builder, and would keep their tables until a collection
            self.resampling, self.images = None, []

    def _nest(self, root: Value, index: Index, store_strides: Strides) -> Nest:
        program = ProgramBuilder(self)
        program.step(root, index)
        reduces = None if self.reduced_length is None else self.reduces
        return Nest(
            extents=tuple(self.extents),
            program=tuple(program.steps),
            loads=program.accesses(),
            store=self.access(-1, root.dtype, store_strides, index),
            reduces=reduces,
            stores_reduced=reduces is not None and reduces < root.rank,
            resampling=self.resampling() if self.resampling else None,
            images=tuple(image() for image in self.images),
        )

    def access(self, operand: int, dtype: DType, strides: Strides, index: Index) -> Access:
        offset, per_loop = 0, [0] * len(self.extents)
        for at, stride in zip(index, strides, strict=True):
            offset += fixed(at.start) * stride
            for loop, step in at.terms:
                per_loop[loop] += fixed(step) * stride
        return Access(operand, dtype, offset, tuple(per_loop))

    def new_loop(self) -> int:
        self.extents.append(1)
        return len(self.extents) - 1

    def positions(self, at: Subscript) -> Array:
        if at.more:
            raise ResampleError(
                "an axis that is resampled, padded or concatenated cannot be split in its kernel"
            )
        count = 1 if at.loop is None else self.extents[at.loop]
        return fixed(at.start) + fixed(at.step) * np.arange(count)

    def keep_together(self, at: Subscript, labels: Array) -> None:
        """Cut the box wherever the label of a position changes."""
        if changes := (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist():
            self.cut(at, changes)

    def cut(self, at: Subscript, positions: list[int]) -> None:
        if at.loop is None or at.loop == self.reduces:
            raise ResampleError("a kernel cannot pad or concatenate along the axis that it reduces")
        raise Cut(at.loop, positions)

    def reduction_loop(self, length: int, index: Index) -> Subscript:
        loop, spare = self.reduces, len(self.box)
        if loop is None:
            raise ResampleError("it holds a reduction, so `reduces` must name a loop axis")
        if loop == spare and self.reduced_length is None:
            self.extents[spare] = length
        if loop not in range(spare + 1) or self.extents[loop] != length or loop in loops_in(index):
            raise ResampleError(f"its reduction over {length} elements cannot run along loop axis {loop}")
        self.reduced_length = length
        return Subscript(loop)


class ProgramBuilder:
    """Builds the program of a nest, or of one of its images."""

    def __init__(self, nest: NestBuilder, in_source: bool = False) -> None:
        self.nest, self.in_source = nest, in_source
        self.steps: list[Step] = []
        self.loads: list[tuple[Value, Index]] = []
        self.known: dict[tuple[Value, Index], int] = {}

    def accesses(self) -> tuple[Access, ...]:
        nest = self.nest
        return tuple(
            nest.access(nest.operands[x][0], x.dtype, nest.operands[x][1], at) for x, at in self.loads
        )

    def step(self, value: Value, index: Index) -> int:
        """The step that holds the element of `value` at `index`."""
        key = (value, broadcast_index(index, value.shape))
        if key not in self.known:
            node = self.nest.producers.get(value)
            self.known[key] = self._compute(node, key[1]) if node else self._load(*key)
        return self.known[key]

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _load(self, value: Value, index: Index) -> int:
        self.loads.append((value, index))
        return self._append(Step(Load(len(self.loads) - 1), value.dtype))

    def _literal(self, value: Array) -> int:
        tensor = Tensor.of(value.reshape(()))
        return self._append(Step(Literal(tensor), tensor.type.dtype))

    def _compute(self, node: Node, index: Index) -> int:
        op, dtype = node.op, node.result.dtype
        match op:
            case Constant() if op.value.array.size == 1:
                return self._literal(op.value.array)
            case Pointwise():
                return self._append(Step(op, dtype, tuple(self.step(x, index) for x in node.operands)))
            case View():
                return self.step(node.operands[0], op.operand_index(index, node.operands[0].type))
            case Pad() if not self.in_source:
                return self._pad(op, node.operands[0], index)
            case Concat() if not self.in_source:
                return self._concat(op, node.operands, index)
            case Reduction() if not self.in_source:
                (x,) = node.operands
                along = self.nest.reduction_loop(x.type.sizes[op.axis], index)
                operand = self.step(x, replaced(index, op.axis, along))
                return self._append(Step(replace(op, axis=0), dtype, (operand,)))
            case Separable() if not self.in_source:
                return self._separable(op, node.operands[0], dtype, index)
            case Sampler() if not self.in_source:
                return self._sample(op, node.operands[0], node.operands[1:], index)
        raise ResampleError(f"{node.place} cannot run at its place in this kernel")

    def _pad(self, op: Pad, x: Value, index: Index) -> int:
        at, length = index[op.axis], x.type.sizes[op.axis]
        positions = op.remap(length).positions(length)[self.nest.positions(at)]
        self.nest.keep_together(at, positions < 0)
        if positions.size == 0 or positions[0] < 0:
            fill: Any = op.fill
            return self._literal(x.dtype.scalar(fill))
        steps = np.diff(positions)
        step = int(steps[0]) if steps.size else 1
        if (bends := np.flatnonzero(steps != step)).size:
            self.nest.cut(at, [int(bends[0]) + 1])
        return self.step(x, replaced(index, op.axis, Subscript(at.loop, int(positions[0]), step)))

    def _concat(self, op: Concat, parts: Sequence[Value], index: Index) -> int:
        at = index[op.axis]
        starts = [0, *accumulate(part.type.sizes[op.axis] for part in parts)]
        which = np.searchsorted(starts[1:-1], self.nest.positions(at), side="right")
        self.nest.keep_together(at, which)
        part = int(which[0]) if which.size else 0
        return self.step(parts[part], replaced(index, op.axis, at.through(-starts[part])))

    def _separable(self, op: Separable, x: Value, dtype: DType, index: Index) -> int:
        nest = self.nest
        tables: dict[int, TapTable] = {}
        for axis, table in op.tables(x.type.sizes).items():
            at = index[axis]
            positions = nest.positions(at)
            if at.step != 1 or len(positions) != len(table):
                table = table.rows(positions)
            nest.keep_together(at, table.outside)
            if table.outside.any():
                return self._literal(op.outside_value(dtype))
            if op.combine is not Combine.ARGMAX and table.selects and (np.diff(table.first) == 1).all():
                index = replaced(index, axis, Subscript(at.loop, int(table.first[:1].sum())))
            else:
                tables[axis] = table
        if not tables:
            return self.step(x, index)
        if nest.resampling or nest.reduces in loops_in(index[axis] for axis in tables):
            raise ResampleError(
                "a piece of a kernel holds one resize or pool, not along an axis that it reduces"
            )
        loops = {axis: nest.new_loop() if (loop := index[axis].loop) is None else loop for axis in tables}
        image, by_loop = self._image(x, index, loops), {loops[axis]: tables[axis] for axis in tables}
        nest.resampling = lambda: Resampling(**vars(image()), tables=by_loop, combine=op.combine)
        return self._append(Step(Resampled(), dtype))

    def _sample(self, op: Sampler, x: Value, coordinates: Sequence[Value], index: Index) -> int:
        operands = tuple(self.step(coordinate, index) for coordinate in coordinates)
        self.nest.images.append(
            self._image(x, index, {axis: self.nest.new_loop() for axis in op.sampled_axes})
        )
        return self._append(Step(Sampled(op, len(self.nest.images) - 1), x.dtype, operands))

    def _image(self, x: Value, index: Index, loops: dict[int, int]) -> Callable[[], Image]:
        """`x` at `index`, except that `loops` stand for positions on some of its axes."""
        for axis, loop in loops.items():
            index = replaced(index, axis, Subscript(loop))
        source = ProgramBuilder(self.nest, in_source=True)
        source.step(x, index)
        lengths = {loop: x.type.sizes[axis] for axis, loop in loops.items()}
        return lambda: Image(lengths, tuple(source.steps), source.accesses())

"""Building the nest of one box of a kernel, by pushing the loop indices down through its nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise, permutations, product
from typing import Any, TypeAlias, cast

import numpy as np

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Index, Subscript, broadcast_index, loops_in, replaced
from resample_ir.ir.late.maths import Int, all_of, is_same, least, most, surely
from resample_ir.ir.late.numbers import Late, NotRecordable, to_float
from resample_ir.ir.loops.nest import Access, ComputedSource, Nest, SeparableSource, Strides, Table
from resample_ir.ir.loops.program import (
    Literal,
    Load,
    PooledSum,
    ReadArgument,
    ReadSampled,
    ReadSeparable,
    Step,
)
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Add, Cast, Div, Mul, Pointwise
from resample_ir.ir.ops.pool import Pool
from resample_ir.ir.ops.reductions import ReduceMax, Reduction
from resample_ir.ir.ops.repeat import Repeat
from resample_ir.ir.ops.sample import Sample, Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import View
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import Array, DType, Tensor, fixed
from resample_ir.passes.fuse.stacks import is_one_pass
from resample_ir.passes.lower.boxes import Box, Cut, Segment, concat_segments, pad_segments
from resample_ir.passes.lower.byte_quotients import reciprocal_parts
from resample_ir.passes.lower.quantizing import quantizing
from resample_ir.support.errors import ResampleError

# The tables of an op, by axis, for an operand of some shape.
TableSource: TypeAlias = Callable[[Separable, Sequence[Int]], Mapping[int, Table]]


class NestBuilder:
    """Subscripts count from the start of the result, not of the box, so they are the same in every box."""

    def __init__(
        self, kernel: Kernel, operand_strides: Sequence[Strides], box: Box, tables: TableSource | None
    ) -> None:
        self.producers = {result: node for node in kernel.body.nodes for result in node.results}
        self.operands: dict[Value, tuple[int, Strides]] = {
            value: (i, operand_strides[i]) for i, value in enumerate(kernel.body.inputs)
        }
        self.box, self.tables = box, tables
        # The spare axes are for a reduction, and for the row of a result that has no axes.
        self.extents = [*box.extents, 1, 1]
        self.reduces = kernel.reduces
        self.reduced_length: int | None = None
        self.arguments: list[Any] = []
        self.halves: list[Subscript] = []  # loop `-1 - n` counts half of the positions of entry `n`
        self.placers = _placers(kernel)
        self.resampled: tuple[Node, Index] | None = None  # what the resampling computes
        # These are finished last, when the number of loop axes is known.
        self.resampling: Callable[[], SeparableSource] | None = None
        self.images: list[Callable[[], ComputedSource]] = []

    def build(self, roots: Sequence[Value], store_strides: Sequence[Strides]) -> Nest:
        program, index = ProgramBuilder(self), tuple(map(Subscript, range(roots[0].rank)))
        indices = [index]
        if (stacked := self.box.stacked) is not None:
            indices = [replaced(index, stacked, Subscript(start=n)) for n in range(self.extents[stacked])]
            self.extents[stacked] = 1
        results = tuple(program.step(root, at) for root in roots for at in indices)
        stores = product(enumerate(zip(roots, store_strides, strict=True), -len(roots)), indices)
        reduces = None if self.reduced_length is None else self.reduces
        return Nest(
            box=self.box.bounds,
            extents=tuple(self.extents),
            program=tuple(program.steps),
            loads=program.accesses(),
            stores=tuple(self.access(n, root.dtype, strides, at) for (n, (root, strides)), at in stores),
            results=results,
            reduces=reduces,
            stores_reduced=reduces is not None and reduces < len(index),
            resampling=self.resampling() if self.resampling else None,
            images=tuple(image() for image in self.images),
            arguments=tuple(self.arguments),
        )

    def access(
        self, operand: int, dtype: DType, strides: Strides, index: Index, in_image: Collection[int] = ()
    ) -> Access:
        """The loops `in_image` step through an image, from its start, and not through the box."""
        offset, per_loop, phases = 0, [0] * len(self.extents), {}
        starts = {loop: x for loop, x in enumerate(self.box.starts) if loop not in in_image}
        for at, stride in zip(index, strides, strict=True):
            offset += fixed(at.start) * stride
            for loop, step in at.terms:
                if loop < 0:
                    ((loop, _),), first = self.halves[~loop].terms, fixed(self.halves[~loop].start)
                    first += starts.get(loop, 0)
                    starts[loop], phases[loop] = first // 2, first % 2
                per_loop[loop] += fixed(step) * stride
        offset += sum(x * per_loop[loop] for loop, x in starts.items())
        return Access(operand, dtype, offset, tuple(per_loop), tuple(phases.items()))

    def halved(self, at: Subscript) -> Subscript:
        """The position `at // 2`."""
        if at.loop is None:
            return Subscript(start=at.start // 2)
        if at.loop < 0 or at.more or at.step != 1:
            raise ResampleError("a kernel must walk the axes of a repeat forward, one position at a time")
        self.halves.append(at)
        return Subscript(-len(self.halves))

    def walks_as_one(self, x: Value, index: Index, axes: Sequence[int]) -> bool:
        """Whether the last of `axes`, run on past its end, walks them all in each load of `x`."""
        trial = copy(self)
        trial.extents, trial.arguments = list(self.extents), []
        loops = {axis: trial.new_loop() for axis in axes}
        loads = ProgramBuilder(trial).image(x, index, loops)().loads
        runs = (
            load.strides[loops[outer]] == load.strides[loops[inner]] * x.type.sizes[inner]
            for load in loads
            for outer, inner in pairwise(axes)
        )
        return not any(load.phases for load in loads) and surely(all_of(runs))

    def new_loop(self) -> int:
        self.extents.append(1)
        return len(self.extents) - 1

    def positions(self, at: Subscript) -> tuple[Int, Int, Int]:
        """The first that the box reads, their step, and their count."""
        if at.more:
            raise ResampleError(
                "an axis that is resampled, padded or concatenated cannot be split in its kernel"
            )
        if at.loop is None:
            return fixed(at.start), 0, 1
        origin = self.box.starts[at.loop] if at.loop < len(self.box.starts) else 0
        return fixed(at.start) + fixed(at.step) * origin, fixed(at.step), self.extents[at.loop]

    def ends(self, at: Subscript) -> tuple[Int, Int]:
        """The lowest and the highest of those."""
        first, step, count = self.positions(at)
        last = first + step * (count - 1)
        return least(first, last), most(first, last)

    def can_cut(self, at: Subscript) -> bool:
        return at.loop not in (None, self.reduces)

    def segment(self, node: Node, at: Subscript, segments: Callable[[], Sequence[Segment]]) -> Segment:
        """The one that the box lies in, if it can be cut to fit."""
        key, (_, step, count) = (node, at), self.positions(at)
        if key in self.box.decided:
            return cast(Segment, self.box.decided[key])
        if self.can_cut(at) and step != 0:
            assert at.loop is not None
            raise Cut(self.box.segments(at.loop, fixed(at.start), step, segments(), key))
        lowest, highest = self.ends(at)
        for segment in segments():
            holds = (segment.begin is None or segment.begin <= lowest) & (
                segment.end is None or highest < segment.end
            )
            if holds | (count == 0):
                return segment
        raise _cut_where_reduced()

    def takes_whole(self, stack: Node, at: Subscript) -> bool:
        """Whether all planes of a stack are to be computed at once. That may not repeat what is costly."""
        assert at.loop is not None
        if (
            self.reduces is not None
            or at.loop >= len(self.box.starts)
            or at.more
            or self.box.stacked is not None
        ):
            return False
        walk = (at.start, at.step, self.box.starts[at.loop], self.box.stops[at.loop])
        if not (
            all(map(is_same, walk, (0, 1, 0, len(stack.operands)))) and is_one_pass(stack, self.producers)
        ):
            return False
        costly = {x for x in self.producers.values() if isinstance(x.op, Separable | Sampler)}
        return len(costly) <= 1 and costly <= _ancestors(stack, self.producers)

    def is_outside(self, key: Hashable, at: Subscript, table: Table) -> bool:
        """Whether the box takes the fill value, if it can be cut so that all or none of it does."""
        if (verdict := self.box.decided.get(key)) is not None:
            return bool(verdict)
        if surely(table.outside == 0):
            return False
        if self.can_cut(at):
            if key in self.box.decided and not surely(table.outside != 0):
                raise NotRecordable  # without an example, the cuts would never end
            assert at.loop is not None
            raise Cut(self.box.around_outside(at.loop, table, key))
        if (table.outside != 0) & (table.outside != table.size):
            raise _cut_where_reduced()
        return bool(table.outside != 0)

    def reduction_loop(self, length: int, index: Index) -> Subscript:
        loop, spare = self.reduces, len(self.box.starts)
        if loop is None:
            raise ResampleError("it holds a reduction, so `reduces` must name a loop axis")
        if loop == spare and self.reduced_length is None:
            self.extents[spare] = length
        if loop not in range(spare + 1) or self.extents[loop] != length or loop in loops_in(index):
            raise ResampleError(f"its reduction over {length} elements cannot run along loop axis {loop}")
        self.reduced_length = length
        return Subscript(loop)


def _placers(kernel: Kernel) -> dict[Node, Node]:
    """For a max pool, the argmax that finds its values anyway, on the way to another result."""
    pools = [x for x in kernel.body.nodes if isinstance(x.op, Pool) and len(kernel.body.outputs) > 1]
    return {
        node: other
        for node, other in permutations(pools, 2)
        if node.operands == other.operands and cast(Pool, node.op).is_placed_by(other.op)
    }


def _ancestors(node: Node, producers: Mapping[Value, Node]) -> set[Node]:
    found, pending = set[Node](), [node]
    while pending:
        new = {producers[x] for x in pending.pop().operands if x in producers} - found
        found |= new
        pending += new
    return found


def _cut_where_reduced() -> ResampleError:
    return ResampleError("a kernel cannot pad or concatenate along the axis that it reduces")


class ProgramBuilder:
    """Builds the program of a nest, or of one of its images."""

    def __init__(self, nest: NestBuilder, in_source: bool = False) -> None:
        self.nest, self.in_source = nest, in_source
        self.steps: list[Step] = []
        self.loads: list[tuple[Value, Index]] = []
        self.known: dict[tuple[Value, Index], int] = {}

    def accesses(self, in_image: Collection[int] = ()) -> tuple[Access, ...]:
        operands = self.nest.operands
        return tuple(
            self.nest.access(operands[x][0], x.dtype, operands[x][1], at, in_image) for x, at in self.loads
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

    def _fill(self, value: Any, dtype: DType) -> int:
        """A late one is an argument, so that another value needs no other code."""
        if not isinstance(value, Late):
            return self._literal(dtype.scalar(value))
        return self._argument(dtype.checked(value), dtype)

    def _argument(self, value: Any, dtype: DType) -> int:
        self.nest.arguments.append(value)
        return self._append(Step(ReadArgument(len(self.nest.arguments) - 1), dtype))

    def _compute(self, node: Node, index: Index) -> int:
        op, dtype = node.op, node.result.dtype
        match op:
            case Constant() if op.value.array.size == 1:
                return self._literal(op.value.array)
            case Cast() if found := quantizing(node, self.nest.producers):
                return self._append(Step(found[0], dtype, (self.step(found[1], index),)))
            case Div() if (parts := reciprocal_parts(node, self.nest.producers)) is not None:
                dividend = self.step(node.operands[0], index)
                products = (
                    self._append(Step(Mul(), dtype, (dividend, self._literal(np.array(part)))))
                    for part in parts
                )
                return self._append(Step(Add(), dtype, tuple(products)))
            case Pointwise():
                return self._append(Step(op, dtype, tuple(self.step(x, index) for x in node.operands)))
            case View():
                return self.step(node.operands[0], op.operand_index(index, node.operands[0].type))
            case Repeat():
                for axis in op.axes:
                    index = replaced(index, axis, self.nest.halved(index[axis]))
                was_in_source, self.in_source = self.in_source, True
                step, self.in_source = self.step(node.operands[0], index), was_in_source
                return step
            case Pad() if not self.in_source:
                return self._pad(node, op, index)
            case Concat() if not self.in_source:
                return self._concat(node, op, index)
            case Reduction() if not self.in_source:
                (x,) = node.operands
                along = self.nest.reduction_loop(x.type.sizes[op.axis], index)
                operand = self.step(x, replaced(index, op.axis, along))
                return self._append(Step(replace(op, axis=0), dtype, (operand,)))
            case Separable() if not self.in_source:
                return self._separable(node, op, index)
            case Sampler() if not self.in_source:
                return self._sample(op, node.operands[0], node.operands[1:], index)
        raise ResampleError(f"{node.place} cannot run at its place in this kernel")

    def _pad(self, node: Node, op: Pad, index: Index) -> int:
        (x,), at = node.operands, index[op.axis].through(-op.before)
        segment = self.nest.segment(
            node, at, lambda: pad_segments(op.border, x.type.sizes[op.axis], *self.nest.ends(at))
        )
        if segment.operand is None:
            return self._fill(op.fill, x.dtype)
        return self.step(x, replaced(index, op.axis, at.through(segment.start, segment.step)))

    def _concat(self, node: Node, op: Concat, index: Index) -> int:
        parts, at = node.operands, index[op.axis]
        if at.loop is not None and self.nest.takes_whole(node, at):
            raise Cut([self.nest.box._replace(stacked=at.loop)])
        segment = self.nest.segment(node, at, lambda: concat_segments([x.type.sizes[op.axis] for x in parts]))
        return self.step(parts[segment.operand or 0], replaced(index, op.axis, at.through(segment.start)))

    def _reduced(self, node: Node, op: Separable, tables: Mapping[int, Table], index: Index) -> int | None:
        """The mean or the maximum of whole planes is a reduction, if one loop can walk them."""
        (x,), nest, dtype, sizes = node.operands, self.nest, node.result.dtype, node.operands[0].type.sizes
        if nest.reduces is not None or op.combine is Combine.ARGMAX or node in nest.placers:
            return None
        if not all(_takes_all(table, sizes[axis], op.combine) for axis, table in tables.items()):
            return None
        axes = [axis for axis in sorted(tables) if not surely(sizes[axis] == 1)]
        if not (axes and nest.walks_as_one(x, index, axes)):
            return None
        nest.reduces, count = len(nest.box.starts), math.prod(sizes[axis] for axis in axes)
        along = nest.reduction_loop(count, index)
        for axis in tables:
            index = replaced(index, axis, along if axis == axes[-1] else Subscript())
        if op.combine is Combine.MAX:
            return self._append(Step(ReduceMax(0), dtype, (self.step(x, index),)))
        total = self._append(Step(PooledSum(0), DType.F64, (self.step(x, index),)))
        mean = self._append(Step(Mul(), DType.F64, (total, self._argument(1 / to_float(count), DType.F64))))
        return self._append(Step(Cast(dtype), dtype, (mean,)))

    def _separable(self, node: Node, op: Separable, index: Index) -> int:
        (x,), nest, dtype = node.operands, self.nest, node.result.dtype
        assert nest.tables
        resampled = Step(ReadSeparable(positions=op.combine is Combine.ARGMAX), dtype)
        original, node = node, nest.placers.get(node, node)
        combine = cast(Separable, node.op).combine
        if nest.resampled == (node, index):
            return self._append(resampled)
        if any(nest.box.decided.get((node, axis.axis, index[axis.axis])) for axis in op.axes):
            return self._literal(op.outside_value(dtype))
        whole = nest.tables(op, x.type.sizes)
        if nest.resampling is None and (reduced := self._reduced(original, op, whole, index)) is not None:
            return reduced
        tables: dict[int, Table] = {}
        for axis, table in whole.items():
            table = table.rows(*nest.positions(index[axis]))
            if nest.is_outside((node, axis, index[axis]), index[axis], table):
                return self._literal(op.outside_value(dtype))
            tables[axis] = table
        whole_index = index
        for axis in _crops(tables) if combine is not Combine.ARGMAX else ():
            at, first = index[axis], tables.pop(axis).first
            origin = nest.positions(Subscript(at.loop))[0]
            index = replaced(index, axis, Subscript(at.loop, first - origin))
        if not tables:
            return self.step(x, index)
        if nest.resampling or nest.reduces in loops_in(index[axis] for axis in tables):
            raise ResampleError(
                "a piece of a kernel holds one resize or pool, not along an axis that it reduces"
            )
        loops = {axis: nest.new_loop() if (loop := index[axis].loop) is None else loop for axis in tables}
        image, by_loop = self.image(x, index, loops), {loops[axis]: tables[axis] for axis in tables}
        nest.resampling = lambda: SeparableSource(**vars(image()), tables=by_loop, combine=combine)
        nest.resampled = node, whole_index
        return self._append(resampled)

    def _sample(self, op: Sampler, x: Value, coordinates: Sequence[Value], index: Index) -> int:
        operands = tuple(self.step(coordinate, index) for coordinate in coordinates)
        fill: Any = op.fill if isinstance(op, Sample) else 0
        if has_fill := isinstance(fill, Late) or fill != 0 or math.copysign(1, fill) < 0:
            operands += (self._fill(fill, x.dtype),)
        op = replace(op, fill=0) if isinstance(op, Sample) else op
        halves = len(self.nest.halves)
        self.nest.images.append(
            self.image(x, index, {axis: self.nest.new_loop() for axis in op.sampled_axes})
        )
        if len(self.nest.halves) > halves:
            raise ResampleError("a repeat cannot be sampled in its own kernel")
        return self._append(Step(ReadSampled(op, len(self.nest.images) - 1, has_fill), x.dtype, operands))

    def image(self, x: Value, index: Index, loops: dict[int, int]) -> Callable[[], ComputedSource]:
        """`x` at `index`, except that `loops` stand for positions on some of its axes."""
        for axis, loop in loops.items():
            index = replaced(index, axis, Subscript(loop))
        source = ProgramBuilder(self.nest, in_source=True)
        source.step(x, index)
        lengths = {loop: x.type.sizes[axis] for axis, loop in loops.items()}
        return lambda: ComputedSource(lengths, tuple(source.steps), source.accesses(lengths))


def _takes_all(table: Table, length: Int, combine: Combine) -> bool:
    """Whether its one output is the mean or the maximum of all positions."""
    if not is_same(table.size, 1) or table.rounds or table.may_repeat:
        return False
    is_whole = (table.extent == length) & (table.taps == length) & (table.outside == 0)
    return surely(is_whole & (combine is Combine.MAX or table.averages))


def _crops(tables: Mapping[int, Table]) -> list[int]:
    """The axes whose tables can give way to a stride.

    One side of a photo has the wanted length now and then, by chance. That is not worth a kernel of its own.
    """
    if len(tables) == 2 and all(table.resizes for table in tables.values()):
        return list(tables) if surely(all_of(table.is_crop for table in tables.values())) else []
    return [axis for axis, table in tables.items() if surely(table.is_crop)]

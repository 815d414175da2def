"""From a kernel, at known sizes and strides, to loop nests.

Views are pushed down to the loads, where they become strides. Pads, concats and extrapolated borders
cut the result into boxes, each a nest in which there is nothing left to decide: machine code holds no
bounds tests, and a box of padding is a plain fill.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Index, Subscript, broadcast_index
from resample_ir.ir.nest import Access, Literal, Load, Nest, Resampled, Resampling, Step, Strides
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.ops.views import Contiguous, Reshape, View
from resample_ir.ir.tables import TapTable
from resample_ir.ir.types import Array, DType, Tensor, fixed
from resample_ir.passes.strides import dense_strides, reshaped_strides

Box = tuple[range, ...]


class _Cut(Exception):  # noqa: N818 (not an error)
    """The box must be cut before these positions of a loop axis."""

    def __init__(self, loop: int, positions: list[int]) -> None:
        self.loop, self.positions = loop, positions


def loop_root(kernel: Kernel) -> Value:
    """The value whose axes are the kernel's loop axes."""
    (result,) = kernel.body.outputs
    last = next((node for node in kernel.body.nodes if node.results == (result,)), None)
    return last.operands[0] if last and isinstance(last.op, Reshape) else result


def lower(kernel: Kernel, operand_strides: Sequence[Strides]) -> list[Nest]:
    """The nests of `kernel`, whose boxes tile its result."""
    root, result = loop_root(kernel), kernel.body.outputs[0].type
    if 0 in result.sizes:
        return []
    stored = dense_strides(result.sizes, kernel.layout, result.dtype.itemsize)
    store_strides = reshaped_strides(result.sizes, stored, root.type.sizes)
    if store_strides is None:
        raise ResampleError(
            f"a reshape from {root.type} cannot be stored in layout {list(kernel.layout or ())}; "
            "give `out`, or the layout, in C order"
        )
    nests, boxes = [], [tuple(map(range, root.type.sizes))]
    while boxes:
        box = boxes.pop()
        try:
            nests.append(_coalesced(_NestBuilder(kernel, operand_strides, box).build(root, store_strides)))
        except _Cut as cut:
            ends = [0, *cut.positions, len(box[cut.loop])]
            parts = [box[cut.loop][start:stop] for start, stop in pairwise(ends)]
            boxes += [(*box[: cut.loop], part, *box[cut.loop + 1 :]) for part in reversed(parts)]
    return nests


def as_view(kernel: Kernel, operand_strides: Sequence[Strides]) -> tuple[int, Strides] | None:
    """The offset and strides at which the result already lies in the kernel's only operand, if it does."""
    ops = [node.op for node in kernel.body.nodes]
    if len(operand_strides) != 1 or any(isinstance(op, Contiguous) or not isinstance(op, View) for op in ops):
        return None
    root, result = loop_root(kernel), kernel.body.outputs[0].type
    program = _ProgramBuilder(_NestBuilder(kernel, operand_strides, tuple(map(range, root.type.sizes))))
    program.step(root, tuple(map(Subscript, range(root.rank))))
    (access,) = program.accesses()
    strides = reshaped_strides(root.type.sizes, access.strides[: root.rank], result.sizes)
    return None if strides is None else (access.offset, strides)


class _NestBuilder:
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
        self.source: tuple[dict[int, TapTable], dict[int, int], _ProgramBuilder] | None = None

    def build(self, root: Value, store_strides: Strides) -> Nest:
        index = tuple(Subscript(axis, part.start) for axis, part in enumerate(self.box))
        program = _ProgramBuilder(self)
        program.step(root, index)
        resampling = None
        if self.source:
            tables, lengths, source = self.source
            resampling = Resampling(tables, lengths, tuple(source.steps), source.accesses())
        reduces = None if self.reduced_length is None else self.reduces
        return Nest(
            extents=tuple(self.extents),
            program=tuple(program.steps),
            loads=program.accesses(),
            store=self.access(-1, root.dtype, store_strides, index),
            reduces=reduces,
            stores_reduced=reduces is not None and reduces < root.rank,
            resampling=resampling,
        )

    def access(self, operand: int, dtype: DType, strides: Strides, index: Index) -> Access:
        offset, per_loop = 0, [0] * len(self.extents)
        for at, stride in zip(index, strides, strict=True):
            offset += fixed(at.start) * stride
            if at.loop is not None:
                per_loop[at.loop] += fixed(at.step) * stride
        return Access(operand, dtype, offset, tuple(per_loop))

    def positions(self, at: Subscript) -> Array:
        count = 1 if at.loop is None else self.extents[at.loop]
        return fixed(at.start) + fixed(at.step) * np.arange(count)

    def keep_together(self, at: Subscript, labels: Array) -> None:
        """Cut the box wherever the label of a position changes."""
        if changes := (np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist():
            self.cut(at, changes)

    def cut(self, at: Subscript, positions: list[int]) -> None:
        if at.loop is None or at.loop == self.reduces:
            raise ResampleError("a kernel cannot pad or concatenate along the axis that it reduces")
        raise _Cut(at.loop, positions)

    def reduction_loop(self, length: int, index: Index) -> Subscript:
        loop, spare = self.reduces, len(self.box)
        if loop is None:
            raise ResampleError("it holds a reduction, so `reduces` must name a loop axis")
        if loop == spare and self.reduced_length is None:
            self.extents[spare] = length
        if (
            loop not in range(spare + 1)
            or self.extents[loop] != length
            or any(at.loop == loop for at in index)
        ):
            raise ResampleError(f"its reduction over {length} elements cannot run along loop axis {loop}")
        self.reduced_length = length
        return Subscript(loop)


class _ProgramBuilder:
    """Builds the program of a nest, or of the source of its resampling."""

    def __init__(self, nest: _NestBuilder, in_source: bool = False) -> None:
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
                operand = self.step(x, _moved(index, op.axis, along))
                return self._append(Step(replace(op, axis=0), dtype, (operand,)))
            case Interpolate() if not self.in_source:
                return self._interpolate(op, node.operands[0], index)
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
        return self.step(x, _moved(index, op.axis, Subscript(at.loop, int(positions[0]), step)))

    def _concat(self, op: Concat, parts: Sequence[Value], index: Index) -> int:
        at = index[op.axis]
        starts = [0, *accumulate(part.type.sizes[op.axis] for part in parts)]
        which = np.searchsorted(starts[1:-1], self.nest.positions(at), side="right")
        self.nest.keep_together(at, which)
        part = int(which[0]) if which.size else 0
        return self.step(parts[part], _moved(index, op.axis, at.through(-starts[part])))

    def _interpolate(self, op: Interpolate, x: Value, index: Index) -> int:
        nest = self.nest
        tables: dict[int, TapTable] = {}
        for axis in op.axes:
            table = op.table(axis, x.type.sizes[axis.axis])
            at = index[axis.axis]
            positions = nest.positions(at)
            if at.step != 1 or len(positions) != len(table):
                table = table.rows(positions)
            nest.keep_together(at, table.outside)
            if op.fill is not None and table.outside.any():
                return self._literal(x.dtype.scalar(op.fill))
            if table.selects and (np.diff(table.first) == 1).all():
                index = _moved(index, axis.axis, Subscript(at.loop, int(table.first[:1].sum())))
            else:
                tables[axis.axis] = table
        return self._resample(tables, x, index) if tables else self.step(x, index)

    def _resample(self, tables: dict[int, TapTable], x: Value, index: Index) -> int:
        nest = self.nest
        if nest.source or any(index[axis].loop == nest.reduces is not None for axis in tables):
            raise ResampleError(
                "each piece of a kernel may hold one resize, not along an axis that it reduces"
            )
        by_loop, lengths = {}, {}
        for axis, table in tables.items():
            loop = index[axis].loop
            if loop is None:
                loop = len(nest.extents)
                nest.extents.append(1)
            by_loop[loop], lengths[loop] = table, x.type.sizes[axis]
            index = _moved(index, axis, Subscript(loop))
        source = _ProgramBuilder(nest, in_source=True)
        source.step(x, index)
        nest.source = by_loop, lengths, source
        return self._append(Step(Resampled(), x.dtype))


def _moved(index: Index, axis: int, at: Subscript) -> Index:
    return (*index[:axis], at, *index[axis + 1 :])


def _coalesced(nest: Nest) -> Nest:
    """Merge the loop axes that every access walks as one. The outer of two is left with extent 1."""
    plain = [axis for axis in nest.axes if axis not in nest.tables and axis != nest.reduces]
    extents, inner = list(nest.extents), None
    for axis in sorted(plain, key=lambda axis: nest.store.strides[axis]):
        if inner is not None and all(
            x.strides[axis] == x.strides[inner] * extents[inner] for x in nest.accesses
        ):
            extents[inner] *= extents[axis]
            extents[axis] = 1
        else:
            inner = axis
    return replace(nest, extents=tuple(extents))

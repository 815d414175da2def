"""From a kernel, at sizes and strides that may be late, to loop nests.

Views are pushed down to the loads, where they become strides. Pads, concats and extrapolated borders
cut the results into boxes, each a nest in which there is nothing left to decide: machine code holds no
bounds tests, and a box of padding is a plain fill.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Subscript, broadcast_index
from resample_ir.ir.late.maths import Int, all_of, any_of, surely
from resample_ir.ir.loops.nest import Access, Nest, SeparableSource, Strides
from resample_ir.ir.loops.program import Literal, OwnPosition, ReadSeparable, Scattered, Step
from resample_ir.ir.loops.strides import dense_strides, reshaped_strides
from resample_ir.ir.ops.adjoints import Splat
from resample_ir.ir.ops.kernel import Kernel, Layout
from resample_ir.ir.ops.pointwise import Equal, Where
from resample_ir.ir.ops.sample import Gather, Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Contiguous, Reshape, View
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType, Tensor
from resample_ir.passes.lower.boxes import Box, Cut
from resample_ir.passes.lower.nest_builder import NestBuilder, ProgramBuilder, TableSource
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record


def _last_node(kernel: Kernel) -> Node | None:
    return next((node for node in kernel.body.nodes if node.results == kernel.body.outputs), None)


def loop_roots(kernel: Kernel) -> Sequence[Value]:
    """For each result, the value that is stored in it. Their axes are the kernel's loop axes."""
    reshaped = {node.result: node.operands[0] for node in kernel.body.nodes if isinstance(node.op, Reshape)}
    roots = [reshaped[x] for x in kernel.body.outputs if x in reshaped]
    alike = len(roots) == len(kernel.body.outputs) and all(x.shape == roots[0].shape for x in roots[1:])
    return roots if alike else kernel.body.outputs


def _whole(sizes: Sequence[Int]) -> Box:
    return Box((0,) * len(sizes), tuple(sizes), {})


def lower(
    kernel: Kernel, operand_strides: Sequence[Strides], tables: TableSource, gathers: bool = False
) -> list[Nest]:
    """The nests of `kernel`, whose boxes tile its results."""
    nests: list[Nest] = []
    Lowering(kernel, operand_strides, tables, nests.append, lambda code: code(), gathers).run()
    return nests


@record()
class Lowering:
    """Hands each nest that is not empty to `visit`. All that concerns one box runs inside a `scope`."""

    kernel: Kernel
    operand_strides: Sequence[Strides]
    tables: TableSource
    visit: Callable[[Nest], None]
    scope: Callable[[Callable[[], None]], None]
    gathers: bool  # whether a scatter within windows becomes a gather, which needs no order among threads

    def run(self) -> None:
        last = _last_node(self.kernel)
        if last and isinstance(last.op, Scatter | Splat):
            self.scope(partial(self._scatter, last))
        else:
            self._cover([_whole(loop_roots(self.kernel)[0].type.sizes)])

    def _cover(self, boxes: Sequence[Box]) -> None:
        for box in boxes:
            if (is_empty := any_of(extent <= 0 for extent in box.extents)) is not True:
                self.scope(partial(self._lower_box, box, is_empty))

    def _lower_box(self, box: Box, is_empty: bool) -> None:
        if is_empty:
            return
        kernel, roots, strides = self.kernel, loop_roots(self.kernel), []
        for result, layout, root in zip(kernel.body.outputs, kernel.layouts, roots, strict=True):
            if (stored := _stored_as(result, layout, root.type.sizes)) is None:
                raise ResampleError(
                    f"a reshape from {root.type} cannot be stored in layout {list(layout or ())}; "
                    "give `out`, or the layout, in C order"
                )
            strides.append(stored)
        try:
            nest = NestBuilder(kernel, self.operand_strides, box, self.tables).build(roots, strides)
        except Cut as cut:
            self._cover(cut.boxes)
        else:
            self.visit(_coalesced(nest))

    def _scatter(self, node: Node) -> None:
        """One nest clears the result. The other, which loops over the values, stores them."""
        result, values = node.result.type, node.operands[0].type
        if any_of(length == 0 for length in result.sizes):
            return
        zero = Step(Literal(Tensor.of(result.dtype.scalar(0))), result.dtype)
        stored = Access(
            -1, result.dtype, 0, dense_strides(result.sizes, self.kernel.layouts[0], result.dtype.itemsize)
        )
        has_values = all_of(length != 0 for length in values.sizes)
        if self.gathers and isinstance(node.op, Scatter) and node.op.windows and has_values:
            self.visit(_coalesced(self._gathering_nest(node, node.op, zero, stored)))
            return
        self.visit(_coalesced(Nest(_whole(result.sizes).bounds, result.sizes, (zero,), (), (stored,))))
        if has_values:
            self.visit(_scatter_nest(self.kernel, node, self.operand_strides))

    def _gathering_nest(self, node: Node, op: Scatter, zero: Step, stored: Access) -> Nest:
        """result[p] = the sum, over the windows j that hold p, of values[j] where positions[j] == p."""
        sizes, value_sizes = node.result.type.sizes, node.operands[0].type.sizes
        builder = NestBuilder(self.kernel, self.operand_strides, _whole(sizes), None)
        source, index = ProgramBuilder(builder, in_source=True), tuple(map(Subscript, range(len(sizes))))
        value, position = (source.step(operand, index) for operand in node.operands)
        own = len(source.steps)
        chosen = (
            Step(OwnPosition(), DType.I64),
            Step(Equal(), DType.BOOL, (position, own)),
            zero,
            Step(Where(), zero.dtype, (own + 1, value, own + 2)),
        )
        tables = dict(self.tables(op.as_spread, value_sizes))
        lengths = {axis: value_sizes[axis] for axis in tables}
        resampling = SeparableSource(
            lengths, (*source.steps, *chosen), source.accesses(lengths), tables, Combine.SUM
        )
        store = builder.access(-1, zero.dtype, stored.strides, index)
        program = (Step(ReadSeparable(), zero.dtype),)
        return Nest(builder.box.bounds, tuple(builder.extents), program, (), (store,), resampling=resampling)


def _stored_as(result: Value, layout: Layout | None, shape: Sequence[Int]) -> Strides | None:
    """The strides of a result, seen in another shape."""
    sizes, itemsize = result.type.sizes, result.dtype.itemsize
    if layout is None or list(layout) == sorted(layout):
        return dense_strides(shape, None, itemsize)
    return reshaped_strides(sizes, dense_strides(sizes, layout, itemsize), shape)


def _scatter_nest(kernel: Kernel, node: Node, operand_strides: Sequence[Strides]) -> Nest:
    result, sizes = node.result.type, node.operands[0].type.sizes
    op, shape = node.op, result.sizes
    if isinstance(op, Scatter):  # the transpose of a gather along one axis, into which the others merge
        sampler: Sampler = Gather((op.batch_axes,))
        shape = (
            *shape[: op.batch_axes],
            math.prod(shape[op.batch_axes :]),
            *[1] * (len(sizes) - op.batch_axes - 1),
        )
    else:
        assert isinstance(op, Splat)
        sampler = op.of
    strides = _stored_as(node.result, kernel.layouts[0], shape)
    if strides is None:
        raise ResampleError(f"a scatter cannot be stored in layout {list(kernel.layout or ())}")
    axes, in_order = sampler.sampled_axes, isinstance(op, Scatter)
    action = Scattered(
        sampler,
        accumulates=not isinstance(op, Scatter) or op.accumulate,
        in_order=in_order,
        windows=sampler.windows([shape[axis] for axis in axes]),
        offsets=DType.I32 if surely(result.nbytes < 2**30) else DType.I64,
    )
    builder = NestBuilder(kernel, operand_strides, _whole(sizes), None)
    program, index = ProgramBuilder(builder, in_source=True), tuple(map(Subscript, range(len(sizes))))
    last = Step(action, result.dtype, tuple(program.step(operand, index) for operand in node.operands))
    planes = [1 if axis in axes else length for axis, length in enumerate(shape)]
    store = builder.access(-1, result.dtype, strides, broadcast_index(index, tuple(planes)))
    steps, scatter = (*program.steps, last), tuple((shape[axis], strides[axis]) for axis in axes)
    return Nest(
        builder.box.bounds, tuple(builder.extents), steps, program.accesses(), (store,), scatter=scatter
    )


def as_view(kernel: Kernel, operand_strides: Sequence[Strides]) -> tuple[int, Strides] | None:
    """The offset and strides at which the result already lies in the kernel's only operand, if it does."""
    if len(operand_strides) != 1 or len(kernel.body.outputs) != 1:
        return None
    ops = [node.op for node in kernel.body.nodes]
    if any(isinstance(op, Contiguous) or not isinstance(op, View) for op in ops):
        return None
    (root,), result = loop_roots(kernel), kernel.body.outputs[0].type
    program = ProgramBuilder(NestBuilder(kernel, operand_strides, _whole(root.type.sizes), None))
    program.step(root, tuple(map(Subscript, range(root.rank))))
    (access,) = program.accesses()
    strides = reshaped_strides(root.type.sizes, access.strides[: root.rank], result.sizes)
    return None if strides is None else (access.offset, strides)


def _coalesced(nest: Nest) -> Nest:
    """Merge the loop axes that every access walks as one. The outer of two is left with extent 1."""
    plain = [axis for axis in nest.axes if axis not in {*nest.tables, nest.reduces, *nest.halved_axes}]
    extents, inner = list(nest.extents), None
    for axis in nest.store.inward(plain):
        if inner is not None and surely(
            all_of(x.strides[axis] == x.strides[inner] * extents[inner] for x in nest.accesses)
        ):
            extents[inner] *= extents[axis]
            extents[axis] = 1
        else:
            inner = axis
    return replace(nest, extents=tuple(extents))

"""From a kernel, at known sizes and strides, to loop nests.

Views are pushed down to the loads, where they become strides. Pads, concats and extrapolated borders
cut the result into boxes, each a nest in which there is nothing left to decide: machine code holds no
bounds tests, and a box of padding is a plain fill.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.indexing import Subscript, broadcast_index
from resample_ir.ir.loops.nest import (
    Access,
    Literal,
    Nest,
    Scattered,
    Step,
    Strides,
)
from resample_ir.ir.loops.strides import dense_strides, reshaped_strides
from resample_ir.ir.memo import LastPerBody
from resample_ir.ir.ops.adjoints import Splat
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sample import Gather, Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Contiguous, Reshape, View
from resample_ir.ir.types import DType, Tensor
from resample_ir.passes.lower.nest_builder import Cut, NestBuilder, ProgramBuilder
from resample_ir.support.errors import ResampleError

_nests = LastPerBody[list[Nest]]()


def _last_node(kernel: Kernel) -> Node | None:
    return next((node for node in kernel.body.nodes if node.results == kernel.body.outputs), None)


def loop_root(kernel: Kernel) -> Value:
    """The value whose axes are the kernel's loop axes."""
    last = _last_node(kernel)
    return last.operands[0] if last and isinstance(last.op, Reshape) else kernel.body.outputs[0]


def lower(kernel: Kernel, operand_strides: Sequence[Strides]) -> list[Nest]:
    """The nests of `kernel`, whose boxes tile its result."""
    key = kernel.reduces, kernel.layout, list(operand_strides)
    return _nests.get(kernel.body, key, lambda: _lowered(kernel, operand_strides))


def _lowered(kernel: Kernel, operand_strides: Sequence[Strides]) -> list[Nest]:
    root, result, last = loop_root(kernel), kernel.body.outputs[0].type, _last_node(kernel)
    if 0 in result.sizes:
        return []
    stored = dense_strides(result.sizes, kernel.layout, result.dtype.itemsize)
    if last and isinstance(last.op, Scatter | Splat):
        return _scatter_nests(kernel, last, operand_strides, stored)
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
            nests.append(_coalesced(NestBuilder(kernel, operand_strides, box).build(root, store_strides)))
        except Cut as cut:
            ends = [0, *cut.positions, len(box[cut.loop])]
            parts = [box[cut.loop][start:stop] for start, stop in pairwise(ends)]
            boxes += [(*box[: cut.loop], part, *box[cut.loop + 1 :]) for part in reversed(parts)]
    return nests


def _scatter_nests(
    kernel: Kernel, node: Node, operand_strides: Sequence[Strides], stored: Strides
) -> list[Nest]:
    """One nest clears the result. The other, which loops over the values, stores them."""
    result, sizes = node.result.type, node.operands[0].type.sizes
    zero = Step(Literal(Tensor.of(result.dtype.scalar(0))), result.dtype)
    clear = _coalesced(Nest(result.sizes, (zero,), (), Access(-1, result.dtype, 0, stored)))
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
    strides = reshaped_strides(result.sizes, stored, shape)
    if strides is None:
        raise ResampleError(f"a scatter cannot be stored in layout {list(kernel.layout or ())}")
    if 0 in sizes:
        return [clear]
    axes, in_order = sampler.sampled_axes, isinstance(op, Scatter)
    action = Scattered(
        sampler,
        accumulates=not isinstance(op, Scatter) or op.accumulate,
        in_order=in_order,
        windows=sampler.windows([shape[axis] for axis in axes]),
        offsets=DType.I32 if result.nbytes < 2**30 else DType.I64,
    )
    builder = NestBuilder(kernel, operand_strides, tuple(map(range, sizes)))
    program, index = ProgramBuilder(builder, in_source=True), tuple(map(Subscript, range(len(sizes))))
    last = Step(action, result.dtype, tuple(program.step(operand, index) for operand in node.operands))
    planes = [1 if axis in axes else length for axis, length in enumerate(shape)]
    store = builder.access(-1, result.dtype, strides, broadcast_index(index, tuple(planes)))
    steps, scatter = (*program.steps, last), tuple((shape[axis], strides[axis]) for axis in axes)
    return [clear, Nest(tuple(builder.extents), steps, program.accesses(), store, scatter=scatter)]


def as_view(kernel: Kernel, operand_strides: Sequence[Strides]) -> tuple[int, Strides] | None:
    """The offset and strides at which the result already lies in the kernel's only operand, if it does."""
    ops = [node.op for node in kernel.body.nodes]
    if len(operand_strides) != 1 or any(isinstance(op, Contiguous) or not isinstance(op, View) for op in ops):
        return None
    root, result = loop_root(kernel), kernel.body.outputs[0].type
    program = ProgramBuilder(NestBuilder(kernel, operand_strides, tuple(map(range, root.type.sizes))))
    program.step(root, tuple(map(Subscript, range(root.rank))))
    (access,) = program.accesses()
    strides = reshaped_strides(root.type.sizes, access.strides[: root.rank], result.sizes)
    return None if strides is None else (access.offset, strides)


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

"""Choosing the memory layout of each kernel's results, for sizes and strides that may be late."""

from collections.abc import Mapping, Sequence

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sources import Param
from resample_ir.passes.lower.layout import result_layouts
from resample_ir.passes.lower.nests import as_view
from resample_ir.passes.schedule.repack import channels_last, pooled_across_channels
from resample_ir.support.errors import located


def lay_out(graph: Graph, given: Mapping[str, Strides], repacks: bool) -> Graph:
    """Fill in each `layout` that a kernel lacks.

    `given` holds the strides of the inputs and params, by name. A kernel that only reshapes memory
    which can be read in the new shape is left without one, and does not run. With `repacks`, a kernel
    that is yet to be scheduled may be given a copy of an operand, in a better layout.
    """
    outputs = set(graph.handed_over())
    strides: dict[Value, Strides] = {value: given[value.name] for value in graph.inputs}
    copies: dict[Value, Value] = {}

    def choose(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        op = node.op
        if isinstance(op, Param):
            strides[node.result] = given[op.key]
        elif not isinstance(op, Kernel):
            # A length that never leaves a framework's region stays unknown, and no kernel meets it.
            fixed = (x for x in node.results if x.type.is_fixed)
            strides.update({x: dense_strides(x.type.sizes, None, x.dtype.itemsize) for x in fixed})
        else:
            operand_strides = [strides[operand] for operand in node.operands]
            with located(node.place):
                undecided = op.layout is None and not op.schedules and outputs.isdisjoint(node.results)
                if undecided and (view := as_view(op, operand_strides)):
                    strides[node.result] = view[1]
                    return None
                if None in op.layouts:
                    choices = zip(op.layouts, result_layouts(op, operand_strides), strict=True)
                    op = op.with_layouts([usual if own is None else own for own, usual in choices])
            if (
                repacks
                and not op.schedules
                and (n := pooled_across_channels(op, operand_strides)) is not None
            ):
                if operands[n] not in copies:
                    copies[operands[n]] = channels_last(builder, operands[n])
                operands[n] = copies[operands[n]]
            for x, layout in zip(node.results, op.layouts, strict=True):
                strides[x] = dense_strides(x.type.sizes, layout, x.dtype.itemsize)
            return builder.add_node(op, *operands).results
        return None

    return rewrite(graph, choose)

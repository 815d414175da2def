"""Folding crops, flips and pads into the tap tables of a neighbouring resize or blur."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.taps import Blur
from resample_ir.ir.ops.views import Slice

_MOST_MAPS = 16  # on one axis. Each fold copies them all, so a long run would cost its square


def fold_index_maps(graph: Graph) -> Graph:
    """Move index maps on a resampled axis into its recipe. The axis keeps its size and scale.

    %0 = interpolate %x {axes = [{axis = 2, size = 256, ...}]}
    %1 = slice %0 {axis = 2, size = 224, start = 16}
    =>
    %1 = interpolate %x {axes = [{axis = 2, size = 256, ..., after = [{size = 224, start = 16}]}]}
    """
    uses = graph.use_counts()

    def fold(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        if isinstance(node.op, Interpolate | Blur):
            op, (x,) = node.op, operands
            while (producer := builder.producers.get(x)) and (found := _foldable(producer, op)):
                axis, remap = found
                if remap.step not in (1, -1):  # as a stride it skips pixels that a table would still load
                    break
                op, x = _with_axis(op, replace(axis, before=(remap, *axis.before))), producer.operands[0]
            return [builder.add(op, x)]
        producer = builder.producers.get(operands[0]) if operands else None
        if not (producer and isinstance(producer.op, Interpolate) and uses[node.operands[0]] == 1):
            return None
        if not (found := _foldable(node, producer.op)):
            return None
        axis, remap = found
        builder.origin = producer.origin
        folded = _with_axis(producer.op, replace(axis, after=(*axis.after, remap)))
        return [builder.add(folded, *producer.operands)]

    return rewrite(graph, fold)


def _foldable(node: Node, resize: Interpolate | Blur) -> tuple[Any, Remap] | None:
    """The axis of `resize` that `node` maps, and the map."""
    op = node.op
    if isinstance(op, Slice):
        remap = op.remap
    elif isinstance(op, Pad) and _is_index_map(op, resize):
        remap = op.remap(node.operands[0].shape[op.axis])
    else:
        return None
    roomy = (x for x in resize.axes if len(x.before) + len(getattr(x, "after", ())) < _MOST_MAPS)
    return next(((axis, remap) for axis in roomy if axis.axis == op.axis), None)


def _is_index_map(pad: Pad, resize: Interpolate | Blur) -> bool:
    if pad.border is Border.CONSTANT:
        return isinstance(resize, Blur) and pad.fill == 0
    return pad.border in (Border.EDGE, Border.REFLECT)


def _with_axis(op: Interpolate | Blur, new: Any) -> Interpolate | Blur:
    axes: Any = tuple(new if axis.axis == new.axis else axis for axis in op.axes)
    return replace(op, axes=axes)

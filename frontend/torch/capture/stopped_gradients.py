"""Keeping what `detach` and `no_grad` mean, which removing in-place operators would lose."""

import contextlib
import operator
from collections.abc import Iterator

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from resample_ir.frontend.torch.capture.tracing import writes

aten = torch.ops.aten
_VIEW_OR_COPY = (aten.reshape, aten.reshape_as, aten.flatten, aten.ravel, aten.contiguous)


def _is_no_grad_block(node: Node) -> bool:
    return node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]


def _no_grad_blocks(program: ExportedProgram) -> Iterator[torch.fx.GraphModule]:
    for owner in program.graph_module.modules():
        for node in owner.graph.nodes if isinstance(owner, torch.fx.GraphModule) else ():
            if _is_no_grad_block(node):
                yield getattr(owner, node.args[1].target)


def writes_without_grad(program: ExportedProgram) -> bool:
    """Whether a write meets a stopped gradient. Autograd follows tensors, and a graph has only values."""
    blocks = set(_no_grad_blocks(program))
    for owner in program.graph_module.modules():
        for node in owner.graph.nodes if isinstance(owner, torch.fx.GraphModule) else ():
            if not (writes(node) or node.target is aten.detach_.default):
                continue
            views = list(_views(node))
            if node.target is aten.detach_.default:
                stopped = views[-1].target is not aten.lift_fresh_copy.default  # as `torch.tensor` ends
            else:
                stopped = any(map(_stops, views)) or (owner in blocks and views[-1].op == "placeholder")
            if stopped:
                return True
    return False


def writes_depend_on_layout(program: ExportedProgram) -> bool:
    """Whether a write goes through an operator that gives a view for some strides and a copy for others."""
    targets = (view.target for node in program.graph.nodes if writes(node) for view in _views(node))
    return any(getattr(target, "overloadpacket", None) in _VIEW_OR_COPY for target in targets)


def _views(node: Node) -> Iterator[Node]:
    """What `node` writes to, and then each tensor that the one before is a view of."""
    while node.args and isinstance(base := node.args[0], Node):
        yield (node := base)
        results = node.target._schema.returns if isinstance(node.target, torch._ops.OpOverload) else ()
        if not (node.target is operator.getitem or any(result.alias_info for result in results)):
            return
    yield node


def _stops(node: Node) -> bool:
    return node.target is aten.detach.default or _is_no_grad_block(node)


@contextlib.contextmanager
def no_grad_results_detached(program: ExportedProgram) -> Iterator[None]:
    """Decomposing inlines those blocks, and would leave no trace of them."""
    marks = []
    for block in _no_grad_blocks(program):
        end = block.graph.output_node()
        for result in end.all_input_nodes:
            if isinstance(result.meta.get("val"), torch.Tensor):
                with block.graph.inserting_before(end):
                    mark = block.graph.call_function(torch.ops.aten.detach.default, (result,))
                mark.meta.update(result.meta)
                end.replace_input_with(result, mark)
                marks.append((block, mark))
        block.recompile()
    try:
        yield
    finally:
        for block, mark in marks:
            mark.replace_all_uses_with(mark.all_input_nodes[0])
            block.graph.erase_node(mark)
            block.recompile()

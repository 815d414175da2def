"""Ways to make the compiler wrong."""

from dataclasses import replace

from resample_ir.ir.graph import Stage
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.views import View
from resample_ir.passes import pipeline


def computes(node):
    return node.operands and not isinstance(node.op, View)


def miscompile(monkeypatch, origin, wrong, only_beside=None):
    """A last pass gives the nodes from `origin` the op `wrong(op)`, if their kernel has `only_beside`."""

    def spoiled(node):
        if not isinstance(node.op, Kernel):
            return node
        body = node.op.body
        if only_beside and only_beside not in {x.origin.name for x in body.nodes}:
            return node
        nodes = tuple(
            replace(x, op=wrong(x.op)) if x.origin.name == origin and computes(x) else x for x in body.nodes
        )
        return replace(node, op=replace(node.op, body=replace(body, nodes=nodes)))

    def spoil(graph):
        return replace(graph, nodes=tuple(map(spoiled, graph.nodes)))

    *earlier, (_, passes) = pipeline.PIPELINE
    monkeypatch.setattr(pipeline, "PIPELINE", [*earlier, (Stage.FUSE, [*passes, spoil])])

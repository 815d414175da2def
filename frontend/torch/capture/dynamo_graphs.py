"""What one of Dynamo's graphs does besides computing values, which exporting it would lose."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from resample_ir.frontend.torch.capture.constants import SYMBOLIC
from resample_ir.frontend.torch.externs import is_resampling
from resample_ir.support.errors import ResampleError

# These change what a tensor is, and not what it holds.
_CHANGING_IN_PLACE = {
    "requires_grad_",
    "detach_",
    "register_hook",
    "retain_grad",
    "resize_",
    "resize_as_",
    "set_",
}
_RESHAPING_IN_PLACE = {"squeeze_", "unsqueeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "as_strided_"}


def may_resample(graph: Graph) -> bool:
    """To judge by the names of its calls. A convolution is a blur if its filter is made of constants."""
    given: set[Node] = set()
    for node in graph.nodes:
        if node.op == "placeholder" or not given.isdisjoint(node.all_input_nodes):
            given.add(node)
        name = _name(node)
        is_blur = name.startswith("conv") and not given.issuperset(node.all_input_nodes[1:2])
        if is_blur or is_resampling(name) or "resample_ir" in str(node.target) or node.op == "call_module":
            return True
    return False


def refuse_lasting_effects(graph: Graph) -> None:
    grad, depth = torch.is_grad_enabled(), 0
    for node in graph.nodes:
        name = _name(node)
        if name in _CHANGING_IN_PLACE or (name in _RESHAPING_IN_PLACE and _root(node).op == "placeholder"):
            raise ResampleError(f"it calls {name}, whose effect outlasts the graph")
        if name == "_assert_async":
            raise ResampleError("it asserts something of a tensor's values")
        grad = node.args[0] if name == "_set_grad_enabled" else grad
        depth += name.startswith("_enter_") - name.startswith("_exit_")
        if name.startswith(("set_", "_set_", "manual_seed")) and name != "_set_grad_enabled":
            raise ResampleError(f"it calls {name}, which changes one of PyTorch's settings")
    if depth or grad != torch.is_grad_enabled():
        raise ResampleError("it leaves grad mode or autocast changed")


class Aliases:
    """A kernel's results share memory with nothing. So PyTorch takes the views that must share it.

    y = up(x)                       producing:  y = up(x); return y
    return y, y[:, 2:], x[0]   =>   outputs:    return y, y[:, 2:], x[0]
    """

    def __init__(self, traced: GraphModule) -> None:
        graph, returned = traced.graph, traced.graph.output_node().all_input_nodes
        roots = {node: _root(node) for node in returned}
        counts = list(roots.values())
        viewing = [x for x, root in roots.items() if root.op == "placeholder" or counts.count(root) > 1]
        self._results = [x for x in returned if x not in viewing]
        tail = Graph()
        known: dict[Node, Node] = {x: tail.placeholder(x.name) for x in graph.find_nodes(op="placeholder")}
        replayed: set[Node] = set()

        def need(node: Node, as_view: bool) -> None:
            if node in known or node in replayed:
                return
            if not as_view or _root(node) is node or (base := _base(node)) is None:
                self._results += [] if node in self._results else [node]
            elif _name(node) in _RESHAPING_IN_PLACE or "as_strided" in _name(node):
                raise ResampleError(f"two of its tensors share memory through {_name(node)}")
            else:
                replayed.add(node)
                for operand in [base] if _is_same_tensor(node, base) else node.all_input_nodes:
                    need(operand, as_view=operand is base)

        for node in viewing:
            need(node, as_view=True)
        _refuse_views_across_modes(graph, replayed)
        known |= {x: tail.placeholder(f"result_{k}") for k, x in enumerate(self._results)}
        for node in graph.nodes:
            if node in replayed and (base := _base(node)):
                known[node] = (
                    known[base] if _is_same_tensor(node, base) else tail.node_copy(node, known.__getitem__)
                )
        tail.node_copy(graph.output_node(), known.__getitem__)
        self._tail = GraphModule(torch.nn.Module(), tail).forward
        self._examples = [_example(x) for x in self._results]
        if not all(isinstance(x, (torch.Tensor, int, float, *SYMBOLIC)) for x in self._examples):
            raise ResampleError("it returns something that is neither a tensor nor a number")
        self._is_viewed = [any(_base(x) is result for x in replayed) for result in self._results]
        self.producing = copy.deepcopy(graph)
        twins = dict(zip(graph.nodes, self.producing.nodes, strict=True))
        self.producing.output_node().args = (tuple(twins[x] for x in self._results),)

    def outputs(self, arguments: Sequence[Any], results: Sequence[Any]) -> Any:
        """Those of the whole graph, from the `results` of `producing`."""
        values = (
            x.item() if not isinstance(like, torch.Tensor) else _laid_out_as(x, like) if is_viewed else x
            for x, like, is_viewed in zip(results, self._examples, self._is_viewed, strict=True)
        )
        return self._tail(*arguments, *values)


def _laid_out_as(result: torch.Tensor, example: torch.Tensor) -> torch.Tensor:
    """Whether `reshape` gives a view depends on it."""
    strides = [x if isinstance(x, int) else x.node.hint for x in example.stride()]
    order = sorted(range(result.ndim), key=lambda axis: -strides[axis])
    if result.permute(order).is_contiguous():
        return result
    return torch.empty_permuted(result.shape, order, dtype=result.dtype, device=result.device).copy_(result)


def _refuse_views_across_modes(graph: Graph, views: set[Node]) -> None:
    """They are taken again after the graph, where a `no_grad` block around them has ended."""
    grad = torch.is_grad_enabled()
    for node in graph.nodes:
        grad = bool(node.args[0]) if _name(node) == "_set_grad_enabled" else grad
        if node in views and grad != torch.is_grad_enabled():
            raise ResampleError(
                "two of its tensors share memory through a view that is taken in another grad mode"
            )


def _name(node: Node) -> str:
    is_call = node.op in ("call_function", "call_method")
    return str(getattr(node.target, "__name__", node.target)) if is_call else ""


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _storages(node: Node) -> list[torch.UntypedStorage]:
    value = _example(node)
    tensors = value if isinstance(value, list | tuple) else [value]
    return [x.untyped_storage() for x in tensors if isinstance(x, torch.Tensor) and x.layout is torch.strided]


def _base(node: Node) -> Node | None:
    """The operand whose memory its result lies in, if any."""
    own = _storages(node)
    return next((x for x in node.all_input_nodes if any(storage in own for storage in _storages(x))), None)


def _is_same_tensor(node: Node, base: Node) -> bool:
    """As after a write in place, which must not happen again."""
    return _example(node) is _example(base)


def _root(node: Node) -> Node:
    """The first node with its memory. Of several results that one call makes, each is a root."""
    while (base := _base(node)) and not (isinstance(_example(base), list | tuple) and _base(base) is None):
        node = base
    return node

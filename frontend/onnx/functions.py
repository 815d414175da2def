"""Replacing the calls of a model's own functions by their bodies.

`onnx.inliner` would drop the defaults of attributes, and has no limit on what a few calls can grow to.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from itertools import count
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from resample_ir.frontend.onnx.operators import read_opsets
from resample_ir.frontend.onnx.subgraphs import bodies, nested_graphs, nested_nodes, rename
from resample_ir.ir.text.names import quote
from resample_ir.ir.verifier import check_node_count
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located

_Key: TypeAlias = tuple[str, str, str]

_MOST_DEPTH = 64  # of calls and bodies within each other
_FREE_BYTES = 256 << 20  # each call gets a copy of its function's tensors


def without_functions(model: ModelProto, opsets: dict[str, int]) -> GraphProto:
    """The model's graph. `opsets` gains the domains that only its functions import.

    As in onnxruntime, a function's nodes are read in the model's opset, whichever the function imports.
    """
    if not model.functions:
        return model.graph
    for function in model.functions:
        opsets |= read_opsets(function.opset_import) | opsets
    graph, inliner = deepcopy(model.graph), _Inliner(model.functions)
    check_node_count(inliner.size(graph.node, ()))
    inliner.expand(graph, 0)
    return graph


class _Inliner:
    def __init__(self, functions: Iterable[FunctionProto]) -> None:
        self._functions = {(x.domain, x.name, x.overload): x for x in functions}
        self._calls, self._sizes = count(), dict[_Key, int]()
        self._allowance = limits.Allowance(sum(x.ByteSize() for x in self._functions.values()), _FREE_BYTES)

    def size(self, nodes: Iterable[NodeProto], callers: tuple[_Key, ...]) -> int:
        """How many nodes these become. It is quick to count what would take hours to make."""
        _check_depth(len(callers))
        keys = list(map(_key, nested_nodes(nodes)))
        for key in (key for key in keys if key in self._functions and key not in self._sizes):
            function = self._functions[key]
            if key in callers:
                raise ResampleError(f"function {quote(function.name)}: it calls itself")
            self._sizes[key] = 1 + self.size(function.node, (*callers, key))
        return sum(self._sizes.get(key, 1) for key in keys)

    def expand(self, graph: GraphProto, depth: int) -> None:
        _check_depth(depth)
        nodes = [new for node in graph.node for new in self._expanded(node, depth)]
        del graph.node[:]
        graph.node.extend(nodes)

    def _expanded(self, node: NodeProto, depth: int) -> Iterable[NodeProto]:
        if (function := self._functions.get(_key(node))) is None:
            for body in bodies(node):
                self.expand(body, depth + 1)
            return [node]
        with located(f"function {quote(function.name)}"):
            self._allowance.spend(function.ByteSize() + node.ByteSize())
            body = _instance(function, node, f"{node.name or function.name}#{next(self._calls)}")
        self.expand(body, depth + 1)
        return list(body.node)


def _key(call: NodeProto) -> _Key:
    return call.domain, call.op_type, call.overload


def _check_depth(depth: int) -> None:
    if depth > _MOST_DEPTH:
        raise ResampleError(f"functions and bodies are nested more than {_MOST_DEPTH} deep")


def _instance(function: FunctionProto, call: NodeProto, prefix: str) -> GraphProto:
    """The function's nodes, on the values and with the attributes of `call`."""
    if len(call.input) > len(function.input) or len(call.output) > len(function.output):
        raise ResampleError(
            f"it has {len(function.input)} inputs and {len(function.output)} outputs, "
            f"but is called with {len(call.input)} and {len(call.output)}"
        )
    attributes = {x.name: x for x in (*function.attribute_proto, *call.attribute)}
    names = dict.fromkeys(function.input, "") | dict(zip(function.input, call.input, strict=False))
    results = [
        (formal, actual) for formal, actual in zip(function.output, call.output, strict=False) if actual
    ]
    for formal, actual in results:
        names.setdefault(formal, actual)
    body = GraphProto(node=function.node)
    rename(body, lambda name: names.get(name, f"{prefix}/{name}"))
    for node in [node for graph in nested_graphs(body) for node in graph.node]:
        node.name = node.name and f"{prefix}/{node.name}"
        _bind_attributes(node, attributes)
    # A function may return one of its inputs, or one value twice.
    aliases = [(names[formal], actual) for formal, actual in results if names[formal] != actual]
    body.node.extend(helper.make_node("Identity", [source], [alias]) for source, alias in aliases)
    return body


def _bind_attributes(node: NodeProto, given: Mapping[str, AttributeProto]) -> None:
    """An attribute that refers to one which is not given is left out."""
    for attribute in [x for x in node.attribute if x.ref_attr_name]:
        if (actual := given.get(attribute.ref_attr_name)) is None:
            node.attribute.remove(attribute)
        else:
            name = attribute.name
            attribute.CopyFrom(actual)
            attribute.name = name

"""The bodies of If, Loop and Scan, which read values of the graph around them by name."""

from collections.abc import Callable, Iterable, Iterator

from google.protobuf.message import Message
from onnx import GraphProto, NodeProto, TensorProto


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g, *attribute.graphs] if attribute.HasField("g") else attribute.graphs


def nested_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """`graph`, and the bodies in it at any depth."""
    yield graph
    yield from (inner for node in graph.node for body in bodies(node) for inner in nested_graphs(body))


def nested_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """`nodes`, and those in their bodies at any depth."""
    for node in nodes:
        yield node
        yield from (inner for body in bodies(node) for inner in nested_nodes(body.node))


def captured(node: NodeProto) -> list[str]:
    """The names that the bodies of `node` read from outside, in the order of first use."""
    names: dict[str, None] = {}
    for body in bodies(node):
        defined = {"", *(x.name for x in (*body.input, *body.initializer))}
        defined.update(x.values.name for x in body.sparse_initializer)
        defined.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in (*inner.input, *captured(inner))]
        names.update((name, None) for name in (*used, *(x.name for x in body.output)) if name not in defined)
    return list(names)


def rename(body: GraphProto, new: Callable[[str], str]) -> None:
    """Change the name of every value in `body`."""
    for graph in nested_graphs(body):
        sparse = (x.values for x in graph.sparse_initializer)
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse):
            value.name = new(value.name)
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [name and new(name) for name in names]


def stored_tensors(message: Message) -> Iterator[TensorProto]:
    """Every tensor in a model or in a part of one, wherever it is."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for part in [value] if isinstance(value, Message) else value:
                yield from stored_tensors(part)

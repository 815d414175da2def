"""The bodies of If, Loop and Scan, which read values of the graph around them by name."""

from collections.abc import Callable, Iterator

from onnx import AttributeProto, GraphProto, NodeProto, TensorProto


def bodies(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def nested_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """`graph`, and the bodies in it at any depth."""
    yield graph
    yield from (inner for node in graph.node for body in bodies(node) for inner in nested_graphs(body))


def captured(node: NodeProto) -> list[str]:
    """The names that the bodies of `node` read from outside, in the order of first use."""
    names: dict[str, None] = {}
    for body in bodies(node):
        defined = {"", *(x.name for x in (*body.input, *body.initializer))}
        defined.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in (*inner.input, *captured(inner))]
        names.update((name, None) for name in (*used, *(x.name for x in body.output)) if name not in defined)
    return list(names)


def rename(body: GraphProto, new: Callable[[str], str]) -> None:
    """Change the name of every value in `body`."""
    for graph in nested_graphs(body):
        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            value.name = new(value.name)
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [name and new(name) for name in names]


def is_self_contained(graph: GraphProto) -> bool:
    """Whether every tensor in `graph` is dense, and none lies in a file."""
    attributes: list[AttributeProto] = [attribute for node in graph.node for attribute in node.attribute]
    tensors = (*graph.initializer, *(tensor for x in attributes for tensor in (x.t, *x.tensors)))
    sparse = graph.sparse_initializer or any(
        x.HasField("sparse_tensor") or x.sparse_tensors for x in attributes
    )
    return not sparse and all(tensor.data_location != TensorProto.EXTERNAL for tensor in tensors)

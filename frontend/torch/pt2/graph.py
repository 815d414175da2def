"""The graph in a saved program's JSON, as a list of calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from resample_ir.frontend.torch.description import (
    GETITEM,
    Call,
    Example,
    Opaque,
    Option,
    Ref,
    Size,
    refusing_malformed,
)
from resample_ir.frontend.torch.source_lines import line_in
from resample_ir.ir.text.names import quote
from resample_ir.ir.verifier import check_node_count
from resample_ir.support.errors import ResampleError, located

T = TypeVar("T")

# The numbers that the schema gives to torch's options.
_OPTIONS: dict[str, dict[int, str]] = {
    "dtype": {
        **dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"], 1)),
        **dict(enumerate(["complex32", "complex64", "complex128", "bool", "bfloat16"], 9)),
        **dict(enumerate(["uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"], 28)),
        **dict(enumerate(["float8_e5m2fnuz", "float8_e8m0fnu", "uint32", "uint64"], 32)),
    },
    "layout": {
        **dict(enumerate(["sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"], 1)),
        **dict(enumerate(["_mkldnn", "strided"], 6)),
    },
    "memory_format": dict(
        enumerate(["contiguous_format", "channels_last", "channels_last_3d", "preserve_format"], 1)
    ),
}
_POSITIONAL, _KEYWORD = 1, 2
# What each kind of list holds.
_LISTS = {
    **{f"as_{x}s": f"as_{x}" for x in ("tensor", "optional_tensor", "string", "int", "float", "bool")},
    **{f"as_sym_{x}s": f"as_sym_{x}" for x in ("int", "float", "bool")},
    **{"as_nested_tensors": "as_tensors", "as_int_lists": "as_ints", "as_float_lists": "as_floats"},
}
_NODE_FIELDS = {"target", "inputs", "outputs", "metadata", "is_hop_single_tensor_return", "name"}


def typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def variant(union: Any) -> tuple[str, Any]:
    """The schema writes one of several alternatives as an object with a single key."""
    ((kind, value),) = union.items()
    return kind, value


def refuse_unknown_fields(record: Mapping[str, Any], known: set[str]) -> None:
    """A later minor version of the schema may add a field, and it may matter."""
    for key, value in record.items():
        if value and key not in known:
            raise ResampleError(f"its field {quote(key)} is from a later schema; save it with PyTorch 2.13")


def _option(kind: str, number: Any) -> Option:
    if number not in _OPTIONS[kind]:
        raise ResampleError(f"there is no {kind} number {typed(number, int)}")
    return Option(kind, _OPTIONS[kind][number])


def _number(record: Any) -> Any:
    """A `Size`, or a number that turned out fixed."""
    kind, value = variant(record)
    if kind != "as_expr":
        return value
    hint = (value.get("hint") or {}).get("as_int")
    return Size(typed(value["expr_str"], str), None if hint is None else typed(hint, int))


def length(record: Any) -> int | Size:
    number = _number(record)
    if not (isinstance(number, Size) or 0 <= typed(number, int) < 2**63):
        raise ValueError("a length, stride or offset is out of range")
    found: int | Size = number
    return found


def tensor_example(record: Any) -> Example:
    shape, strides = (tuple(map(length, record[key])) for key in ("sizes", "strides"))
    if len(shape) != len(strides):
        raise ValueError("a tensor needs one stride for each axis")
    dtype, layout = (_option(kind, record[kind]).name for kind in ("dtype", "layout"))
    return Example(dtype, shape, strides, layout, on_gpu=record["device"]["type"] == "cuda")


class Calls:
    """Collects the calls of a graph, and of the `no_grad` blocks in it, under names of their own."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.without_grad: list[Call] = []
        self._repeats: dict[str, int] = {}

    def fresh(self, name: str) -> str:
        """A block numbers its nodes apart from the graph around it."""
        wanted = name
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._repeats[name] = 0
        return name

    def read(self, graph: Any, inputs: Sequence[Any]) -> list[Any]:
        """Add the calls of `graph`, and give its outputs."""
        check_node_count(len(self.calls) + len(graph["nodes"]))
        scope = Scope(graph)
        scope.bind(graph["inputs"], inputs)
        for position, node in enumerate(graph["nodes"]):
            name = typed(node.get("name") or _first_result(node) or f"node_{position}", str)
            with located(f"node {quote(name)}"), refusing_malformed("it"):
                self._node(scope, node, name)
        return [scope.argument(output) for output in graph["outputs"]]

    def _node(self, scope: "Scope", node: Any, name: str) -> None:
        refuse_unknown_fields(node, _NODE_FIELDS)
        target = node["target"].removeprefix("torch.ops.")
        if not re.fullmatch(r"[\w.]+", target):
            raise ResampleError(f"the operator {quote(target)} is not supported")
        if (block := _block(target, [entry["arg"] for entry in node["inputs"]])) is not None:
            body, *operands = block
            inputs = [scope.argument(operand) for operand in operands]
            first, given = len(self.calls), self.read(body["as_graph"]["graph"], inputs)
            without_grad = node["inputs"][0]["arg"] == {"as_bool": False}
            scope.bind(node["outputs"], self._detached(given, self.calls[first:]) if without_grad else given)
            return
        groups: dict[int, list[tuple[str, Any]]] = {_POSITIONAL: [], _KEYWORD: []}
        for entry in node["inputs"]:
            groups[entry["kind"]].append((typed(entry["name"], str), scope.argument(entry["arg"])))
        keys, positional = ([pair[side] for pair in groups[_POSITIONAL]] for side in (0, 1))
        outputs = [_results(output) for output in node["outputs"]]
        results = outputs[0] if len(outputs) == 1 else outputs or None
        named, line = dict(groups[_KEYWORD]), line_in(node.get("metadata", {}).get("stack_trace", ""))
        call = Call(self.fresh(name), target, positional, named, scope.example(results), keys, line=line)
        self._add(scope, call, results)

    def _detached(self, results: Sequence[Any], block: Sequence[Call]) -> list[Any]:
        marks = {}
        self.without_grad += block
        for call in block:
            if isinstance(call.example, Example) and Ref(call.name) in results:
                name = marks[call.name] = self.fresh("detach")
                self.calls.append(
                    Call(name, "aten.detach.default", [Ref(call.name)], {}, call.example, ["self"])
                )
        return [Ref(marks.get(x.name, x.name)) if isinstance(x, Ref) else x for x in results]

    def _add(self, scope: "Scope", call: Call, results: Any) -> None:
        """The file names each of several results, where a live graph has a `getitem` for it."""
        self.calls.append(call)
        if isinstance(results, str):
            scope.values[results] = Ref(call.name)
        for index, part in enumerate(results if isinstance(results, list) else []):
            if part is not None:
                name = self.fresh(part if isinstance(part, str) else "getitem")
                item = Call(name, GETITEM, [Ref(call.name), index], {}, call.example[index])
                self._add(scope, replace(item, line=call.line), part)


def _block(target: str, arguments: list[Any]) -> list[Any] | None:
    """The body and operands of a `with` block that changes no value."""
    match target, arguments:
        case "higher_order.wrap_with_set_grad_enabled", [_, *block]:
            return block
        case "higher_order.wrap_with_autocast", [_, _, {"as_bool": False}, _, *block]:
            return block
    return None


def _results(argument: Any) -> Any:
    """The name that `argument` defines, a list of them, or None for a constant."""
    match variant(argument):
        case ("as_tensor" | "as_custom_obj", {"name": name}) | (_, {"as_name": name}):
            return typed(name, str)
        case kind, items if kind in _LISTS:
            return [_results({_LISTS[kind]: item}) for item in items]
    return None


def _first_result(node: Any) -> str | None:
    """Early versions of the schema name only results."""

    def names(results: Any) -> Iterator[str]:
        for result in results:
            yield from names(result) if isinstance(result, list) else [result]

    return next(names(map(_results, node["outputs"])), None)


class Scope:
    """The names of one graph."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph
        self.values: dict[str, Any] = {}

    def bind(self, definitions: Sequence[Any], values: Sequence[Any]) -> None:
        for definition, value in zip(definitions, values, strict=True):
            if (name := _results(definition)) is not None:
                self.values[name] = value

    def example(self, results: Any) -> Any:
        if not isinstance(results, str):
            return None if results is None else [self.example(result) for result in results]
        if results in self.graph["tensor_values"]:
            return tensor_example(self.graph["tensor_values"][results])
        if results in self.graph["sym_int_values"]:
            return _number(self.graph["sym_int_values"][results])
        return Size(results, kind=bool if results in self.graph["sym_bool_values"] else float)

    def argument(self, argument: Any) -> Any:
        match variant(argument):
            case "as_none", _:
                return None
            case ("as_tensor" | "as_custom_obj", {"name": name}) | ("as_name", name):
                if name not in self.values:
                    raise ResampleError(f"{quote(name)} is used before it is defined")
                return self.values[name]
            case "as_optional_tensor" | "as_sym_int" | "as_sym_float" | "as_sym_bool", inner:
                return self.argument(inner)
            case "as_int", int(number) if -(2**63) <= number < 2**64:
                return number
            case "as_float", (int() | float() | "Infinity" | "-Infinity" | "NaN") as number:
                return float(number)
            case ("as_bool", bool(value)) | ("as_string", str(value)):
                return value
            case "as_complex", {"real": real, "imag": imaginary}:
                return complex(float(real), float(imaginary))
            case "as_scalar_type", number:
                return _option("dtype", number)
            case "as_layout" | "as_memory_format" as kind, number:
                return _option(kind.removeprefix("as_"), number)
            case "as_device", {"type": str(device)} as record if device.isalnum():
                index = record.get("index")
                return Option("device", device if index is None else f"{device}:{typed(index, int)}")
            case kind, list(items) if kind in _LISTS:
                return [self.argument({_LISTS[kind]: item}) for item in items]
            case "as_graph", _:
                return Opaque("a subgraph")
            case "as_operator" | "as_string_to_argument", _:
                return Opaque("an operator or a dict")
        raise ValueError(f"cannot read an argument {variant(argument)[0]}")

"""Describing the program in a `.pt2` file, without torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from resample_ir.frontend.torch import interface
from resample_ir.frontend.torch.description import (
    WRITE_MEETS_NO_GRAD,
    Program,
    Range,
    Ref,
    Role,
    Source,
    refusing_malformed,
    supported_dtype,
)
from resample_ir.frontend.torch.pt2.archive import SAVE_AGAIN, Archive
from resample_ir.frontend.torch.pt2.graph import (
    Calls,
    Scope,
    length,
    refuse_unknown_fields,
    tensor_example,
    typed,
    variant,
)
from resample_ir.frontend.torch.pt2.writes import writes_outside
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

_SCHEMA = 8  # its minor versions only add to it
_FIELDS = {
    *("graph_module", "opset_version", "range_constraints", "schema_version"),
    *("verifiers", "torch_version", "guards_code"),
}
# Each kind of placeholder, and the field that has the model's name for it.
_ROLES = {
    "user_input": (Role.INPUT, None),
    "constant_input": (Role.INPUT, None),
    "parameter": (Role.PARAMETER, "parameter_name"),
    "buffer": (Role.BUFFER, "buffer_name"),
    "tensor_constant": (Role.CONSTANT, "tensor_constant_name"),
    "custom_obj": (Role.OBJECT, "custom_obj_name"),
    "token": (Role.OBJECT, None),
}


def describe(archive: Archive, name: str) -> Program:
    """The program as it was saved, in-place operators included."""
    part = f"models/{archive.model}.json"
    with refusing_malformed(quote(part)):
        document = archive.document(part)
        major, minor = (typed(document["schema_version"][key], int) for key in ("major", "minor"))
        if major != _SCHEMA:
            raise ResampleError(
                f"its schema version is {major}.{minor}, and only {_SCHEMA}.x is known; "
                "save it with PyTorch 2.13"
            )
        refuse_unknown_fields(document, _FIELDS)
        module, calls = document["graph_module"], Calls()
        sources = _sources(archive, module, calls)
        results = calls.read(module["graph"], [Ref(source.name) for source in sources])
        outputs, written = _outputs(module["signature"]["output_specs"], results, sources)
        places = _places(module, "out_spec")
        if len(places) != len(outputs):
            raise ValueError("the outputs do not fit their structure")
        return Program(
            name,
            sources,
            calls.calls,
            outputs,
            interface.output_names(places),
            written,
            [_range(size, bounds) for size, bounds in document["range_constraints"].items()],
            [typed(guard, str) for guard in typed(document.get("guards_code", []), list)],
            gradient_refusal=WRITE_MEETS_NO_GRAD if writes_outside(calls.without_grad) else "",
            is_from_file=True,
        )


def _range(size: str, bounds: Any) -> Range:
    low, high = (None if bounds[key] is None else typed(bounds[key], int) for key in ("min_val", "max_val"))
    return Range(size, low, high)


def _placeholder(spec: Any) -> str:
    match spec:
        case {"name": name} | {"arg": {"name": name} | {"as_tensor": {"name": name}}}:
            return typed(name, str)
    return typed(spec["arg"]["as_sym_int"]["as_name"], str)


def _sources(archive: Archive, module: Any, calls: Calls) -> list[Source]:
    entries, scope, weights = [], Scope(module["graph"]), _Weights(archive)
    for kind, spec in map(variant, module["signature"]["input_specs"]):
        (role, field), name = _ROLES[kind], _placeholder(spec)
        example = scope.argument(spec["value"]) if kind == "constant_input" else scope.example(name)
        entries.append((calls.fresh(name), role, typed(spec[field], str) if field else name, example, spec))
    names = interface.input_names(
        [name for name, role, *_ in entries if role is Role.INPUT],
        _places(module, "in_spec"),
        module["module_call_graph"][0]["signature"].get("forward_arg_names"),
        [key for _, role, key, *_ in entries if role in (Role.PARAMETER, Role.BUFFER)],
    )
    sources = []
    for name, role, key, example, spec in entries:
        # A buffer that is not persistent is kept among the constants.
        folder = "weights" if role is Role.PARAMETER or spec.get("persistent") else "constants"
        is_stored = role is not Role.INPUT and (role is not Role.OBJECT or "custom_obj_name" in spec)
        read = cache(partial(weights.read, folder, key)) if is_stored else None
        sources.append(Source(name, role, names.get(name, key), example, read))
    return sources


def _outputs(specs: Any, results: Sequence[Any], sources: Sequence[Source]) -> tuple[list[Any], list[Source]]:
    """The user's outputs, and the sources whose new values are among the others."""
    by_name, by_key = {x.name: x for x in sources}, {x.key: x for x in sources}
    outputs, written = [], []
    for spec, result in zip(specs, results, strict=True):
        match variant(spec):
            case "user_output", _:
                outputs.append(result)
            case "user_input_mutation", {"user_input_name": name}:
                written.append(by_name[name])
            case "buffer_mutation" | "parameter_mutation", {"buffer_name": key} | {"parameter_name": key}:
                written.append(by_key[key])
            case kind, _:
                raise ResampleError(f"an output of kind {quote(kind)} is not supported; export forward alone")
    return outputs, written


def _places(module: Any, which: str) -> list[interface.Place]:
    """Of the leaves of the structure that the model takes or returns."""
    version, tree = json.loads(module["module_call_graph"][0]["signature"][which])
    if version != 1:
        raise ValueError(f"{which} is of an unknown version")

    def places(tree: Any, place: interface.Place) -> Iterator[interface.Place]:
        if tree["type"] is None:
            yield place
            return
        children, keys = tree["children_spec"], _keys(tree, module.get("treespec_namedtuple_fields", {}))
        for position, child in enumerate(children):
            step = str(keys[position]) if len(keys) == len(children) else position
            yield from places(child, (*place, step))

    return list(places(tree, ()))


def _keys(tree: Any, named_tuples: Mapping[str, Any]) -> list[Any]:
    """Those of a dict, a named tuple or a dataclass. A class is known by its form, and never imported."""
    context = tree["context"]
    if tree["type"] == "collections.namedtuple":
        return typed(named_tuples[context]["field_names"], list)
    try:
        context = json.loads(context) if isinstance(context, str) else context
    except ValueError:
        return []  # a class may write its context as it likes
    match context:
        case {"dict_context": list(keys)} | [list(keys), list()] | list(keys):
            return keys
    return []


class _Weights:
    """Tensors are read only when the graph uses them, so an unused one may be pickled."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.configs: dict[str, Any] = {}

    def read(self, folder: str, key: str) -> Array:
        archive = self.archive
        if (whole := f"data/{folder}/{archive.model}.pt") in archive:
            raise ResampleError(f"it is in the pickle {quote(whole)}, which could run code; {SAVE_AGAIN}")
        if folder not in self.configs:
            self.configs[folder] = archive.document(f"data/{folder}/{archive.model}_{folder}_config.json")
        if (entry := self.configs[folder]["config"].get(key)) is None:
            raise ResampleError(f"it is not among the archive's {folder}; {SAVE_AGAIN}")
        part = f"data/{folder}/{typed(entry['path_name'], str)}"
        if typed(entry["use_pickle"], bool):
            raise ResampleError(
                f"it is in the pickle {quote(part)}, which could run code; "
                "replace it with a plain tensor, and export the model again"
            )
        stored = tensor_example(entry["tensor_meta"])
        if stored.layout != "strided":
            raise ResampleError(f"layout torch.{stored.layout} is not supported; use a dense tensor")
        shape, strides = (tuple(typed(x, int) for x in sizes) for sizes in (stored.shape, stored.strides))
        offset = typed(length(entry["tensor_meta"]["storage_offset"]), int)
        return archive.tensor(part, supported_dtype(stored.dtype), shape, strides, offset)

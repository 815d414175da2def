"""The `.rirm` format of a saved module: a zip of its options, its graph as text, and its weights as bytes.

It holds neither pickle nor machine code. docs/reference/limits.md describes it.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from resample_ir.frontend.saved_archive import Archive, zipped
from resample_ir.ir.graph import Builder, Graph, Node, Op, Stage, Value, rewrite
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.ops.sources import Constant, Param
from resample_ir.ir.text.names import quote
from resample_ir.ir.text.parser import parse
from resample_ir.ir.types import Tensor, TensorType
from resample_ir.ir.verifier import verify
from resample_ir.support.errors import ResampleError, located, within_memory

VERSION = 1
_FORMAT, _MANIFEST, _GRAPH = "rirm", "manifest.json", "graph.rir"
_MOST_INLINE_BYTES = 128
# What each option may be. `type` is exact, since a bool is an int to `isinstance`.
_OPTIONS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "target": ('"cpu" or "cuda"', lambda x: x in ("cpu", "cuda")),
    "arch": ("a string or null", lambda x: x is None or type(x) is str),
    "threads": ("a whole number from 1 up, or null", lambda x: x is None or (type(x) is int and x >= 1)),
    "strict": ("true or false", lambda x: type(x) is bool),
}


@dataclass(frozen=True)
class Saved:
    """The arguments of `compile`."""

    graph: Graph
    target: str
    arch: str | None
    threads: int | None
    strict: bool


def write_saved(saved: Saved) -> bytes:
    """The same bytes for the same graph, weights and options. Live params are read now."""
    _check_stage(saved.graph, "save a module that was compiled from the model or from its import text")
    for node in saved.graph.walk():
        if isinstance(node.op, Extern) and node.op.live:
            raise ResampleError(f"{node.place}: {node.op} is not known to be pure, so a file may not name it")
    manifest = {"format": _FORMAT, "version": VERSION} | {key: getattr(saved, key) for key in _OPTIONS}
    graph, weights = _without_weights(saved.graph)
    texts = {_MANIFEST: json.dumps(manifest, indent=2) + "\n", _GRAPH: str(graph)}
    return zipped({name: text.encode() for name, text in texts.items()} | weights)


@within_memory("to read it")
def read_saved(data: bytes) -> Saved:
    """Errors name the part and the cause. The caller adds the file."""
    archive = Archive(data)
    with located(_MANIFEST):
        options = _options(archive.text(_MANIFEST))
    with located(_GRAPH):
        graph = parse(archive.text(_GRAPH))
        _check_stage(graph, "later stages are dumps for the release that wrote them")
    graph = _with_weights(graph, archive)
    with located(_GRAPH):
        verify(graph)
    if unread := archive.unread():
        raise ResampleError(f"part {quote(unread[0])}: nothing in {_GRAPH} refers to it; remove it")
    return Saved(graph, **options)


def _check_stage(graph: Graph, advice: str) -> None:
    if graph.stage is not Stage.IMPORT:
        raise ResampleError(f"the graph is at stage {graph.stage}, and only stage import is stored; {advice}")


def _options(text: str) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ResampleError(f"it is not JSON: {error}") from None
    if not isinstance(manifest, dict) or manifest.pop("format", None) != _FORMAT:
        raise ResampleError(f'it does not say "format": "{_FORMAT}", so this is not a saved module')
    version = manifest.pop("version", None)
    if type(version) is not int or version < 1:
        raise ResampleError('"version" must be a whole number from 1 up')
    if version > VERSION:
        raise ResampleError(f"this release reads version {VERSION}, not {version}; upgrade resample-ir")
    for key in manifest:
        if key not in _OPTIONS:
            raise ResampleError(f"unknown option {quote(key)}; it takes {', '.join(_OPTIONS)}")
    for key, (expected, is_valid) in _OPTIONS.items():
        if key not in manifest or not is_valid(manifest[key]):
            raise ResampleError(f'"{key}" must be {expected}')
    return manifest


def _without_weights(graph: Graph) -> tuple[Graph, dict[str, bytes]]:
    """Each large constant or param becomes an extern that names its part. Equal ones share a part."""
    parts: dict[bytes, str] = {}

    def stored(node: Node) -> Op:
        with located(node.place):
            op = node.op.snapshot() if isinstance(node.op, Param) else node.op
        if not isinstance(op, Constant | Param) or len(op.value.data) <= _MOST_INLINE_BYTES:
            return op
        part = Argument("part", parts.setdefault(op.value.data, f"weights/{len(parts)}"))
        key = [Argument("key", op.key)] if isinstance(op, Param) else []
        return Extern(_FORMAT, op.name, (op.value.type,), (part, *key))

    graph = replace(graph, nodes=tuple(replace(node, op=stored(node)) for node in graph.nodes))
    return graph, {name: data for data, name in parts.items()}


def _with_weights(graph: Graph, archive: Archive) -> Graph:
    def restore(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        if not (isinstance(node.op, Extern) and node.op.dialect == _FORMAT):
            return None
        match node.op.operator, operands, node.op.types, node.op.arguments:
            case "constant", [], [type], [Argument("part", str(part))]:
                return [builder.add(Constant(_tensor(archive, part, type)))]
            case "param", [], [type], [Argument("part", str(part)), Argument("key", str(key))]:
                return [builder.add(Param(key, _tensor(archive, part, type)))]
        raise ResampleError(f"{_GRAPH}: {node.place}: {node.op} is not a constant or a param with a part")

    return rewrite(graph, restore)


def _tensor(archive: Archive, part: str, type: TensorType) -> Tensor:
    with located(f"part {quote(part)}"):
        if not type.is_fixed or not type.nbytes:
            raise ResampleError(f"a weight needs a fixed shape with elements, not {type}")
        data = archive.read(part)
        if len(data) != type.nbytes:
            raise ResampleError(f"it has {len(data):,} bytes, but {type} needs {type.nbytes:,}")
        return Tensor.read(type, data)

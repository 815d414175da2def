"""The framework that a model file comes from, as something to time and check the model against."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from resample_ir.api import graphs as api
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError
from resample_ir.tools.verify.slack import Rival

PeerCall: TypeAlias = Callable[[], Sequence[Any]]  # runs the model once, into new outputs
NodeResults: TypeAlias = Mapping[str, Sequence[Array]]  # by the node's name in the model

NO_PEER = "this file has no source framework; to compare, give --against with the .onnx or .pt2 file"


class Verdict(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    INCONCLUSIVE = "inconclusive"
    FAILS = "fails"
    MISSING = "missing"
    NONE = "none"


@dataclass(frozen=True)
class Peer:
    name: str  # also the module to import, and the extra that installs it
    prepare: Callable[[Path, Mapping[str, Array], int], PeerCall]  # from a model, its inputs and threads
    node_results: Callable[[Path, Mapping[str, Array]], NodeResults]
    rival: Rival


def failure(peer: Peer, error: Exception) -> tuple[Verdict, str]:
    """What to say of a peer that raised `error`."""
    if isinstance(error, ModuleNotFoundError) and error.name == peer.name:
        return Verdict.MISSING, f"to compare, run: pip install {peer.name}"
    return Verdict.FAILS, " ".join(str(error).split()) or type(error).__name__


def _renamed(inputs: Mapping[str, Array], names: Sequence[str], path: Path) -> Mapping[str, Array]:
    """For a model that takes `names`: matched by name, or else in order."""
    if len(names) != len(inputs):
        raise ResampleError(f"the number of inputs is {len(names)} in {path}, not {len(inputs)}")
    return inputs if set(names) == set(inputs) else dict(zip(names, inputs.values(), strict=True))


def _prepare_torch(path: Path, inputs: Mapping[str, Array], threads: int) -> PeerCall:
    """Its threads are set for the whole process, by `torch_threads`."""
    replayed = _replay(path, inputs, keep_nodes=False)
    return lambda: replayed().outputs


def _torch_nodes(path: Path, inputs: Mapping[str, Array]) -> NodeResults:
    return {name: [array] for name, array in _replay(path, inputs, keep_nodes=True)().nodes.items()}


def _replay(path: Path, inputs: Mapping[str, Array], keep_nodes: bool) -> Callable[[], Any]:
    """The file's own graph, operator by operator. `torch.export.load` would run its pickles."""
    import torch  # noqa: F401, so that its absence is told from a failure

    from resample_ir.frontend.torch.pt2.replay import replay

    names = [value.name for value in api.load(path).inputs]
    return partial(replay(path, keep_nodes), _renamed(inputs, names, path))


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """PyTorch has one thread count, for its regions of a split model and for itself as a peer."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _prepare_onnxruntime(path: Path, inputs: Mapping[str, Array], threads: int) -> PeerCall:
    model = str(path) if path.suffix.lower() == ".onnx" else _as_proto(path).SerializeToString()
    return _session_call(model, path, inputs, threads)


def _onnxruntime_nodes(path: Path, inputs: Mapping[str, Array]) -> NodeResults:
    model = _as_proto(path)
    graph, declared = model.graph, {output.name for output in model.graph.output}
    for name in (name for node in graph.node for name in node.output if name and name not in declared):
        graph.output.add(name=name)
    answers = _session_call(model.SerializeToString(), path, inputs, 1)()
    arrays = {x.name: y for x, y in zip(graph.output, answers, strict=True) if isinstance(y, np.ndarray)}
    return {
        node.name or next(filter(None, node.output), ""): [arrays[x] for x in node.output if x in arrays]
        for node in graph.node
    }


def _session_call(model: str | bytes, path: Path, inputs: Mapping[str, Array], threads: int) -> PeerCall:
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # it would print each error as well as raise it
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    named = _renamed(inputs, [value.name for value in session.get_inputs()], path)
    # It only takes C order, and the copy is no part of its time.
    feed = {name: np.asarray(array, order="C") for name, array in named.items()}
    return lambda: session.run(None, feed)


def _as_proto(path: Path) -> Any:
    import onnx.parser

    from resample_ir.frontend.json.model import parse_json_model

    if path.suffix.lower() == ".onnx":
        return onnx.load(path, format="protobuf")
    if path.suffix.lower() == ".json":
        model = parse_json_model(_json_document(path))
    else:
        model = onnx.parser.parse_model(path.read_text("utf-8-sig"))
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _json_document(path: Path) -> dict[str, Any]:
    from resample_ir.frontend.json.text import parse_json

    document = parse_json(path.read_text("utf-8-sig", errors="replace"))
    return document if isinstance(document, dict) else {}


_ONNXRUNTIME = Peer("onnxruntime", _prepare_onnxruntime, _onnxruntime_nodes, Rival.ONNXRUNTIME)
_PEERS = {
    ".onnx": _ONNXRUNTIME,
    ".onnxtxt": _ONNXRUNTIME,
    ".json": _ONNXRUNTIME,
    ".pt2": Peer("torch", _prepare_torch, _torch_nodes, Rival.TORCH),
}


def find_peer(path: Path) -> Peer | None:
    """None for IR text, for a saved module and for a hand-written JSON graph, which no framework runs."""
    suffix = path.suffix.lower()
    return None if suffix == ".json" and "graph" not in _json_document(path) else _PEERS.get(suffix)

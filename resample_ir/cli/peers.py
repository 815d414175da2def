"""The framework that a model file comes from, as something to time the model against."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.types import Array

PeerCall: TypeAlias = Callable[[], Sequence[Any]]  # runs the model once, into new outputs


@dataclass(frozen=True)
class Peer:
    name: str  # also the module to import, and the extra that installs it
    prepare: Callable[[Path, Mapping[str, Array], int], PeerCall]  # from a model, its inputs and threads


def _prepare_onnxruntime(path: Path, inputs: Mapping[str, Array], threads: int) -> PeerCall:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 4  # it would print each error as well as raise it
    model = str(path) if path.suffix.lower() == ".onnx" else _as_protobuf(path)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    if len(names) != len(inputs):
        raise ResampleError(f"the number of inputs is {len(names)} in {path}, not {len(inputs)}")
    arrays = [inputs[name] for name in names] if set(names) == set(inputs) else inputs.values()
    # It only takes C order, and the copy is no part of its time.
    feed = {name: np.asarray(array, order="C") for name, array in zip(names, arrays, strict=True)}
    return lambda: session.run(None, feed)


def _as_protobuf(path: Path) -> bytes:
    import onnx.parser

    from resample_ir.frontend.onnx.json_model import parse_json_model

    if path.suffix.lower() == ".json":
        model = parse_json_model(_json_document(path))
    else:
        model = onnx.parser.parse_model(path.read_text("utf-8-sig"))
    onnx.load_external_data_for_model(model, str(path.parent))
    return bytes(model.SerializeToString())


def _json_document(path: Path) -> dict[str, Any]:
    from resample_ir.frontend.onnx.json_text import parse_json

    document = parse_json(path.read_text("utf-8-sig", errors="replace"))
    return document if isinstance(document, dict) else {}


_ONNXRUNTIME = Peer("onnxruntime", _prepare_onnxruntime)
_PEERS = {
    ".onnx": _ONNXRUNTIME,
    ".onnxtxt": _ONNXRUNTIME,
    ".json": _ONNXRUNTIME,
}


def find_peer(path: Path) -> Peer | None:
    """None for IR text and for a hand-written JSON graph, which no framework runs."""
    suffix = path.suffix.lower()
    return None if suffix == ".json" and "graph" not in _json_document(path) else _PEERS.get(suffix)


def check_against(path: Path) -> None:
    if not path.is_file():
        raise ResampleError("there is no such file")
    if find_peer(path) is None:
        raise ResampleError("no framework runs this kind of file; give an ONNX model")

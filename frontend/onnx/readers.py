"""The files that hold an ONNX model: protobuf, ONNX's textual syntax, and JSON."""

from pathlib import Path

import onnx.parser
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto
from onnx.checker import ValidationError
from onnx.external_data_helper import load_external_data_for_tensor

from resample_ir.frontend.json.graph import import_json_graph
from resample_ir.frontend.json.model import parse_json_model
from resample_ir.frontend.json.text import parse_json
from resample_ir.frontend.onnx.importer import import_model
from resample_ir.frontend.onnx.subgraphs import stored_tensors
from resample_ir.ir.graph import Graph
from resample_ir.ir.text.names import quote
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located

_FREE_BYTES = 256 << 20  # tensors may share their external data, and each gets a copy


def read_protobuf(data: bytes, folder: Path) -> Graph:
    try:
        model = ModelProto.FromString(data)
    except DecodeError:
        raise ResampleError(
            "it is not a binary ONNX model: it is cut short, damaged or in another format"
        ) from None
    return _import_stored(model, folder)


def read_textual_syntax(text: str, folder: Path) -> Graph:
    limits.check_nesting(text, strings_span_lines=True)  # the parser recurses, in C++
    try:
        model = onnx.parser.parse_model(text)
    # The parser is C++, and its conversions of numbers throw their own exceptions.
    except (onnx.parser.ParseError, DecodeError, IndexError, RuntimeError, ValueError) as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        lines = "".join(f"\n  {line[:200]}" for line in cause.splitlines())
        raise ResampleError(f"it is not in ONNX's textual syntax{lines}") from None
    return _import_stored(model, folder)


def read_json(text: str, folder: Path) -> Graph:
    document = parse_json(text)
    if not isinstance(document, dict):
        raise ResampleError('expected an object with "nodes", or an ONNX model with "graph"')
    if "graph" in document:
        return _import_stored(parse_json_model(document), folder)
    return import_json_graph(document)


def _import_stored(model: ModelProto, folder: Path) -> Graph:
    problems, files = [], set()
    allowance = limits.Allowance(0, _FREE_BYTES)
    for tensor in stored_tensors(model):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        place = f"tensor {quote(str(tensor.name))}"
        location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
        try:
            # It refuses a location outside `folder`, and a range outside the file.
            load_external_data_for_tensor(tensor, str(folder))
            file = (folder / location).stat()
        except (ValidationError, OSError, RuntimeError, TypeError, ValueError) as error:
            problems.append(f"{place}: cannot read its external data: {error}")
            continue
        tensor.data_location = TensorProto.DEFAULT  # which onnx 1.23 leaves to its caller
        del tensor.external_data[:]
        if file.st_ino not in files:
            files.add(file.st_ino)
            allowance.size += file.st_size
        with located(place):
            allowance.spend(len(tensor.raw_data))
    if problems:
        raise ResampleError("\n".join(problems))
    return import_model(model)

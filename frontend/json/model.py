"""ONNX's own JSON form: a ModelProto under protobuf's JSON mapping."""

import base64
import re
from typing import Any

from google.protobuf import json_format
from onnx import ModelProto

from resample_ir.ir.verifier import check_node_count
from resample_ir.support.errors import ResampleError

_FIELD_PREFIX = re.compile(r"Failed to parse (\w+) field: ")  # protobuf adds one for each level


def parse_json_model(document: dict[str, Any]) -> ModelProto:
    nodes = _objects(document["graph"], "node")
    check_node_count(len(nodes))
    for node in nodes:
        for attribute in _objects(node, "attribute"):
            if isinstance(text := attribute.get("s"), str) and not _encodes_text(text):
                attribute["s"] = base64.b64encode(text.encode(errors="replace")).decode()
    model = ModelProto()
    try:
        json_format.ParseDict(document, model)
    # Protobuf lets the last two through, for an infinite enum and for half of a surrogate pair.
    except (json_format.ParseError, OverflowError, SystemError) as error:
        message = " ".join(str(error.__cause__ if isinstance(error, SystemError) else error).split())
        path, cause = ".".join(_FIELD_PREFIX.findall(message)), _FIELD_PREFIX.sub("", message).rstrip(".")
        raise ResampleError(f"{path or 'top level'}: not ONNX's JSON form of a model: {cause}") from None
    return model


def _objects(parent: Any, key: str) -> list[dict[str, Any]]:
    """The objects listed under `key`. Anything malformed is left for protobuf to report."""
    items = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _encodes_text(text: str) -> bool:
    """Whether a string attribute is base64, as the mapping wants, and not typed as it reads.

    Protobuf would decode "linear" to four bytes of noise. None of ONNX's words decodes to ASCII text.
    """
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), validate=True).decode("ascii").isprintable()
    except ValueError:
        return False

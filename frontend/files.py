"""Opening a model file by its extension."""

import io
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from resample_ir.ir.graph import Graph
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, as_path, located, within_memory

_GIT_LFS_POINTER = b"version https://git-lfs"


def load_file(path: str | PathLike[str]) -> Graph:
    """The graph in a file of one of the kinds in `_READERS`. Errors start with `path`."""
    path = as_path(path)
    with located(str(path)):
        extension = path.suffix.lower()
        if extension not in _READERS:
            raise ResampleError(f"the name of a model file must end in one of {', '.join(_READERS)}")
        with within_memory("to read it"):
            return _READERS[extension](read_model_bytes(path), path)


def read_model_bytes(path: Path) -> bytes:
    try:
        if path.is_char_device() or path.is_block_device():  # which may never end
            raise ResampleError("it is a device, not a file")
        limits.FILE_BYTES.check(path.stat().st_size, "the file has {} bytes")
        with within_memory("to read it"):
            data = path.read_bytes()
    except OSError as error:
        raise ResampleError(f"cannot read it: {error.strerror}") from None
    if not data or data.isspace():
        raise ResampleError("the file is empty")
    if data.startswith(_GIT_LFS_POINTER):
        raise ResampleError("it is a Git LFS pointer, not the model; run git lfs pull")
    return data


def _text(data: bytes) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ResampleError(
            f"line {line} is not UTF-8 text; save it as UTF-8, or name a binary model .onnx"
        ) from None


# Each reader imports what it needs, so that opening IR text never loads onnx.


def _read_rir(data: bytes, path: Path) -> Graph:
    from resample_ir.ir.text.parser import parse

    return parse(_text(data))


def _read_onnx(data: bytes, path: Path) -> Graph:
    from resample_ir.frontend.onnx.readers import read_protobuf

    return read_protobuf(data, path.parent)


def _read_onnxtxt(data: bytes, path: Path) -> Graph:
    from resample_ir.frontend.onnx.readers import read_textual_syntax

    return read_textual_syntax(_text(data), path.parent)


def _read_json(data: bytes, path: Path) -> Graph:
    from resample_ir.frontend.onnx.readers import read_json

    return read_json(_text(data), path.parent)


def _read_rirm(data: bytes, path: Path) -> Graph:
    from resample_ir.frontend.saved import read_saved

    return read_saved(data).graph


def _read_pt2(data: bytes, path: Path) -> Graph:
    from resample_ir.frontend.torch import import_archive

    return import_archive(data, path)


_READERS: dict[str, Callable[[bytes, Path], Graph]] = {
    ".onnx": _read_onnx,
    ".onnxtxt": _read_onnxtxt,
    ".json": _read_json,
    ".rir": _read_rir,
    ".rirm": _read_rirm,
    ".pt2": _read_pt2,
}

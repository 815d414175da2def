"""The zip container of a `.pt2` file: its JSON documents and its raw tensors. Nothing is ever unpickled."""

import io
import json
import math
import re
import zipfile
import zlib
from typing import Any

import numpy as np

from resample_ir.ir.errors import ResampleError
from resample_ir.ir.names import quote
from resample_ir.ir.types import Array, DType, format_shape

SAVE_AGAIN = "save the program again with torch.export.save, in PyTorch 2.9 or later"

# PyTorch does not compress, so this leaves room for a file that was zipped again, and for shared weights.
_FREE_BYTES = 64 << 20
_GROWTH = 16
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError)


class Archive:
    """Its parts are named without the one folder that holds them all, and are read only on demand."""

    def __init__(self, data: bytes) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(data))
        except _ZIP_ERRORS:
            cause = "it is truncated or damaged" if data.startswith(b"PK") else "it is not a zip archive"
            raise ResampleError(f"{cause}; expected what torch.export.save writes") from None
        self._allowance = self._limit = _FREE_BYTES + _GROWTH * len(data)
        self._parts = {part.filename.partition("/")[2]: part for part in self._zip.infolist()}
        self._storages: dict[str, bytes] = {}
        self._check_format()
        self.model = self._only_model()

    def __contains__(self, name: str) -> bool:
        return name in self._parts

    def _check_format(self) -> None:
        if "data.pkl" in self:
            raise ResampleError(
                'it holds the pickle "data.pkl" of torch.save or TorchScript, which could run code; '
                "write the model with torch.export.save"
            )
        if "archive_format" not in self:
            raise ResampleError(f"it is not a PT2 archive, or is one from an old release; {SAVE_AGAIN}")
        for name, known in (("archive_format", "pt2"), ("archive_version", "0"), ("byteorder", "little")):
            if (found := self._read(name)[:40].decode("latin-1")) != known:
                raise ResampleError(f"its {name} is {quote(found)}, and only {quote(known)} is supported")

    def _only_model(self) -> str:
        names = [found[1] for part in self._parts if (found := re.fullmatch(r"models/(.+)\.json", part))]
        if "model" in names:
            return "model"
        if not names:
            compiled = any(part.startswith("data/aotinductor/") for part in self._parts)
            holds = "only AOTInductor's machine code" if compiled else 'no "models/model.json"'
            raise ResampleError(f"it holds {holds}; {SAVE_AGAIN}")
        if len(names) > 1:
            raise ResampleError(f"it holds the programs {', '.join(map(quote, names))}; save one to a file")
        return names[0]

    def _spend(self, count: int, name: str) -> None:
        self._allowance -= count
        if self._allowance < 0:
            raise ResampleError(
                f"{quote(name)} expands to {count} bytes, which takes the file past its limit of "
                f"{self._limit}, as a zip bomb would; store it uncompressed, and its tensors contiguous"
            )

    def _read(self, name: str) -> bytes:
        if name not in self:
            raise ResampleError(f"it lacks {quote(name)}; {SAVE_AGAIN}")
        part = self._parts[name]
        # zipfile bounds the output of no other method.
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ResampleError(f"{quote(name)} is neither stored nor deflated; {SAVE_AGAIN}")
        self._spend(part.file_size, name)
        try:
            with self._zip.open(part) as stream:
                return stream.read(part.file_size)
        except _ZIP_ERRORS:
            raise ResampleError(f"{quote(name)} is truncated or damaged; {SAVE_AGAIN}") from None

    def document(self, name: str) -> Any:
        try:
            return json.loads(self._read(name))
        except RecursionError:
            raise ResampleError(f"the brackets of {quote(name)} are nested too deeply") from None
        except ValueError as error:
            raise ResampleError(f"{quote(name)} is not JSON: {error}") from None

    def tensor(
        self, name: str, dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
    ) -> Array:
        """A view of the storage in part `name`, which tensors may share. Steps are counted in elements."""
        if name not in self._storages:
            self._storages[name] = self._read(name)
        storage, width = self._storages[name], dtype.itemsize
        if 0 in shape:
            return np.empty(shape, dtype.numpy)
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if (last + 1) * width > len(storage):
            raise ResampleError(
                f"{quote(name)} has {len(storage)} bytes, too few for {dtype}{format_shape(shape)}; "
                "export the model with real weights, and save it again"
            )
        self._spend(math.prod(shape) * width, name)
        stored = np.dtype(np.uint8) if dtype is DType.BOOL else dtype.numpy  # a bool must be 0 or 1
        view = np.ndarray(shape, stored, storage, offset * width, [stride * width for stride in strides])
        return view.astype(dtype.numpy, copy=False)

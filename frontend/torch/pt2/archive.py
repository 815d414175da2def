"""The zip container of a `.pt2` file: its JSON documents and its raw tensors. Nothing is ever unpickled."""

import json
import math
import re
from typing import Any

import numpy as np

from resample_ir.frontend import saved_archive
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError, located

SAVE_AGAIN = "save the program again with torch.export.save, in PyTorch 2.13"

# Tensors may share a storage, or repeat its elements, and each is copied out.
_FREE_BYTES = 256 << 20


class Archive:
    """Its parts are named without the one folder that holds them all, and are read only on demand."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"PK"):
            raise ResampleError("it is not a .pt2 file, which is a zip; torch.export.save writes one")
        self._zip = saved_archive.Archive(data)
        self._parts = {name.partition("/")[2]: name for name in self._zip.unread()}
        self._allowance = limits.Allowance(len(data), _FREE_BYTES)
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

    def _read(self, name: str) -> bytes:
        if name not in self:
            raise ResampleError(f"it lacks {quote(name)}; {SAVE_AGAIN}")
        with located(f"part {quote(name)}"):
            return self._zip.read(self._parts[name])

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
        storage, width = self._read(name), dtype.itemsize
        if 0 in shape:
            return np.empty(shape, dtype.numpy)
        last = offset + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if (last + 1) * width > len(storage):
            raise ResampleError(
                f"{quote(name)} has {len(storage)} bytes, too few for {dtype}{format_shape(shape)}; "
                "export the model with real weights, and save it again"
            )
        with located(f"as {dtype}{format_shape(shape)}"):
            self._allowance.spend(math.prod(shape) * width)
        stored = np.dtype(np.uint8) if dtype is DType.BOOL else dtype.numpy  # a bool must be 0 or 1
        view = np.ndarray(shape, stored, storage, offset * width, [stride * width for stride in strides])
        return view.astype(dtype.numpy, copy=False)

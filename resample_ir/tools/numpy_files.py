"""Reading and writing `.npy` and `.npz` files, without pickles."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError


def read_npy(path: Path) -> Array:
    with _numpy_errors(), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(path: Path, only: str | None = None) -> dict[str, Array]:
    """Every array by its name, or `only` that one. An array that is alone in its file goes by any name."""
    with _numpy_errors(), zipfile.ZipFile(path) as archive:
        members = {member.removesuffix(".npy"): member for member in archive.namelist()}
        if only is not None:
            if only not in members and len(members) != 1:
                raise ResampleError(f"it holds {len(members)} arrays, and none is named {quote(only)}")
            members = {only: members.get(only) or archive.namelist()[0]}
        return {
            name: np.lib.format.read_array(archive.open(member), allow_pickle=False)
            for name, member in members.items()
        }


def encode_npy(array: Array) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def encode_npz(arrays: Mapping[str, Array]) -> bytes:
    """`np.savez` takes names as keywords, so it cannot save an output called "file"."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", encode_npy(array))
    return buffer.getvalue()


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise ResampleError(f"cannot read it as NumPy data: {error}") from None

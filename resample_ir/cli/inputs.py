"""From the files on a command line to an array for each input of a graph."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from resample_ir.cli.options import split_name, takes
from resample_ir.ir.graph import Graph, Input
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import in_native_order
from resample_ir.tools.images.given import Given
from resample_ir.tools.images.origin import Origin
from resample_ir.tools.numpy_files import read_npy, read_npz


@dataclass(frozen=True)
class Source:
    input: Input | None  # None when the argument names none
    path: Path

    @property
    def is_archive(self) -> bool:
        return self.path.suffix.lower() == ".npz"

    @property
    def is_many(self) -> bool:
        return self.path.is_dir() or is_glob(self.path)


def is_glob(path: Path) -> bool:
    """A file that exists is itself, whatever is in its name."""
    return glob.has_magic(str(path)) and not path.exists()


def matches(pattern: str | Path) -> Iterator[Path]:
    """As in a shell, and unlike with `Path.glob`, a wildcard does not match a hidden file."""
    return map(Path, glob.iglob(str(pattern), recursive=True))  # noqa: PTH207


def parse_sources(arguments: Sequence[str], graph: Graph) -> list[Source]:
    sources = []
    for argument in arguments:
        value, path = split_name(argument, graph)
        if value is None and "=" in path and not (Path(path).exists() or any(matches(path))):
            raise ResampleError(f"{quote(argument)} names neither a file nor an input; {takes(graph)}")
        sources.append(Source(value, Path(path)))
    return sources


def read_inputs(sources: Sequence[Source], known: Given, graph: Graph) -> Given:
    """An array for every input, in order."""
    given = read_sources(sources, known, graph)
    for value in graph.inputs:
        if value.name not in given.arrays:
            raise ResampleError(f"input {quote(value.name)} is missing; {takes(graph)}")
    return given


def read_given(sources: Sequence[Source], known: Given, graph: Graph) -> dict[str, Array]:
    return dict(read_sources(sources, known, graph).arrays)


def read_sources(sources: Sequence[Source], known: Given, graph: Graph) -> Given:
    """What is named goes to its input. The other files go to the remaining inputs, in order."""
    arrays, origins, names = dict(known.arrays), dict(known.origins), [value.name for value in graph.inputs]
    for source in sorted(sources, key=lambda source: source.input is None and not source.is_archive):
        with located(str(source.path)):
            if source.path.is_dir() or (is_glob(source.path) and any(matches(source.path))):
                raise ResampleError("a folder or a glob is only for run; give one file")
            if source.is_archive:
                found = read_npz(source.path, source.input.name if source.input else None)
            elif value := source.input or next((x for x in graph.inputs if x.name not in arrays), None):
                array, origin = _read_file(source.path, value, known.white)
                found = {value.name: array}
                origins |= {value.name: origin} if origin else {}
            else:
                raise ResampleError(f"no input is left for this file; {takes(graph)}")
            for name in found:
                if name not in names:
                    raise ResampleError(f"its array {quote(name)} is not an input; {takes(graph)}")
                if name in arrays:
                    raise ResampleError(f"input {quote(name)} is given twice")
        arrays |= found
    arrays = {x.name: _in_memory_type(arrays[x.name], x.dtype) for x in graph.inputs if x.name in arrays}
    return Given(arrays, origins, known.white)


def _read_file(path: Path, value: Input, white: float) -> tuple[Array, Origin | None]:
    if path.suffix.lower() == ".npy":
        return read_npy(path), None
    if value.is_opaque:
        raise ResampleError(
            f"input {quote(value.name)} is {value.type}, which tells no layout; give a .npy file"
        )
    from resample_ir.tools.images.reading import read_image  # Pillow loads only when it is needed

    return read_image(path, value, white)


def _in_memory_type(array: Array, dtype: DType) -> Array:
    """A file may have either byte order, and has f32 for the bf16 that NumPy's format lacks."""
    array = in_native_order(array)
    return array.astype(dtype.numpy) if dtype is DType.BF16 and array.dtype == np.float32 else array

"""Checks on the path of an output, to make before the work."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from resample_ir.ir.errors import ResampleError


def check_suffix(path: Path, suffixes: Sequence[str]) -> None:
    if path.suffix.lower() not in suffixes:
        choices = f"{'one of ' * (len(suffixes) > 1)}{', '.join(suffixes)}"
        raise ResampleError(f"{path}: the name of the output must end in {choices}")


def check_destination(path: Path, sources: Iterable[Path]) -> None:
    """Refuse a `path` that cannot be replaced, or that is one of `sources` under any name."""
    if not path.parent.is_dir():
        raise ResampleError(f"{path}: there is no folder {path.parent}")
    if not path.exists():
        return
    if not path.is_file():
        raise ResampleError(f"{path}: it exists and is not a regular file")
    for source in sources:
        if source.exists() and path.samefile(source):
            raise ResampleError(f"{path}: writing it would overwrite {source}; choose another output")

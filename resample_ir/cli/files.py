"""Checks on the path of an output, to make before the work."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from resample_ir.support.errors import ResampleError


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


class InputFolders:
    """The folders that inputs came from. A file there is the user's own, unless they name it as an output."""

    def __init__(self, inputs: Iterable[Path]) -> None:
        """`inputs` are files, and folders that were searched for them."""
        folders = {folder for path in inputs for folder in ([path] if os.path.isdir(path) else _homes(path))}  # noqa: PTH112
        self._known = {identity(folder) for folder in folders if os.path.exists(folder)}  # noqa: PTH110

    def check_spared(self, path: Path) -> None:
        if path.exists() and any(identity(folder) in self._known for folder in _homes(path)):
            raise ResampleError(
                f"{path}: it exists in a folder that an input came from; "
                "choose another folder, or give --overwrite to replace it"
            )


def identity(path: Path) -> tuple[int, int]:
    """Neither a link nor a file system that ignores case changes it."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _homes(path: Path) -> tuple[Path, Path]:
    """A link lies in one folder, and the file that is read or replaced through it may lie in another."""
    return path.parent, Path(os.path.realpath(path)).parent

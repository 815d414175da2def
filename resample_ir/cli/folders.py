"""The files that a folder or a glob stands for."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from resample_ir.cli.inputs import is_glob, matches
from resample_ir.cli.outputs import SUFFIXES
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.formats import ONLY_READ

_READABLE = (*SUFFIXES, *ONLY_READ)


@dataclass
class Listing:
    files: dict[Path, Path] = field(default_factory=dict)  # each with its name under the common folder
    skipped: list[Path] = field(default_factory=list)  # neither images nor arrays, by their names


def list_files(arguments: Sequence[Path], output: Path) -> Listing:
    """A file that is an argument itself is taken whatever it is called."""
    listing, files, folders = Listing(), [], []
    for argument in arguments:
        if argument.is_dir():
            folder, found = argument, _walk(argument)
        elif is_glob(argument):
            folder = Path(*takewhile(lambda part: not glob.has_magic(part), argument.parts))
            found = (path for path in matches(argument) if not path.is_dir())
        else:
            folders.append(argument.parent)
            files.append(argument)
            continue
        folders.append(folder)
        candidates = sorted(_outside(output, folder, found))
        readable = [path for path in candidates if path.suffix.lower() in _READABLE or path.is_dir()]
        if not readable:
            raise ResampleError(f"{argument}: it has no file that ends in {', '.join(_READABLE)}")
        files += readable
        listing.skipped += set(candidates).difference(readable)
    common = os.path.commonpath(list(map(_absolute, folders)))
    names = {_absolute(path).relative_to(common): path for path in files}  # a file given twice runs once
    listing.files = {path: name for name, path in names.items()}
    return listing


def _absolute(path: Path) -> Path:
    """Without `..`, so that a name cannot lead out of the output folder. A link keeps its own name."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _walk(folder: Path) -> Iterator[Path]:
    """All that is not hidden. A folder that is not entered is given itself, to be reported as a failure."""
    errors: list[OSError] = []
    entered = set[Path]()
    for parent, subfolders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        place = Path(parent)
        entered.add(place)
        # A link back to a folder above would never end, and all its files are found anyway.
        above = {each.resolve() for each in (place, *place.parents) if each in entered}
        subfolders[:] = (
            x for x in subfolders if not x.startswith(".") and (place / x).resolve() not in above
        )
        yield from (place / name for name in names if not name.startswith("."))
    yield from (Path(error.filename) for error in errors)


def _outside(output: Path, folder: Path, paths: Iterator[Path]) -> Iterator[Path]:
    """An output folder within `folder` holds the results of an earlier run, which are not inputs."""
    output = output.resolve()
    if folder.resolve() not in output.parents:
        return paths
    return (path for path in paths if not path.parent.resolve().is_relative_to(output))

"""A digest of the compiler itself: the source that emits code, and the releases that it runs on."""

import hashlib
import os
import sys
from collections.abc import Iterator

import llvmlite.binding
import numpy as np

from resample_ir import backends, ir, support

# Imports point one way, so these hold all of our own source that a back end can reach.
_PACKAGES = backends, ir, support


def covers(module: str) -> bool:
    """Whether an edit to one of our modules changes the fingerprint."""
    return any(f"{module}.".startswith(f"{package.__name__}.") for package in _PACKAGES)


def fingerprint() -> bytes | None:
    """None if the source cannot be read. It goes by content, as installers and images forge files' times."""
    releases = llvmlite.__version__, llvmlite.binding.llvm_version_info, np.__version__
    python = sys.version, sys.abiflags, object.__basicsize__, tuple.__basicsize__
    digest = hashlib.sha256(repr((releases, python)).encode())
    try:
        for package in _PACKAGES:
            folder = package.__path__[0]
            if not (paths := sorted(_source_files(folder))):
                return None
            for path in paths:
                with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib would double the time)
                    source = file.read()
                digest.update(b"%a %d " % (path.removeprefix(folder), len(source)))
                digest.update(source)
    except OSError:
        return None
    return digest.digest()


def _source_files(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if entry.name.endswith(".py") and entry.is_file():
            yield entry.path
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _source_files(entry.path)

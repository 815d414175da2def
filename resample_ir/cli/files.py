"""Writing files so that a failure leaves the old ones as they were."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from resample_ir.ir.errors import ResampleError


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


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then rename them all."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))  # a symbolic link stays one
            drafts[target] = target.with_name(f".{uuid.uuid4().hex}.part")
            drafts[target].write_bytes(data)
            if target.exists():
                drafts[target].chmod(target.stat().st_mode)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise ResampleError(f"{path}: cannot write it: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)

"""Writing files so that a failure leaves the old ones as they were."""

import os
from collections.abc import Mapping
from pathlib import Path

from resample_ir.support.errors import ResampleError


def write_atomically(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and only then rename them all."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))  # a symbolic link stays one
            if target.exists() and not target.is_file():
                raise ResampleError(f"{path}: it exists and is not a regular file")
            if target in drafts:
                raise ResampleError(f"{path}: it is a link to another output, or another output is one to it")
            drafts[target] = target.with_name(f".{os.urandom(16).hex()}.part")
            drafts[target].write_bytes(data)
            if target.exists():
                drafts[target].chmod(target.stat().st_mode)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise ResampleError(f"{path}: cannot write it: {error.strerror}") from None
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()

"""Bytes by key, in a folder that only this user can write. A fault there is a miss, and never an error.

Each file is reached through the open folder and judged once it is open, so nothing can be swapped in between.
"""

import hashlib
import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "RESAMPLE_IR_CACHE_DIR"
MOST_BYTES = 64 << 20
_OFF = {"", "0", "off", "none", "no", "false"}
_ENTRY, _DRAFT = ".rircode", ".rirdraft"
_OURS = re.compile(rf"[0-9a-f]{{64}}(\{_ENTRY}|\{_DRAFT})")
# It gains a byte for each block that is stored, so its length tells every process when pruning is due.
_TALLY = "resample_ir.tally"
_BLOCK = 4096
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# No live writer has a draft this old, and uses that are closer than this count as one.
_A_WHILE_SECONDS = 600


def read(key: bytes) -> bytes | None:
    """What was stored under `key`, a SHA-256 digest."""
    if (path := _folder_path()) is None:
        return None
    try:
        with _Private(path, os.O_DIRECTORY) as folder, _Private(key.hex() + _ENTRY, 0, folder) as entry:
            content = os.read(entry.descriptor, min(entry.status.st_size, MOST_BYTES))
            if time.time() - entry.status.st_mtime > _A_WHILE_SECONDS:
                with suppress(OSError):  # a read-only cache still serves
                    os.utime(entry.descriptor)
    except OSError:
        return None
    value = content[_CHECKSUM_BYTES:]
    return value if content[:_CHECKSUM_BYTES] == _checksum(key, value) else None


def write(key: bytes, value: bytes) -> None:
    if (path := _folder_path()) is None:
        return
    content = _checksum(key, value) + value
    with suppress(OSError):
        _make_folder(Path(path))
        with (
            _Private(path, os.O_DIRECTORY) as folder,
            _Private(_TALLY, os.O_WRONLY | os.O_APPEND | os.O_CREAT, folder) as tally,
        ):
            # Counting comes first, so that the draft of a process that is killed counts too.
            os.write(tally.descriptor, bytes(_blocks(len(content))))
            _put(folder, key.hex() + _ENTRY, content)
            between_prunings = MOST_BYTES // _BLOCK // 8
            if os.fstat(tally.descriptor).st_size >= between_prunings:
                os.ftruncate(tally.descriptor, 0)
                _prune(folder, MOST_BYTES // _BLOCK - between_prunings)


def _folder_path() -> str | None:
    if (chosen := os.environ.get(FOLDER_VARIABLE)) is not None:
        if chosen.strip().lower() in _OFF:
            return None
        # Normalizing drops a final slash, through which a link would be followed.
        path = os.path.normpath(os.path.expanduser(chosen))  # noqa: PTH111 (pathlib would slow a hit)
        return None if path.startswith("~") else path
    for variable, below in ("XDG_CACHE_HOME", "resample_ir"), ("HOME", ".cache/resample_ir"):
        if (base := os.environ.get(variable, "")).startswith("/"):
            return f"{base}/{below}"
    return None


def _make_folder(path: Path) -> None:
    if path.exists() or path == path.parent:
        return
    _make_folder(path.parent)
    # Under `sudo`, HOME may be another user's, who would be left with folders that only root can enter.
    if os.geteuid() != 0 or path.parent.stat().st_uid == 0:
        path.mkdir(0o700, exist_ok=True)


class _Private:
    """An open folder, or a regular file in one. It is no link, and no other user can write it."""

    def __init__(self, name: str, flags: int, folder: "_Private | None" = None) -> None:
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK  # opening a pipe would wait for ever
        self.descriptor: int = os.open(name, flags, 0o600, dir_fd=folder.descriptor if folder else None)
        self.status = os.fstat(self.descriptor)
        mode = self.status.st_mode
        is_shared = self.status.st_uid != os.geteuid() or mode & (stat.S_IWGRP | stat.S_IWOTH)
        if is_shared or (folder and not stat.S_ISREG(mode)):
            os.close(self.descriptor)
            raise PermissionError(name)

    def __enter__(self) -> "_Private":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)


def _checksum(key: bytes, value: bytes) -> bytes:
    return hashlib.sha256(key + value).digest()


def _blocks(size: int) -> int:
    return size // _BLOCK + 1


def _put(folder: _Private, name: str, content: bytes) -> None:
    """Nothing is synced, as the checksum finds what a power cut leaves."""
    draft_name = os.urandom(32).hex() + _DRAFT
    try:
        with _Private(draft_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder) as draft:
            written = os.write(draft.descriptor, content)
        if written == len(content):
            os.replace(draft_name, name, src_dir_fd=folder.descriptor, dst_dir_fd=folder.descriptor)
    finally:
        _remove(folder, draft_name)


def _remove(folder: _Private, name: str) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=folder.descriptor)


def _prune(folder: _Private, most_blocks: int) -> None:
    """Remove abandoned drafts, and all but the most recently used entries."""
    entries, now = [], time.time()
    for name in [x.name for x in os.scandir(folder.descriptor) if _OURS.fullmatch(x.name)]:
        with suppress(FileNotFoundError):  # another process may be pruning too
            status = os.stat(name, dir_fd=folder.descriptor, follow_symlinks=False)
            if name.endswith(_ENTRY):
                entries.append((status.st_mtime_ns, _blocks(status.st_size), name))
            elif now - status.st_mtime > _A_WHILE_SECONDS:
                _remove(folder, name)
    for _, blocks, name in sorted(entries, reverse=True):
        most_blocks -= blocks
        if most_blocks < 0:
            _remove(folder, name)

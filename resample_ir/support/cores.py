"""How many threads this process should keep busy."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PROCESS = Path("/proc/self")
_COUNT = r"\s*\+?0*([1-9][0-9]{0,17})\s*"
_OPENMP_COUNTS = re.compile(rf"{_COUNT}(?:,{_COUNT})*")


def default_threads() -> int:
    """The least of what the affinity mask, the CPU quota and `OMP_NUM_THREADS` allow."""
    cores = len(os.sched_getaffinity(0))
    # The later counts of a list are for nested parallel regions.
    asked = _OPENMP_COUNTS.fullmatch(os.environ.get("OMP_NUM_THREADS", ""))
    return min(cores, int(asked[1]) if asked else cores, *_quotas(_PROCESS))


@cache
def _quotas(process: Path) -> tuple[int, ...]:
    """In cores, rounded up, of each of the process's control groups and their ancestors that has one."""
    quotas = []
    with suppress(OSError, ValueError):
        for group, files in _control_groups(process):
            with suppress(OSError, ValueError):  # no limit is "max", -1, or no file at all
                quota, period = map(int, " ".join((group / x).read_text() for x in files).split())
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return tuple(quotas)


def _control_groups(process: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each one's folder, and the files there that hold a quota and its period."""
    memberships = (line.split(":", 2) for line in _lines(process / "cgroup"))
    paths = {name: Path(path) for _, controllers, path in memberships for name in controllers.split(",")}
    files: tuple[str, ...]
    for line in _lines(process / "mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        if filesystem.startswith("cgroup2 "):
            path, files = paths.get(""), ("cpu.max",)
        elif filesystem.startswith("cgroup ") and "cpu" in filesystem.split(" ")[-1].split(","):
            path, files = paths.get("cpu"), ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        else:
            continue
        # A container is often given only its own part of the tree, which starts at `root`.
        root, folder = map(_unescaped, mount.split(" ")[3:5])
        if path and path.is_relative_to(root) and ".." not in (below := path.relative_to(root)).parts:
            yield from ((folder / group, files) for group in (below, *below.parents))


def _lines(path: Path) -> list[str]:
    return list(map(os.fsdecode, path.read_bytes().splitlines()))


def _unescaped(field: str) -> Path:
    """The kernel writes a space or a backslash in a mount's path as an octal code."""
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))

"""Sharing a tensor's images among threads, for libraries that take one at a time and release the GIL."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def shared_map(function: Callable[[int], T], count: int, threads: int) -> list[T]:
    """`function` of each number below `count`. The calling thread is one of the `threads`."""
    if threads == 1 or count == 1:
        return list(map(function, range(count)))

    def share(number: int) -> list[T]:
        return list(map(function, range(count * number // threads, count * (number + 1) // threads)))

    others = [_helpers(threads - 1).submit(share, number) for number in range(1, threads)]
    return share(0) + [result for other in others for result in other.result()]


@cache
def _helpers(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)

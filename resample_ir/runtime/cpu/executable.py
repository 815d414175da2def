"""A plan that is ready to run on this machine."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from resample_ir.backends.llvm.cpu.driver import NO_MEMORY
from resample_ir.backends.llvm.plan.frame import LAUNCH, Word
from resample_ir.ir.graph import Node
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import Array
from resample_ir.runtime.cpu.threads import shared_pool
from resample_ir.runtime.memory import SMALLEST_REUSED, allocator, no_memory
from resample_ir.runtime.planning.frames import Frame
from resample_ir.runtime.planning.plan import scheduled_nodes, steps_of
from resample_ir.runtime.planning.writer import refusal
from resample_ir.support.errors import ResampleError

_BYTE = np.dtype(np.uint8)
_NEEDS = slice(Word.WORKSPACE_BYTES, Word.THREADS + 1)


class Executable:
    """Any number of threads may run it at once. `kinds` has the NumPy type and the rank of each result."""

    __slots__ = ("_frame", "_helpers", "_new_workspace", "_pool", "_workspace_bytes", "new_results")

    def __init__(self, frame: Frame, kinds: Sequence[tuple[Any, int]]) -> None:
        self._frame, self._pool, words, at = frame, shared_pool(), frame.words, frame.script.first_result
        workspace_bytes, scratch_bytes, threads = words[_NEEDS]
        self._helpers = threads - 1
        size = self._workspace_bytes = CACHE_LINE + workspace_bytes + threads * scratch_bytes
        # The driver takes a smaller one from malloc.
        self._new_workspace = allocator((size,), _BYTE, (1,)) if size >= SMALLEST_REUSED else None
        self.new_results = []
        for dtype, rank in kinds:
            self.new_results.append(allocator(words[at : at + rank], dtype, words[at + rank : at + 2 * rank]))
            at += 2 * rank

    def results(self, arguments: Sequence[Array]) -> list[Array]:
        results = [new() for new in self.new_results]
        self.run((*arguments, *results))
        return results

    def result(self, arguments: tuple[Array, ...]) -> Array:
        """Of a graph that has just one."""
        result = self.new_results[0]()
        self.run(arguments + (result,))  # noqa: RUF005 (unpacking makes a list first)
        return result

    def run(self, arrays: tuple[Array, ...], frame: int = 0) -> None:
        """`arrays` are the arguments and then the results. With another `frame`, the workspace follows."""
        pool = self._pool
        if self._new_workspace and not frame:
            arrays += (self._new_workspace(),)
        if pool.helpers < self._helpers:
            pool.grow(self._helpers)
        if failure := pool.run(pool.state, frame or self._frame.address, arrays):
            if failure == NO_MEMORY:
                raise no_memory(self._workspace_bytes)
            raise ResampleError(refusal(self._frame.script.recorder.linked[failure].node))

    def split_by_kernel(self, arrays: tuple[Array, ...]) -> dict[Node, Callable[[], None]]:
        """A call for each kernel, over a workspace that they share. The plan no longer runs as a whole."""
        arrays = (*arrays, allocator((self._workspace_bytes,), _BYTE, (1,))())
        calls: dict[Node, Callable[[], None]] = {}
        scheduled = scheduled_nodes(self._frame)
        for node, group in groupby(list(steps_of(self._frame)), lambda step: step[2].node):
            addresses = [address for address, _, _ in group]
            header = type(self._frame.words).from_buffer_copy(self._frame.words)
            header[Word.FIRST_STEP] = addresses[0]
            ctypes.c_int64.from_address(addresses[-1] + 8 * LAUNCH.next).value = 0
            calls[scheduled[node]] = partial(self._run_part, header, arrays)
        return calls

    def _run_part(self, header: Any, arrays: tuple[Array, ...]) -> None:
        self.run(arrays, ctypes.addressof(header))

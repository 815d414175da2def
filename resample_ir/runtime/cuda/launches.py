"""Nests with their arguments, and the launches that run them."""

import threading
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from resample_ir.backends.ptx.kernel import NestCode, compile_kernel
from resample_ir.ir.loops.grid import BLOCK_THREADS
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.driver import call
from resample_ir.runtime.cuda.kernels import LoadedKernel, loaded_kernel

_END, _BUFFER_POINTER, _BUFFER_SIZE = range(3)  # the driver's CU_LAUNCH_PARAM_ constants


class BoundNest(NamedTuple):
    """Its words are filled in, but for the addresses that each call brings."""

    code: NestCode
    words: list[int]
    pointing: list[tuple[int, int, int]]  # a word, a buffer's number, and an offset into that
    blocks: int
    shared_bytes: int
    phases: int


class Parameters:
    """A kernel's, as one buffer. The driver has copied them when a launch returns."""

    def __init__(self, words: Sequence[int]) -> None:
        self.words = array("q", words)
        self._extra = array(
            "q", (_BUFFER_POINTER, self.words.buffer_info()[0], _BUFFER_SIZE, 0, _END, 8 * len(words))
        )
        self._address = self._extra.buffer_info()[0]
        self._extra[3] = self._address + 8 * 5  # the size follows the list

    def launch(self, kernel: LoadedKernel, columns: int, rows: int, shared_bytes: int, stream: int) -> None:
        grid = columns, rows, 1, BLOCK_THREADS, 1, 1
        call("cuLaunchKernel", kernel.function, *grid, shared_bytes, stream, 0, self._address)


class Launch:
    """Of nests that run side by side, or of one with several phases. Threads may share it."""

    def __init__(self, nests: Sequence[BoundNest], device: Device) -> None:
        self._kernel = loaded_kernel(compile_kernel, tuple([nest.code for nest in nests]), device)
        self._pointing: list[tuple[int, int, int]] = []
        self._blocks = sum(nest.blocks for nest in nests)
        self._shared_bytes = max(nest.shared_bytes for nest in nests)
        words: list[int] = []
        for nest in nests:
            self._pointing += [(len(words) + word, buffer, offset) for word, buffer, offset in nest.pointing]
            words += nest.words
        self._parameters, self._lock = Parameters(words), threading.Lock()
        self._phase, self._phases = nests[0].code.phase, range(nests[0].phases)

    def run(self, buffers: Sequence[int], stream: int) -> None:
        words = self._parameters.words
        with self._lock:
            for word, buffer, offset in self._pointing:
                words[word] = buffers[buffer] + offset
            for phase in self._phases:
                if self._phase is not None:
                    words[self._phase] = phase
                self._parameters.launch(self._kernel, self._blocks, 1, self._shared_bytes, stream)

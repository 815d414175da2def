"""A script: all that has been recorded of one graph's planning, for one target and one kind of call."""

import ctypes
import os
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

from resample_ir.backends.llvm.plan.frame import Outcome, Word
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.late.script import Scope
from resample_ir.runtime.planning.frames import Frame, FrameOptions, check, machine

_recording = threading.RLock()


def _forget_other_threads() -> None:
    """A recording that a fork cuts short is simply never added, so a fork need not wait for one."""
    global _recording
    _recording = threading.RLock()


os.register_at_fork(after_in_child=_forget_other_threads)


class Script:
    """`code(recorder)` is the planner. `inputs` has a letter for each of the frame's, as in `struct`.

    Any number of threads may plan at once.
    """

    def __init__(
        self, code: Callable[[Recorder], None], inputs: str, result_words: int, memory: FrameOptions
    ) -> None:
        recorder = self.recorder = Recorder()
        self.root, self.memory = Scope(lambda: code(recorder)), memory
        self._layout = struct.Struct(f"{len(memory)}q{8 * (Word.HEADER_END - len(memory))}x{inputs}")
        self.first_result = Word.HEADER_END + len(inputs)
        self.frame_words = self.first_result + result_words
        self.is_pinned = False  # whether it serves only the call that it was made for
        self._machine = machine()

    def plan(self, inputs: Sequence[Any]) -> Frame:
        """It runs without the GIL, unless this call is the first of its class."""
        while True:
            recordings, frame = (
                self.recorder.count,
                Frame((ctypes.c_int64 * self.frame_words)(), self, self._machine),
            )
            self._layout.pack_into(frame.words, 0, *self.memory, *inputs)
            status = self._machine.plan(frame.address, self.root.address)
            if not status:
                return frame
            if status != Outcome.MISSED:
                check(status)
            with _recording:
                if self.recorder.count == recordings:  # or another thread may have done it
                    missed = frame.words[Word.MISSED_SCOPE]
                    self.recorder.record(self.recorder.linked.get(missed, self.root), frame)
            del frame  # its tables may be large

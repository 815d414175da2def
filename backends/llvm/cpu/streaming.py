"""Storing a large result past the caches, so that its old contents are never fetched.

Such stores must fill whole cache lines, and rows start anywhere. So a row is computed into scratch
memory and sent on from there. The part of a line that it leaves unfilled waits for the next row.

    staged      kept |  this row                                      |
    result    | line         | line         | line         | line         |
                streamed       streamed       streamed       kept for the next row

Where no row of the task adjoins, the part of a line at that end is copied with ordinary stores.
"""

from dataclasses import replace

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.core.isa import store_past_caches
from resample_ir.backends.llvm.cpu.task import Task
from resample_ir.backends.llvm.kernel.rows import Row
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import DType


def stream_name(number: int) -> str:
    """Of the arguments that belong to the stream of one result."""
    return f"stream{number or ''}"


class Stream:
    """One row of a task, which is one run of memory, or one for each channel. Compute it into `row`."""

    def __init__(self, task: Task, number: int, output: Row, y: Val, scratch: Pointer) -> None:
        self.name = stream_name(number)
        self.b, self.args, self.output = task.b, task.args, output
        skipped = task.x_start * output.x_stride
        self.length = (task.x_stop - task.x_start) * output.x_stride
        self.target, self.staged = output.origin + skipped, scratch + self.args(self.name, "offset")
        self.row = replace(
            output, origin=self.staged + -skipped, c_stride=self.args(self.name, "pitch"), ahead=None
        )
        joined = self.args(self.name, "joined").ne(0)  # whether each row starts where the last one ended
        self.continues, self.goes_on = joined & (y > task.y_start), joined & (y + 1 < task.y_stop)

    def flush(self) -> None:
        with self.b.loop(0, self.args(self.name, "runs"), name="run") as run:
            self._flush(self.staged + run * self.row.c_stride, self.target + run * self.output.c_stride)

    def _flush(self, staged: Pointer, target: Pointer) -> None:
        b, length, behind = self.b, self.length, target.misalignment(CACHE_LINE)
        first = self.continues.select(-behind, (-behind & CACHE_LINE - 1).at_most(length))
        end = first + (length - first & -CACHE_LINE)
        with b.when(first > 0):
            target.copy_from(staged, first)
        with b.loop(first, end, CACHE_LINE, "line") as offset:
            store_past_caches(target + offset, _line(staged + offset))
        with b.branch(self.goes_on) as (keep, finish):
            with keep:
                (staged + -CACHE_LINE).store(_line(staged + (length - CACHE_LINE)))
            with finish:
                (target + end).copy_from(staged + end, length - end)


def _line(start: Pointer) -> Val:
    return start.load(DType.I32, CACHE_LINE // 4)

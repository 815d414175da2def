"""A plan that has been read out of its frame: for a GPU, for an object file, or to be shown."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from resample_ir.backends.llvm.plan.frame import ARENA, BLOCK, ArenaBlock, Launch, Word
from resample_ir.backends.llvm.plan.packing import Description, aligned
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.types import Array, TensorType
from resample_ir.runtime.planning.frames import Frame, words_at
from resample_ir.runtime.planning.writer import LaunchOrigin
from resample_ir.support.records import record


class Result(NamedTuple):
    type: TensorType
    strides: Strides


@record()
class Piece:
    """One launch of one kernel. Its tables are arrays of bytes."""

    node: Node
    schedule: Schedule
    launch: Description
    threads: int  # the most that it can use


class Plan:
    """From a frame whose blocks are separate."""

    def __init__(self, frame: Frame, outputs: Sequence[Value], target: Target) -> None:
        words = frame.words
        self.target = target
        self.workspace: int = words[Word.WORKSPACE]
        self.workspace_bytes: int = words[Word.WORKSPACE_BYTES]
        self.has_intermediates = self.workspace_bytes > aligned(1)
        self.results, numbers = [], iter(words[frame.script.first_result :])
        for output in outputs:
            shape, strides = (tuple(next(numbers) for _ in output.shape) for _ in range(2))
            self.results.append(Result(TensorType(output.dtype, shape), strides))
        count = words[Word.CONSTANT_COUNT]
        table = words_at(words[Word.CONSTANTS], 2 * count) if count else []
        self.constants = list(map(_copied, table[:count], table[count:]))
        sizes = {block.start: block.size for block in _blocks(frame)}
        self.pieces = []
        for step, launch, origin in steps_of(frame):
            values = zip(origin.keys, words_at(step + 8 * len(launch), len(origin.keys)), strict=True)
            arguments = {key: _copied(x, sizes[x]) if key in origin.tables else x for key, x in values}
            description = Description(origin.variant, arguments, launch.tasks, launch.scratch_bytes)
            self.pieces.append(Piece(origin.node, origin.schedule, description, launch.threads))


def steps_of(frame: Frame) -> Iterator[tuple[int, Launch, LaunchOrigin]]:
    """Each with its address."""
    step = frame.words[Word.FIRST_STEP]
    while step:
        launch = Launch(*words_at(step, len(Launch._fields)))
        yield step, launch, frame.script.recorder.linked[launch.origin]
        step = launch.next


def scheduled_nodes(frame: Frame) -> dict[Node, Node]:
    """Each kernel that runs, with its schedules filled in. The script must be for these very sizes."""
    schedules = defaultdict[Node, list[Schedule]](list)
    for _, _, origin in steps_of(frame):
        schedules[origin.node].append(origin.schedule)
    return {
        node: replace(node, op=replace(cast(Kernel, node.op), schedules=tuple(each)))
        for node, each in schedules.items()
    }


def _blocks(frame: Frame) -> Iterator[ArenaBlock]:
    node = frame.words[Word.KEPT + ARENA.blocks]
    while node:
        yield (block := ArenaBlock(*words_at(node, len(BLOCK))))
        node = block.older


def _copied(address: int, size: int) -> Array:
    array = np.empty(size, np.uint8)
    ctypes.memmove(array.ctypes.data, address, size)
    return array

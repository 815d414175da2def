"""A plan that has been read out of its frame: for an object file, or to be shown."""

import ctypes
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from resample_ir.backends.llvm.plan.frame import ARENA, BLOCK, ArenaBlock, Launch, Word
from resample_ir.backends.llvm.plan.packing import Description
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.loops.nest import Nest, Strides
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
    nest: Nest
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
        self.results = results_of(frame, outputs)
        self.constants = [_copied(*constant) for constant in constants_of(frame)]
        sizes = {block.start: block.size for block in blocks_of(frame)}
        self.pieces = []
        for step, launch, origin in steps_of(frame):
            values = zip(origin.keys, words_at(step + 8 * len(launch), len(origin.keys)), strict=True)
            arguments = {key: _copied(x, sizes[x]) if key in origin.tables else x for key, x in values}
            description = Description(origin.variant, arguments, launch.tasks, launch.scratch_bytes)
            assert origin.nest
            self.pieces.append(Piece(origin.node, origin.nest, origin.schedule, description, launch.threads))

    def nests(self) -> dict[Value, list[Nest]]:
        """Those of each kernel that runs, by its first result."""
        nests: dict[Value, list[Nest]] = {}
        for piece in self.pieces:
            nests.setdefault(piece.node.results[0], []).append(piece.nest)
        return nests


def results_of(frame: Frame, outputs: Sequence[Value]) -> list[Result]:
    results, word = [], frame.script.first_result
    for output in outputs:
        numbers, rank = tuple(frame.words[word : word + 2 * output.rank]), output.rank
        results.append(Result(TensorType(output.dtype, numbers[:rank]), numbers[rank:]))
        word += 2 * rank
    return results


def constants_of(frame: Frame) -> list[tuple[int, int]]:
    """The address and the size of each."""
    count = frame.words[Word.CONSTANT_COUNT]
    table = words_at(frame.words[Word.CONSTANTS], 2 * count) if count else []
    return list(zip(table[:count], table[count:], strict=True))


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


def blocks_of(frame: Frame) -> Iterator[ArenaBlock]:
    """Those of its memory, the newest first."""
    node = frame.words[Word.KEPT + ARENA.blocks]
    while node:
        yield (block := ArenaBlock(*words_at(node, len(BLOCK))))
        node = block.older


def _copied(address: int, size: int) -> Array:
    array = np.empty(size, np.uint8)
    ctypes.memmove(array.ctypes.data, address, size)
    return array

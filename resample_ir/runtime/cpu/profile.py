"""The kernels of one call, each runnable by itself, with the bytes that it moves."""

import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from resample_ir.backends.llvm.plan.frame import LAUNCH, Word
from resample_ir.ir.graph import Node
from resample_ir.ir.loops.nest import Access, Nest
from resample_ir.ir.loops.program import ReadSampled
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.types import Array
from resample_ir.runtime.cpu.entries import new_entry
from resample_ir.runtime.memory import take_block
from resample_ir.runtime.module import Module, backend_of, planner_of
from resample_ir.runtime.planning.frames import Frame
from resample_ir.runtime.planning.inspection import lowered
from resample_ir.runtime.planning.plan import scheduled_nodes, steps_of


@dataclass(frozen=True)
class KernelRun:
    node: Node  # at the tile stage
    bytes: int  # read and written
    run: Callable[[], None]


def kernel_runs(module: Module, arrays: Sequence[Array]) -> list[KernelRun]:
    """The kernels that `module(*arrays)` launches, once that call is known to succeed.

    They share buffers that are reused along the way, so each sees its own data only if they run in order.
    """
    planner = planner_of(module)
    arrays, _ = planner.signature.arrays(arrays, {})
    frame, entry = (
        planner.pinned_frame(arrays, (), backend_of(module)),
        new_entry(None, (), (), planner.result_kinds),
    )
    size = frame.words[Word.WORKSPACE_BYTES] + frame.words[Word.THREADS] * frame.words[Word.SCRATCH_BYTES]
    buffers = (*arrays, *entry(tuple(arrays), (), frame.address), take_block(size))

    def run(header: Any, owner: Frame) -> None:
        entry(buffers, (), ctypes.addressof(header))

    scheduled, runs = scheduled_nodes(frame), []
    for node, steps in groupby(list(steps_of(frame)), lambda step: step[2].node):
        # Each kernel gets a copy of the frame's header, and its launches are cut out of the plan's list.
        header, addresses = type(frame.words).from_buffer_copy(frame.words), [step[0] for step in steps]
        header[Word.FIRST_STEP] = addresses[0]
        ctypes.c_int64.from_address(addresses[-1] + 8 * LAUNCH.next).value = 0
        runs.append(KernelRun(scheduled[node], bytes_moved(node), partial(run, header, frame)))
    return runs


def bytes_moved(node: Node) -> int:
    """The results, and each element of an operand that is read, once however often it is read."""
    assert isinstance(node.op, Kernel)
    types = [operand.type for operand in node.operands]
    read = defaultdict[int, list[tuple[Access, Nest, Mapping[int, Array]]]](list)
    sampled = Counter[int]()
    # With these strides, the offsets of an access count elements.
    for nest, tables in lowered(node.op, [dense_strides(type.sizes) for type in types]):
        for load in nest.loads:
            read[load.operand].append((load, nest, {}))
        for load in nest.resampling.loads if nest.resampling else ():
            taps = {axis: np.unique(table.indices) for axis, table in tables.items()}
            read[load.operand].append((load, nest, taps))
        sampled += _sampled_elements(nest)
    total = sum(result.type.nbytes for result in node.results)
    for number, type in enumerate(types):
        marks = np.zeros(math.prod(type.sizes), np.bool_)
        for reading in read[number]:
            _mark(marks, *reading)
        total += min(int(np.count_nonzero(marks)) + sampled[number], marks.size) * type.dtype.itemsize
    return total


def _mark(marks: Array, load: Access, nest: Nest, taps: Mapping[int, Array]) -> None:
    """Set the elements that `load` reads. On a resampled axis they are those in `taps`."""
    lengths = [int(taps[axis][-1]) + 1 if axis in taps else n for axis, n in enumerate(nest.extents)]
    if 0 in lengths:
        return
    index: list[Array | slice] = [slice(None)] * len(lengths)
    for axis, positions in zip(taps, np.ix_(*taps.values()), strict=True):
        index[axis] = positions
    as_strided(marks[load.offset :], lengths, load.strides)[tuple(index)] = True


def _sampled_elements(nest: Nest) -> Counter[int]:
    """By operand, the most that sampling can read: the whole image, or every tap if those are fewer."""
    elements = Counter[int]()
    for action in (step.action for step in nest.program if isinstance(step.action, ReadSampled)):
        image, op = nest.images[action.image], action.op
        for load in image.loads:
            moving = (axis for axis, stride in enumerate(load.strides) if stride)
            count = math.prod(image.lengths.get(axis, nest.extents[axis]) for axis in moving)
            if isinstance(op, Sample):
                count = min(count, math.prod(nest.extents) * op.most_taps)
            elements[load.operand] += count
    return elements

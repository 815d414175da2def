"""The kernels of one call, each runnable by itself, with the bytes that it moves."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from resample_ir.ir.graph import Node
from resample_ir.ir.loops.nest import Access, Nest, ReadSampled
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.types import Array
from resample_ir.runtime.module import Module, pinned_executable, planner_of
from resample_ir.runtime.planning.inspection import lowered


@dataclass(frozen=True)
class KernelRun:
    node: Node  # at the tile stage
    bytes: int  # read and written
    run: Callable[[], None]


def kernel_runs(module: Module, arrays: Sequence[Array]) -> list[KernelRun]:
    """The kernels that `module(*arrays)` launches, once that call is known to succeed.

    They share buffers that are reused along the way, so each sees its own data only if they run in order.
    """
    arrays, _ = planner_of(module).signature.arrays(arrays, {})
    executable = pinned_executable(module, arrays)
    calls = executable.split_by_kernel((*arrays, *(new() for new in executable.new_results)))
    return [KernelRun(node, bytes_moved(node), call) for node, call in calls.items()]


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

"""Running the plans of a batch's items together: one launch for each kernel of the graph."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from resample_ir.backends.llvm.plan.packing import aligned
from resample_ir.backends.ptx.kernel import MOST_NESTS, NestCode, compile_batch_kernel
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.executable import CudaExecutable
from resample_ir.runtime.cuda.kernels import loaded_kernel
from resample_ir.runtime.cuda.launches import BoundNest, Parameters
from resample_ir.runtime.cuda.queue import Queue

_MOST_ROWS = 65535  # of a grid


class Call(NamedTuple):
    executable: CudaExecutable
    buffers: list[int]


def can_join_batch(executable: CudaExecutable) -> bool:
    variants = (nest.code.variant for kernel in executable.kernels for nest in kernel.nests)
    return not executable.refusal and all(x.can_share_launch and not x.scatters for x in variants)


class BatchLauncher:
    """Its kernels have code for the variants of earlier batches too, so that a new mix needs no compiling."""

    def __init__(self) -> None:
        self._known: dict[tuple[Device, int], tuple[NestCode, ...]] = {}  # by the turn of the kernel

    def run(self, calls: Sequence[Call], queue: Queue) -> None:
        workspace = queue.allocate(sum(aligned(x.executable.workspace_bytes) for x in calls))
        for executable, buffers in calls:
            executable.prepare(queue)
            buffers.append(workspace)
            workspace += aligned(executable.workspace_bytes)
        device = calls[0].executable.device
        for turn, kernels in enumerate(zip_longest(*(x.executable.kernels for x in calls))):
            rows = [
                (nest, x.buffers)
                for x, kernel in zip(calls, kernels, strict=True)
                if kernel
                for nest in kernel.nests
            ]
            for codes in self._code_sets((device, turn), [nest.code for nest, _ in rows]):
                own = [row for row in rows if row[0].code in codes]
                for start in range(0, len(own), _MOST_ROWS):
                    _launch(codes, own[start : start + _MOST_ROWS], device, queue)

    def _code_sets(
        self, key: tuple[Device, int], needed: Sequence[NestCode]
    ) -> Iterator[tuple[NestCode, ...]]:
        """Mostly there is one."""
        codes = tuple(dict.fromkeys([*self._known.get(key, ()), *needed]))
        if len(codes) > MOST_NESTS:
            codes = tuple(dict.fromkeys(needed))
        self._known[key] = codes
        return (codes[start : start + MOST_NESTS] for start in range(0, len(codes), MOST_NESTS))


def _launch(
    codes: tuple[NestCode, ...], rows: Sequence[tuple[BoundNest, list[int]]], device: Device, queue: Queue
) -> None:
    width, table = 1 + max(code.count for code in codes), array("q")
    for nest, buffers in rows:
        first = len(table) + 1
        table.extend([codes.index(nest.code), *nest.words, *[0] * (width - 1 - len(nest.words))])
        for word, buffer, offset in nest.pointing:
            table[first + word] = buffers[buffer] + offset
    blocks, shared_bytes = max(nest.blocks for nest, _ in rows), max(nest.shared_bytes for nest, _ in rows)
    parameters = Parameters([queue.upload(np.frombuffer(table, np.int64)), 8 * width])
    parameters.launch(
        loaded_kernel(compile_batch_kernel, codes, device), blocks, len(rows), shared_bytes, queue.stream
    )

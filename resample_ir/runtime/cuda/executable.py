"""A plan with its code and its tables on one device."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from resample_ir.backends.llvm.plan.frame import LAUNCH, Word
from resample_ir.backends.llvm.plan.packing import aligned
from resample_ir.backends.ptx.kernel import NestCode, launch_groups
from resample_ir.ir.graph import Node, Value
from resample_ir.ir.types import Array
from resample_ir.runtime.cuda.device import Device
from resample_ir.runtime.cuda.driver import PER_THREAD_STREAM, call
from resample_ir.runtime.cuda.launches import BoundNest, Launch
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.cuda.tables import DeviceTables, SharedConstants
from resample_ir.runtime.planning.frames import Frame, words_at
from resample_ir.runtime.planning.plan import results_of, steps_of
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError


class BoundKernel(NamedTuple):
    node: Node
    nests: list[BoundNest]
    refusal: str | None  # what it means if it sets the workspace's first byte


class CudaExecutable:
    """Any number of threads may run it at once. `params` has the arguments that every call shares."""

    def __init__(
        self,
        frame: Frame,
        outputs: Sequence[Value],
        params: Mapping[int, Array],
        device: Device,
        shared: SharedConstants,
    ) -> None:
        self.device, self.results = device, results_of(frame, outputs)
        self.result_bytes = [result.type.nbytes for result in self.results]
        self._tables = DeviceTables(frame, params, device, shared)
        self._workspace, self.workspace_bytes = frame.words[Word.WORKSPACE], frame.words[Word.WORKSPACE_BYTES]
        self._intermediate_bytes = self.workspace_bytes
        self._ordered_streams: set[int] = set()  # those that are known to come after its upload
        self.kernels: list[BoundKernel] = []
        for step, launch, origin in steps_of(frame) if any(self.result_bytes) else ():
            if launch.tasks:
                if not (self.kernels and self.kernels[-1].node is origin.node):
                    self.kernels.append(BoundKernel(origin.node, [], origin.refusal))
                code = frame.script.recorder.linked[launch.kernel]
                words = words_at(step + 8 * len(LAUNCH), len(code.keys))
                self.kernels[-1].nests.append(self._bound(code, words, launch.tasks, launch.scratch_bytes))
        self.used = {x[1] for kernel in self.kernels for nest in kernel.nests for x in nest.pointing}
        self.refusal = next((kernel.refusal for kernel in self.kernels if kernel.refusal), None)
        self._atomic = next((x.node for x in self.kernels if x.nests[-1].code.variant.adds_atomically), None)
        if self.workspace_bytes == aligned(1) and not self.refusal:
            self.workspace_bytes = 0

    def _bound(self, code: NestCode, words: list[int], blocks: int, shared_bytes: int) -> BoundNest:
        pointing, constants = [], self._tables.constants
        for word in code.tables:
            words[word] = self._tables.moved(words[word])
        for word, offset in zip(code.buffers, words[code.count :], strict=False):
            if words[word] in constants:
                words[word] = constants[words[word]] + offset
            else:
                pointing.append((word, words[word], offset))
        if code.partials is not None:  # its word holds their size. They follow the intermediates
            pointing.append((code.partials, self._workspace, self._intermediate_bytes))
            self.workspace_bytes = max(self.workspace_bytes, self._intermediate_bytes + words[code.partials])
        return BoundNest(code, words[: code.count], pointing, blocks, shared_bytes, phases=words[-1])

    @cached_property
    def _launches(self) -> list[tuple[list[Launch], str | None]]:
        """For each kernel, with its refusal. A plan that only serves a batch never compiles them."""
        return [
            (
                [
                    Launch(nests[group.start : group.stop], self.device)
                    for group in launch_groups(tuple([nest.code for nest in nests]))
                ],
                refusal,
            )
            for _, nests, refusal in self.kernels
        ]

    @property
    def is_loaded(self) -> bool:
        return "_launches" in vars(self)

    def prepare(self, queue: Queue) -> None:
        """What has to come before its kernels."""
        if self._atomic:
            _refuse_if_deterministic(self._atomic)
        if queue.stream not in self._ordered_streams:
            self.device.order_after_uploads(queue.stream, queue.capturing)
            if queue.stream != PER_THREAD_STREAM:  # which is another stream in each thread
                self._ordered_streams.add(queue.stream)

    def run(self, buffers: list[int], queue: Queue) -> None:
        """`buffers` has the aligned address of each argument that is `used`, and of each result."""
        self.prepare(queue)
        buffers.append(workspace := self.workspace_bytes and queue.allocate(self.workspace_bytes))
        if self.refusal:
            call("cuMemsetD8Async", workspace, 0, 1, queue.stream)
        for launches, message in self._launches:
            for launch in launches:
                launch.run(buffers, queue.stream)
            if message and queue.read(range(workspace, workspace + 1))[0]:
                raise ResampleError(message)


def _refuse_if_deterministic(kernel: Node) -> None:
    """As PyTorch does for its own kernels that add atomically."""
    torch = sys.modules.get("torch")
    if torch and torch.are_deterministic_algorithms_enabled():
        message = (
            f"{kernel.place}: on a GPU, the gradient of a sampled or gathered image does not have a "
            "deterministic implementation, but you set torch.use_deterministic_algorithms(True); "
            "use warn_only=True, or the CPU"
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise ResampleError(message)
        warnings.warn(message, stacklevel=2)

"""A plan with its code compiled and its arguments packed, ready to run on this machine."""

import copy

import numpy as np

from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.cpu.driver import script
from resample_ir.backends.llvm.cpu.kernel import emit_kernel
from resample_ir.backends.llvm.cpu.pool import GRAINS_PER_THREAD, Step
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.ir.graph import Node
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.runtime.cpu.threads import shared_pool
from resample_ir.runtime.memory import address, aligned_copy, allocator
from resample_ir.runtime.plan import Piece, Plan, refusal
from resample_ir.support.errors import ResampleError


class _Call:
    """One launch. It owns the code and the tables that its `step` points to."""

    def __init__(self, piece: Piece, target: Target, threads: int) -> None:
        launch, self.node = piece.launch, piece.node
        self._compiled = loaded(emit_kernel, launch.variant, target)
        values = (launch.arguments[key] for key in self._compiled.facts)
        self._values = [aligned_copy(x) if isinstance(x, np.ndarray) else x for x in values]
        self._block = np.array(
            [address(x) if isinstance(x, np.ndarray) else x for x in self._values], np.int64
        )
        threads = min(threads, launch.tasks) if piece.parallel else 1
        self.step = Step(
            kernel=self._compiled.address(KERNEL_NAME),
            arguments=address(self._block),
            tasks=launch.tasks,
            scratch_bytes=launch.scratch_bytes,
            helpers=threads - 1,
            grain=max(launch.tasks // (threads * GRAINS_PER_THREAD), 1),
        )


class Executable:
    """Any number of threads may run it at once."""

    def __init__(self, plan: Plan, threads: int) -> None:
        self._pool, self._constants = shared_pool(), plan.constants
        self._layout = plan.workspace + 1 + len(plan.constants), plan.workspace, plan.workspace_bytes
        self._set_calls([_Call(piece, plan.target, threads) for piece in plan.pieces])
        steps = [call.step for call in self._calls]
        self._helpers = max((step.helpers for step in steps), default=0)
        scratch_bytes = max(((step.helpers + 1) * step.scratch_bytes for step in steps), default=0)
        workspace = TensorType(DType.U8, (CACHE_LINE + plan.workspace_bytes + scratch_bytes,))
        self.new_workspace = allocator(workspace, (1,))
        self.new_results = [allocator(*result) for result in plan.results]

    def _set_calls(self, calls: list[_Call]) -> None:
        self._calls = calls
        self._script = np.array(script([call.step for call in calls], *self._layout), np.int64)
        self._script_address = address(self._script)

    def by_kernel(self) -> dict[Node, "Executable"]:
        """Each kernel on its own, for a workspace that the kernels before it have filled."""
        parts = {call.node: copy.copy(self) for call in self._calls}
        for node, part in parts.items():
            part._set_calls([call for call in self._calls if call.node is node])
        return parts

    def run(self, arguments: list[Array], results: list[Array], workspace: Array) -> None:
        pool, arrays = self._pool, (*arguments, *results, workspace, *self._constants)
        if pool.helpers < self._helpers:
            pool.grow(self._helpers)
        if (refused := pool.run(pool.state, self._script_address, id(arrays))) >= 0:
            raise ResampleError(refusal(self._calls[refused].node))

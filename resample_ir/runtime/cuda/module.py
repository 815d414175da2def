"""A module whose kernels run on an NVIDIA GPU."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from resample_ir.backends.ptx.target import find_target, nearest_architecture
from resample_ir.ir.graph import Graph
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import returned
from resample_ir.runtime.batches import Item, places
from resample_ir.runtime.cuda.arguments import Arguments, listed_outs
from resample_ir.runtime.cuda.arrays import ALIGNMENT, DeviceArray, start_of
from resample_ir.runtime.cuda.batches import BatchLauncher, Call, can_join_batch
from resample_ir.runtime.cuda.device import Device, find_device
from resample_ir.runtime.cuda.executable import CudaExecutable
from resample_ir.runtime.cuda.familiar import FamiliarCall, likeness
from resample_ir.runtime.cuda.placing import PlacedCall, queue_for
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.cuda.tables import SharedConstants
from resample_ir.runtime.module import Module, must_be_split
from resample_ir.runtime.planning.backends import running_backend
from resample_ir.runtime.planning.writer import Backend
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.recent import Recent

_OLDEST = "sm_75"
_MOST_CONSTANTS = 1024


class CudaModule(Module):
    """A graph as GPU kernels. Call it as any module, or with torch CUDA tensors or CuPy arrays.

    Those are used in place, on their library's current stream, and the call does not wait for the kernels.
    Arrays on the host are copied to the device, and then so are the results back.
    """

    _TARGET = "cuda"
    _CODE_STAGES = ("llvm", "ptx")
    _MOST_PLANS = 128

    def __init__(self, graph: Graph, arch: str | None, strict: bool = False) -> None:
        self._prepare(graph, arch, None, strict)
        self._plans: Recent[CudaExecutable] = Recent(self._MOST_PLANS)
        self._familiar: Recent[FamiliarCall] = Recent(self._MOST_PLANS)
        self._constants, self._launcher = SharedConstants(_MOST_CONSTANTS), BatchLauncher()
        self._backends: dict[Device, Backend] = {}
        self._make = partial(cuda_module, arch=arch, strict=strict)
        if arch is not None:
            find_target(arch)

    def _call(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        signature, like = self._signature, None
        if out is not None:
            signature.refuse_tracked_out(inputs, named_inputs, out)
        elif values := signature.tracked(inputs, named_inputs):
            return returned(self._tracked(values), torch=False)
        elif not named_inputs and len(inputs) == signature.required:
            values = [*inputs, *[param.live and param.live() for param in signature.params.values()]]
            like = likeness(values, self._shape_inputs)
            familiar = self._familiar.get(like.key) if like else None
            if like and familiar and (results := familiar.run(values, like.buffers)):
                return returned(results, torch=False)
        outs = listed_outs(out, len(self._graph.outputs))
        arguments = Arguments(signature, inputs, named_inputs, outs)
        with queue_for(arguments) as queue:
            placed = PlacedCall(self._cuda_executable(arguments, queue), arguments, queue)
            placed.executable.run(placed.buffers, queue)
            placed.download(queue)
        if like and arguments.result_library:
            uploads = sorted(arguments.on_host.keys() & placed.executable.used)
            # A host array that had to be copied has other strides in the plan.
            if all(arguments.on_host[number] is values[number] for number in uploads):
                self._familiar.add(like.key, FamiliarCall(placed.executable, uploads))
        return placed.returned(outs, (*inputs, *named_inputs.values()))

    def _own_item(self, params: Mapping[str, Any], inputs: Sequence[Any]) -> Item:
        return Item(self._result_ranks, self._run_batch, (inputs, params))

    def _run_batch(self, items: Mapping[int, Item], batches: Sequence[Any] | None) -> dict[int, Any]:
        """The results of the items that can share their launches."""
        streams = defaultdict[object, dict[int, Arguments]](dict)
        outs: dict[int, Sequence[Any]] = {}
        for number, (ranks, _, (inputs, params), *_) in items.items():
            with located(f"item {number}"):
                outs[number] = places(batches, ranks, number) if batches else ()
                arguments = Arguments(self._signature, inputs, params, outs[number])
                arguments.refuse_overlap(batches or ())
            streams[arguments.device, arguments.library][number] = arguments
        placed = (pair for calls in streams.values() for pair in self._run_together(calls).items())
        return {number: call.returned(outs[number], items[number].arguments[0]) for number, call in placed}

    def _run_together(self, calls: Mapping[int, Arguments]) -> dict[int, PlacedCall]:
        """A graph could not replay the upload of their arguments, so none is run during a capture."""
        placed: dict[int, PlacedCall] = {}
        with queue_for(next(iter(calls.values()))) as queue:
            for number, arguments in () if queue.capturing else calls.items():
                with located(f"item {number}"):
                    queue.follow(arguments.on_device)
                    if can_join_batch(executable := self._cuda_executable(arguments, queue)):
                        placed[number] = PlacedCall(executable, arguments, queue)
            if placed:
                self._launcher.run([Call(x.executable, x.buffers) for x in placed.values()], queue)
            for call in placed.values():
                call.download(queue)
        return placed

    def _preview_target(self) -> Target:
        if self._arch is not None:
            return find_target(self._arch)
        try:
            return self._target_on(find_device(None))
        except ResampleError:  # there is no card to ask, and every newer one runs this PTX
            return find_target(_OLDEST)

    def _target_on(self, device: Device) -> Target:
        major, minor = device.capability
        card, needed = f"sm_{major}{minor}", self._arch or _OLDEST
        if _generation(card) < _generation(needed):
            usable = _generation(card) >= _generation(_OLDEST)
            advice = "compile with arch=None" if usable else 'use target="cpu"'
            raise ResampleError(f"{device} is an {card} card, too old for {needed} code; {advice}")
        return find_target(self._arch or nearest_architecture(major, minor))

    def _cuda_executable(self, arguments: Arguments, queue: Queue) -> CudaExecutable:
        device, arrays = arguments.device, arguments.arrays
        offsets = _offsets(arguments)
        parts: list[Hashable] = [device, *arguments.fixed, None, *offsets]
        for array in (*arrays, *arguments.outs):
            parts += array.dtype, array.shape, array.strides
        values = {number: _shape_values(arguments, number, queue) for number in self._shape_inputs}
        key = (*parts, *(array.tobytes() for array in values.values()))
        if executable := self._plans.get(key):
            return executable
        queue.refuse_capture("new sizes or strides need a plan", "call the module with such arrays first")
        if device not in self._backends:
            self._backends[device] = running_backend(self._target_on(device), threads=1)
        # Planning reads only the type, shape and strides of an array that sets no shapes.
        outlines = cast(list[Array], [values.get(number, array) for number, array in enumerate(arrays)])
        frame = self._planner.frame(
            outlines, cast(list[Array], arguments.outs), self._backends[device], tuple(offsets)
        )
        with device.planning:
            device.tidy()
            params, outputs = (
                {number: outlines[number] for number in arguments.fixed},
                self._planner.fused.outputs,
            )
            return self._plans.add(key, CudaExecutable(frame, outputs, params, device, self._constants))


def cuda_module(graph: Graph, arch: str | None, strict: bool = False) -> Module:
    if not must_be_split(graph, strict):
        return CudaModule(graph, arch, strict)
    from resample_ir.runtime.partitioned.cuda import SplitCudaModule

    return SplitCudaModule(graph, arch)


def _generation(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def _offsets(arguments: Arguments) -> list[int]:
    """How far each argument, and each of `out`, starts past an aligned address on the device."""
    offsets = [start_of(array) % ALIGNMENT for array in arguments.arrays]
    for number in arguments.fixed:
        offsets[number] = 0
    return offsets + [x.address % ALIGNMENT if isinstance(x, DeviceArray) else 0 for x in arguments.outs]


def _shape_values(arguments: Arguments, number: int, queue: Queue) -> Array:
    array = arguments.arrays[number]
    if not isinstance(array, DeviceArray):
        return array
    cause = f"{arguments.place(number)}: its values set shapes and must be read back"
    queue.refuse_capture(cause, "keep it on the host")
    return queue.read_array(array)

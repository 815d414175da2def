"""A module whose kernels run on an NVIDIA GPU."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from resample_ir.backends.ptx.target import find_target, nearest_architecture
from resample_ir.ir.graph import Graph
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.extern import has_externs, refuse_externs
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import note_written, returned
from resample_ir.runtime.cuda.arguments import Arguments, listed_outs
from resample_ir.runtime.cuda.arrays import ALIGNMENT, AnyArray, DeviceArray, start_of
from resample_ir.runtime.cuda.device import Device, find_device
from resample_ir.runtime.cuda.executable import CudaExecutable
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.memory import new_array
from resample_ir.runtime.module import STRICT_ADVICE, Module
from resample_ir.runtime.planning.backends import reading_backend
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch
from resample_ir.support.recent import Recent

_OLDEST = "sm_75"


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
        self._make = partial(cuda_module, arch=arch, strict=strict)
        if arch is not None:
            find_target(arch)

    def _call(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        if out is not None:
            self._signature.refuse_tracked_out(inputs, named_inputs, out)
        elif values := self._signature.tracked(inputs, named_inputs):
            return returned(self._tracked(values), torch=False)
        outs = listed_outs(out, len(self._graph.outputs))
        arguments = Arguments(self._signature, inputs, named_inputs, outs)
        with arguments.device:
            queue = Queue(arguments.device, arguments.library)
            try:
                queue.follow(arguments.on_device)
                executable = self._cuda_executable(arguments, queue)
                if queue.capturing:
                    _prepare_capture(executable, arguments, queue)
                results = _run(executable, arguments, queue)
            finally:
                queue.finish()
        if outs:
            note_written(outs)
            return returned(outs, torch=False)
        torch = not arguments.result_library and any(map(is_torch, (*inputs, *named_inputs.values())))
        return returned(results, torch)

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
        with device.planning:
            if executable := self._plans.get(key):  # another thread was quicker
                return executable
            # Planning reads only the type, shape and strides of an array that sets no shapes.
            outlines = cast(list[Array], [values.get(number, array) for number, array in enumerate(arrays)])
            backend = reading_backend(self._target_on(device), threads=1)
            plan = self._planner.plan(outlines, cast(list[Array], arguments.outs), backend, tuple(offsets))
            device.tidy()
            executable = CudaExecutable(plan, device, {n: outlines[n] for n in arguments.fixed})
            self._plans.add(key, executable)
        return executable


def cuda_module(graph: Graph, arch: str | None, strict: bool = False) -> Module:
    if strict:
        refuse_externs(graph, STRICT_ADVICE)
    if not has_externs(graph):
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


def _prepare_capture(executable: CudaExecutable, arguments: Arguments, queue: Queue) -> None:
    for number, array in enumerate((*arguments.arrays, *arguments.outs)):
        if number in executable.used and not isinstance(array, DeviceArray):
            cause = f"{arguments.place(number)}: it is on the host and must be copied"
            queue.refuse_capture(cause, f"move it to {arguments.device}")
    if executable.refusal:
        queue.refuse_capture(
            "the graph checks indices and waits for the answer", "call it outside the capture"
        )
    arguments.device.captured.add(executable)


def _run(executable: CudaExecutable, arguments: Arguments, queue: Queue) -> Sequence[Any]:
    """The results, which are complete once the queue's work is."""
    starts = [
        array.address
        if isinstance(array, DeviceArray)
        else queue.upload(array)
        if n in executable.used
        else 0
        for n, array in enumerate(arguments.arrays)
    ]
    results: list[Any] = []
    downloads: list[tuple[int, Array]] = []
    for number, ((type, strides), size) in enumerate(
        zip(executable.results, executable.result_bytes, strict=True)
    ):
        if library := arguments.result_library:
            result, start = library.empty(arguments.device.ordinal, type.dtype, type.sizes, strides, size)
        else:
            given: AnyArray | None = arguments.outs[number] if arguments.outs else None
            if isinstance(given, DeviceArray):
                result, start = given.owner, given.address
            else:
                start = queue.allocate(size)
                result = new_array(type, strides) if given is None else given
                downloads.append((start, result))
        results.append(result)
        starts.append(start)
    executable.run([start - start % ALIGNMENT for start in starts], queue)
    for start, result in downloads:
        queue.download(start, result)
    return results

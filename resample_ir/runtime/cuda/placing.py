"""Giving a call's arguments and results their places on a device, wherever they come from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import note_written, returned
from resample_ir.runtime.cuda.arguments import Arguments
from resample_ir.runtime.cuda.arrays import ALIGNMENT, AnyArray, DeviceArray
from resample_ir.runtime.cuda.executable import CudaExecutable
from resample_ir.runtime.cuda.queue import Queue
from resample_ir.runtime.memory import new_array
from resample_ir.support.hosts import is_torch


@contextmanager
def queue_for(arguments: Arguments) -> Iterator[Queue]:
    with arguments.device:
        queue = Queue(arguments.device, arguments.library)
        try:
            queue.follow(arguments.on_device)
            yield queue
        finally:
            queue.finish()


class PlacedCall:
    """`buffers` is what its executable runs on."""

    def __init__(self, executable: CudaExecutable, arguments: Arguments, queue: Queue) -> None:
        if queue.capturing:
            _prepare_capture(executable, arguments, queue)
        self.executable, self._library = executable, arguments.result_library
        starts = [x.address if isinstance(x, DeviceArray) else 0 for x in arguments.arrays]
        for number in arguments.on_host.keys() & executable.used:
            starts[number] = queue.upload(arguments.on_host[number])
        self._results: list[Any] = []
        self._downloads: list[tuple[int, Array]] = []
        for number, ((type, strides), size) in enumerate(
            zip(executable.results, executable.result_bytes, strict=True)
        ):
            given: AnyArray | None = arguments.outs[number] if arguments.outs else None
            if self._library:
                result, start = self._library.empty(
                    arguments.device.ordinal, type.dtype, type.sizes, strides, size
                )
            elif isinstance(given, DeviceArray):
                result, start = given.owner, given.address
            else:
                result, start = new_array(type, strides) if given is None else given, queue.allocate(size)
                self._downloads.append((start, result))
            self._results.append(result)
            starts.append(start)
        self.buffers = [start - start % ALIGNMENT for start in starts]

    def download(self, queue: Queue) -> None:
        for start, result in self._downloads:
            queue.download(start, result)

    def returned(self, outs: Sequence[Any], given: Sequence[Any]) -> Any:
        """Once the queue has finished."""
        if outs:
            note_written(outs)
            return returned(outs, torch=False)
        return returned(self._results, torch=not self._library and any(map(is_torch, given)))


def _prepare_capture(executable: CudaExecutable, arguments: Arguments, queue: Queue) -> None:
    for number, array in enumerate((*arguments.arrays, *arguments.outs)):
        if number in executable.used and not isinstance(array, DeviceArray):
            cause = f"{arguments.place(number)}: it is on the host and must be copied"
            queue.refuse_capture(cause, f"move it to {arguments.device}")
    if not executable.is_loaded:
        queue.refuse_capture("only map has run these sizes, so code must be loaded", "make such a call first")
    if executable.refusal:
        queue.refuse_capture(
            "the graph checks indices and waits for the answer", "call it outside the capture"
        )
    arguments.device.captured[id(executable)] = executable

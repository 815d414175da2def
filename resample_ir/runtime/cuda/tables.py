"""Bringing what a plan points to onto a device."""

import ctypes
from collections.abc import Mapping

from resample_ir.backends.llvm.plan.frame import ARENA, Word
from resample_ir.backends.llvm.plan.packing import aligned
from resample_ir.ir.types import Array
from resample_ir.runtime.cuda.device import Device, Resident
from resample_ir.runtime.memory import address
from resample_ir.runtime.planning.frames import Frame
from resample_ir.runtime.planning.plan import blocks_of, constants_of
from resample_ir.support.recent import Recent

_LARGEST_COPIED = 1 << 10  # bytes, of a constant that every plan has its own copy of

# A module's larger constants, by device, address and size. Each keeps that host memory alive.
SharedConstants = Recent[tuple[Resident, object]]


class DeviceTables:
    """One upload takes the plan's own memory, and its small constants. `params` are by buffer number."""

    def __init__(
        self, frame: Frame, params: Mapping[int, Array], device: Device, shared: SharedConstants
    ) -> None:
        cursor, self._kept = frame.words[Word.KEPT + ARENA.cursor], list[Resident]()
        runs = [(x.start, cursor - x.start if n == 0 else x.size) for n, x in enumerate(blocks_of(frame))]
        constants = dict(enumerate(constants_of(frame), frame.words[Word.WORKSPACE] + 1))
        constants |= {number: (address(array), array.nbytes) for number, array in params.items()}
        self._moves: list[tuple[int, int, int]] = []  # a start and a stop on the host, and the way from there
        for number, (start, size) in constants.items():
            if any(first <= start < first + length for first, length in runs):
                continue
            if size <= _LARGEST_COPIED:
                runs.append((start, size))
                continue
            key, owner = (device, start, size), params.get(number, frame.script)
            resident, _ = shared.get(key) or shared.add(key, (device.upload(start, size), owner))
            self._kept.append(resident)
            self._moves.append((start, start + size, resident.address - start))
        if data := b"".join([ctypes.string_at(start, size).ljust(aligned(size)) for start, size in runs]):
            self._kept.append(device.upload(data, len(data)))
            place = self._kept[-1].address
            for start, size in runs:
                self._moves.append((start, start + size, place - start))
                place += aligned(size)
        self.constants = {
            number: self.moved(start) if size else 0 for number, (start, size) in constants.items()
        }

    def moved(self, on_host: int) -> int:
        for start, stop, way in self._moves:
            if start <= on_host < stop:
                return on_host + way
        raise AssertionError("a plan points outside its own memory")

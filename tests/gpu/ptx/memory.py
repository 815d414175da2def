"""Device memory, and the checks on each kind of memory that a kernel touches."""

import itertools
import mmap

import numpy as np

# An allocation starts in the middle of its own slot of addresses, and no slot is used twice, so a stray
# or stale pointer lands in nothing. The addresses below the first slot belong to a kernel's variables.
SLOT_BITS = 38
FIRST_SLOT = 4
LARGEST_ALLOCATION = 1 << 36
LAZY_BYTES = 1 << 26  # from this size on, memory starts as untouched zero pages
GARBAGE = 0xCD
WIDEST = 32  # the bytes in the widest access

NOBODY, SEVERAL = -1, -2


class Fault(Exception):  # noqa: N818
    """Something that a GPU would refuse, or for which its result is undefined."""


class LaneFault(Fault):
    """A fault of the first thread where `bad` holds. The machine adds the line and the thread's name."""

    def __init__(self, message, threads, bad):
        super().__init__(message)
        self.thread = int(threads[np.argmax(bad)])


def padded(size):
    return max(-(-size // WIDEST), 1) * WIDEST


def storage(size, fill):
    size = padded(size)
    if size >= LAZY_BYTES or (size >= 1 << 20 and not fill):
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    return np.full(size, fill, np.uint8)


def cells(array, count):
    """`array` with each `count` elements as one. Accesses are aligned, so one index moves a whole access."""
    size = count * array.itemsize
    return array.view(f"u{size}" if size <= 8 else f"V{size}")


class Region:
    """Bytes that all threads see. Accesses are `size` bytes at cell `index`, one for each of `threads`."""

    def __init__(self, name, space, base, size, data):
        self.name, self.space, self.base, self.size, self.data = name, space, base, size, data

    def load(self, index, size, threads, nc):
        return cells(self.data, size).take(index)

    def store(self, index, size, threads, values):
        raise LaneFault(f"{self.name} is read-only", threads, True)


class Global(Region):
    """One launch's use of an allocation. `ld.global.nc` may not meet a store, whichever comes first."""

    def __init__(self, region):
        super().__init__(region.name, "global", region.base, region.size, region.data)
        self.marks = {}

    def load(self, index, size, threads, nc):
        if nc:
            self._mark("nc", "store", index, size, threads)
        return super().load(index, size, threads, nc)

    def store(self, index, size, threads, values):
        self._mark("store", "nc", index, size, threads)
        cells(self.data, size)[index] = values

    def _mark(self, mine, other, index, size, threads):
        if other in self.marks:
            met = cells(self.marks[other], size).take(index).view(bool).reshape(-1, size)
            if met.any():
                message = f"ld.global.nc reads bytes of {self.name} that the same launch writes"
                raise LaneFault(message, threads, met.any(axis=1))
        if mine not in self.marks:
            self.marks[mine] = storage(self.size, 0)
        cells(self.marks[mine], size)[index] = cells(np.ones(size, np.uint8), size)


class Private(Region):
    """A variable with a copy for each group of `sharers` threads."""

    def __init__(self, name, space, base, size, count, sharers=1):
        super().__init__(name, space, base, size, storage(padded(size) * (count // sharers), GARBAGE))
        self.sharers = sharers

    def locate(self, index, size, threads):
        return index + threads // self.sharers * (padded(self.size) // size)

    def load(self, index, size, threads, nc):
        return cells(self.data, size).take(self.locate(index, size, threads))

    def store(self, index, size, threads, values):
        cells(self.data, size)[self.locate(index, size, threads)] = values


class Shared(Private):
    """Records who wrote and who read each byte since the last barrier, so no order hides a race."""

    def __init__(self, name, base, size, count, sharers):
        super().__init__(name, "shared", base, size, count, sharers)
        self.blank = np.ones(len(self.data), bool)
        self.barrier()

    def barrier(self):
        self.writer = self.reader = None
        self.reads = []  # most stretches between barriers only read, and never need `reader` filled in

    def load(self, index, size, threads, nc):
        index = self.locate(index, size, threads)
        blank = cells(self.blank, size).take(index).view(bool)
        if blank.any():
            message = f"reads bytes of {self.name} that were never written, or not before a barrier"
            raise LaneFault(message, threads, blank.reshape(-1, size).any(axis=1))
        if self.writer is not None:
            self._check(self.writer, "wrote", index, size, threads)
        self.reads.append((index, size, threads))
        if len(self.reads) > 256:
            self._record_reads()
        return cells(self.data, size).take(index)

    def store(self, index, size, threads, values):
        index = self.locate(index, size, threads)
        self._record_reads()
        if self.reader is not None:
            self._check(self.reader, "read", index, size, threads)
        if self.writer is None:
            self.writer = np.full(len(self.data), NOBODY, np.int16)
        self._check(self.writer, "wrote", index, size, threads)
        cells(self.writer, size)[index] = cells(self._names(threads, size), size)
        # Of the threads that store to one place in this very instruction, only one is now on record.
        self._check(self.writer, "wrote", index, size, threads)
        cells(self.blank, size)[index] = cells(np.zeros(size, bool), size)
        cells(self.data, size)[index] = values

    def _names(self, threads, size):
        return np.repeat((threads % self.sharers).astype(np.int16), size)

    def _others(self, record, index, size, names):
        found = cells(record, size).take(index).view(np.int16)
        return found, (found != NOBODY) & (found != names)

    def _check(self, record, verb, index, size, threads):
        found, clash = self._others(record, index, size, self._names(threads, size))
        if clash.any():
            other = found[clash.argmax()]
            who = "another thread" if other == SEVERAL else f"thread number {other} of the block"
            message = f"race on {self.name}: {who} {verb} these bytes, with no barrier between"
            raise LaneFault(message, threads, clash.reshape(-1, size).any(axis=1))

    def _record_reads(self):
        for index, size, threads in self.reads:
            if self.reader is None:
                self.reader = np.full(len(self.data), NOBODY, np.int16)
            names = self._names(threads, size)
            _, before = self._others(self.reader, index, size, names)
            cells(self.reader, size)[index] = cells(names, size)
            _, now = self._others(self.reader, index, size, names)
            shared = np.flatnonzero(before | now)
            self.reader[index[shared // size] * size + shared % size] = SEVERAL
        self.reads = []


class Memory:
    """A device's global memory."""

    def __init__(self):
        self._regions = {}
        self._slots = itertools.count(FIRST_SLOT)

    def allocate(self, size):
        if not 0 <= size <= LARGEST_ALLOCATION:
            raise MemoryError(f"cannot allocate {size} bytes")
        slot = next(self._slots)
        base = (slot << SLOT_BITS) + (1 << SLOT_BITS - 1) + 256  # no more aligned than CUDA promises
        name = f"the allocation at {base:#x}"
        self._regions[slot] = Region(name, "global", base, int(size), storage(int(size), GARBAGE))
        return base

    def free(self, address):
        region = self.find(address)
        if region is None or region.base != address:
            raise Fault(f"{address:#x} is not the start of a live allocation")
        del self._regions[region.base >> SLOT_BITS]

    def find(self, address):
        """The live allocation that `address` is in or near, if any."""
        return self._regions.get(int(address) >> SLOT_BITS)

    def view(self, address, size):
        region = self.find(address)
        if region is None or not 0 <= (start := int(address) - region.base) <= start + size <= region.size:
            raise Fault(f"{size} bytes at {address:#x} are out of bounds of every live allocation")
        return region.data[start : start + size]

    def write(self, address, data):
        data = data.tobytes() if isinstance(data, np.ndarray) else memoryview(data).tobytes()
        self.view(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def read(self, address, size):
        return self.view(address, size).tobytes()

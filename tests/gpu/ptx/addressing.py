"""Gives a kernel's variables addresses, and takes each thread's access to the region that holds it."""

import numpy as np

from .memory import FIRST_SLOT, SLOT_BITS, Global, LaneFault, cells

# What `cvta` adds. The windows differ, so a missing or wrong `cvta` gives an unmapped address.
WINDOWS = {None: 0, "global": 0, "shared": 1 << 32, "local": 2 << 32, "param": 3 << 32, "const": 4 << 32}
VARIABLE_BITS = 22


def place(variables):
    """Each variable's address in its own space. Gaps keep an overrun from reaching the next one."""
    addresses, dynamic = {}, None
    for slot, variable in enumerate(variables, 1):
        addresses[variable] = (slot << VARIABLE_BITS) + (1 << VARIABLE_BITS - 1)
        if variable.size is None:  # all dynamic arrays are the same bytes
            addresses[variable] = dynamic = dynamic or addresses[variable]
    return addresses


class AddressMap:
    """The regions of one launch. Addresses are int64 arrays, with one element if all threads agree."""

    def __init__(self, memory):
        self.memory, self.variables, self.allocations = memory, {}, {}

    def add(self, region):
        self.variables[region.base >> VARIABLE_BITS] = region

    def load(self, space, addresses, size, threads, nc):
        parts = list(self._split(space, addresses, size, threads))
        if len(parts) == 1:
            region, index, _ = parts[0]
            return region.load(index, size, threads, nc)
        values = cells(np.empty(len(threads) * size, np.uint8), size)
        for region, index, part in parts:
            values[part] = region.load(index, size, threads[part], nc)
        return values

    def store(self, space, addresses, size, threads, values):
        for region, index, part in self._split(space, addresses, size, threads):
            region.store(index, size, threads[part], values[part])

    def _find(self, address):
        if address < FIRST_SLOT << SLOT_BITS:
            return self.variables.get(address >> VARIABLE_BITS)
        region = self.memory.find(address)
        if region and region not in self.allocations:
            self.allocations[region] = Global(region)
        return self.allocations.get(region)

    def _split(self, space, addresses, size, threads):
        """Yields each region that is touched, the cells in it, and which of the threads go there."""
        window = WINDOWS[space]
        if np.bitwise_or.reduce(addresses) & size - 1:
            bad = addresses & size - 1 != 0
            raise LaneFault(f"misaligned access of {size} bytes at {addresses[bad][0]:#x}", threads, bad)
        rest, part = None, slice(None)
        while True:
            first = 0 if rest is None else rest.argmax()
            address = int(addresses[first])
            region = self._find(address + window)
            if region is None or space not in (None, region.space):
                message = f"{address % 2**64:#x} is out of bounds of all {space or 'generic'} memory"
                raise LaneFault(message, threads[first:], True)
            offsets = addresses - (region.base - window)
            if not 0 <= offsets[first] <= region.size - size:
                message = f"{size} bytes at offset {offsets[first]} are out of bounds of {region.name}"
                raise LaneFault(f"{message}, which has {region.size}", threads[first:], True)
            inside = offsets.view(np.uint64) <= region.size - size
            if rest is not None or not inside.all():
                part, rest = inside, ~inside if rest is None else rest & ~inside
            yield region, offsets[part] >> size.bit_length() - 1, part
            if rest is None or not rest.any():
                return

"""Launches a kernel: batches of whole blocks run together, one NumPy lane for each thread."""

import math

import numpy as np

from .addressing import WINDOWS, AddressMap, place
from .decoder import decode
from .instructions import dtype_of
from .memory import GARBAGE, Fault, Global, LaneFault, Private, Region, Shared, storage
from .parser import SPECIALS, parse

GRID_LIMITS = (2**31 - 1, 65535, 65535)
BLOCK_LIMITS = (1024, 1024, 64)
THREAD_LIMIT = 1024
SHARED_LIMIT = 48 * 1024
BATCH_THREADS = 1 << 14  # enough to hide Python's overhead, and few enough for registers to stay in cache
BATCH_BYTES = 1 << 23  # of shared and local memory


class Kernel:
    """One entry of a PTX module, decoded once and launched any number of times."""

    step_limit = 10_000_000  # instructions in one batch, so that an endless loop fails instead of hanging

    def __init__(self, text, name):
        self.entry = parse(text, name)
        self.addresses = place(self.entry.variables)
        self.runs = decode(self.entry, self.addresses)
        self.parameter_sizes = [x.size for x in self._variables("param")]
        garbage = np.full(8, GARBAGE, np.uint8)
        undefined = {bits: garbage.view(dtype_of(f"b{bits}"))[:1] for bits in (8, 16, 32, 64)}
        self.undefined = [undefined.get(x.bits, np.ones(1, bool)) for x in self.entry.registers]
        self.statics = [self._region(x, x.data) for x in self._variables("global", "const")]

    def launch(self, memory, grid, block, shared_bytes=0, parameters=()):
        grid, block = tuple(map(int, grid)), tuple(map(int, block))
        parameters = [bytes(x) for x in parameters]
        shared = int(shared_bytes) + sum(x.size or 0 for x in self._variables("shared"))
        self._check(grid, block, shared_bytes, shared, [len(x) for x in parameters])
        map_ = AddressMap(memory)
        for region in self.statics:
            map_.add(Global(region) if region.space == "global" else region)
        for variable, data in zip(self._variables("param"), parameters, strict=True):
            map_.add(self._region(variable, data))

        threads, blocks = math.prod(block), math.prod(grid)
        footprint = shared + threads * sum(x.size for x in self._variables("local"))
        step = max(min(BATCH_THREADS // threads, BATCH_BYTES // (footprint + 1)), 1)
        for first in range(0, blocks, step):
            batch = Batch(self, map_, grid, block, range(first, min(first + step, blocks)), shared_bytes)
            for x in self._variables("local"):
                map_.add(Private(f"local `{x.name}`", "local", self._base(x), x.size, batch.count))
            for x in self._variables("shared"):
                size = int(shared_bytes) if x.size is None else x.size
                batch.shared.append(Shared(f"shared `{x.name}`", self._base(x), size, batch.count, threads))
                map_.add(batch.shared[-1])
            with np.errstate(all="ignore"):
                batch.run()

    def _variables(self, *spaces):
        return [x for x in self.entry.variables if x.space in spaces]

    def _base(self, variable):
        return self.addresses[variable] + WINDOWS[variable.space]

    def _region(self, x, data):
        region = Region(f"{x.space} `{x.name}`", x.space, self._base(x), x.size, storage(x.size, 0))
        region.data[: len(data)] = np.frombuffer(data, np.uint8)
        return region

    def _check(self, grid, block, dynamic, shared, sizes):
        for name, shape, limits in ("grid", grid, GRID_LIMITS), ("block", block, BLOCK_LIMITS):
            if not all(1 <= n <= limit for n, limit in zip(shape, limits, strict=True)):
                raise Fault(f"the {name} {shape} is outside the limits (1, 1, 1) to {limits}")
        bounds = self.entry.bounds
        limit = min(THREAD_LIMIT, math.prod(bounds.get("maxntid", [THREAD_LIMIT])))
        if math.prod(block) > limit:
            raise Fault(f"the block {block} is over the limit of {limit} threads")
        if block != bounds.get("reqntid", block):
            raise Fault(f"the block {block} is not the kernel's .reqntid {bounds['reqntid']}")
        if dynamic < 0 or shared > SHARED_LIMIT:
            raise Fault(f"{shared} bytes of shared memory are outside the limit of {SHARED_LIMIT}")
        if sizes != self.parameter_sizes:
            raise Fault(f"the parameters have {sizes} bytes, and the kernel takes {self.parameter_sizes}")


def _coordinates(numbers, shape):
    return numbers % shape[0], numbers // shape[0] % shape[1], numbers // (shape[0] * shape[1])


class Batch:
    """Some blocks of a launch. Threads at the earliest run go first, so that branches join up again."""

    def __init__(self, kernel, map_, grid, block, blocks, shared_bytes):
        self.kernel, self.map, self.shared = kernel, map_, []
        self.block_size = math.prod(block)
        self.count = len(blocks) * self.block_size
        self.everyone = np.arange(self.count)
        within = np.arange(self.block_size, dtype=np.uint32)
        tid = [np.tile(x, len(blocks)) for x in _coordinates(within, block)]
        ctaid = [x.repeat(self.block_size) for x in _coordinates(np.arange(blocks.start, blocks.stop), grid)]
        warp = [np.tile(x, len(blocks)) for x in (within % 32, within // 32)]
        self.registers = list(kernel.undefined)
        for i, value in enumerate([*tid, *block, *ctaid, *grid, *warp, shared_bytes]):
            value = np.array(value, np.uint32, ndmin=1)
            self.registers[i] = value[:1] if (value == value[0]).all() else value
        self.ready = {0: np.ones(self.count, bool)}  # the threads at the top of each run
        self.waiting = {}  # the threads at the barrier that ends each run
        self.mask = None  # the threads that are executing
        self.diverged = False  # whether any others are alive, whose registers must be kept
        self._active = self._stand_ins = None

    def run(self):
        runs, steps, instruction = self.kernel.runs, 0, None
        registers, undefined = self.registers, self.kernel.undefined
        try:
            while self.ready:
                number = min(self.ready)
                run = runs[number]
                self._focus(self.ready.pop(number), bool(self.ready or self.waiting))
                for instruction, step, dead in run.steps:  # noqa: B007
                    step(self)
                    for index in dead:
                        registers[index] = undefined[index]
                instruction = run.end or instruction
                steps += len(run.steps) + 1
                if steps > self.kernel.step_limit:
                    raise LaneFault(f"still running after {steps} instructions", self.everyone, self.mask)
                self._leave(number, run)
                if not self.ready:
                    self._release()
        except LaneFault as fault:
            raise self._fault(instruction, fault.thread, fault) from None

    def where(self, condition, step):
        """Executes a predicated instruction."""
        saved, mask = (self.mask, self.diverged), self.mask & condition
        if mask.any():
            self._focus(mask, True)
            step(self)
            self._focus(*saved)

    def active(self):
        if self._active is None:
            self._active = self.everyone if self.mask.all() else np.flatnonzero(self.mask)
        return self._active

    def stand_ins(self):
        """A thread for every lane. Idle lanes repeat an active thread's load, so results stay in place."""
        if self._stand_ins is None:
            everyone, mask = self.everyone, self.mask
            self._stand_ins = everyone if mask.all() else np.where(mask, everyone, mask.argmax())
        return self._stand_ins

    def pick(self, values, threads):
        if len(values) == 1:
            return np.broadcast_to(values, len(threads))
        return values if threads is self.everyone else values.take(threads)

    def _focus(self, mask, diverged):
        if mask is not self.mask:
            self.mask, self._active, self._stand_ins = mask, None, None
        self.diverged = diverged

    def _leave(self, number, run):
        mask = self.mask
        if run.guard:
            condition = run.guard(self)
            taken = mask & condition
            if not taken.any():
                self._send(number + 1, mask)
                return
            if (rest := mask & ~condition).any():
                self._send(number + 1, rest)
                mask = taken
        if run.kind == "next":
            self._send(number + 1, mask)
        elif run.kind == "barrier":
            self.waiting[number] = mask | self.waiting.get(number, False)
        elif run.kind == "trap":
            raise LaneFault("trap", self.everyone, mask)
        elif run.selector:
            choice = run.selector(self)
            if (bad := mask & (choice >= len(run.targets))).any():
                raise LaneFault("the index is out of bounds of the jump table", self.everyone, bad)
            for i, target in enumerate(run.targets):
                if (part := mask & (choice == i)).any():
                    self._send(target, part)
        elif run.kind == "branch":
            self._send(run.targets[0], mask)

    def _send(self, number, mask):
        run = self.kernel.runs[number]
        # Threads with only `ret` left to do go now, or the others would run masked until the end.
        if run.steps or run.guard or run.kind != "exit":
            self.ready[number] = self.ready[number] | mask if number in self.ready else mask

    def _release(self):
        """Nobody can run, so each block must be wholly at one barrier or wholly finished."""
        runs = self.kernel.runs
        for number, mask in self.waiting.items():
            peers = [m for n, m in self.waiting.items() if runs[n].barrier == runs[number].barrier]
            arrived = np.logical_or.reduce(peers).reshape(-1, self.block_size)
            missing = mask.reshape(arrived.shape).any(axis=1, keepdims=True) & ~arrived
            if missing.any():
                thread = int(missing.argmax())
                at = [f"waits at {runs[n].end}" for n, m in self.waiting.items() if m[thread]]
                message = f"never reaches this barrier, because it {at[0] if at else 'has exited'}"
                raise self._fault(runs[number].end, thread, message)
        for number, mask in self.waiting.items():
            self._send(number + 1, mask)
        self.waiting = {}
        for region in self.shared:
            region.barrier()

    def _fault(self, instruction, thread, message):
        def special(name):
            values = [self.registers[SPECIALS.index(f"%{name}.{axis}")] for axis in "xyz"]
            return tuple(int(x[thread % len(x)]) for x in values)

        return Fault(f"{instruction}, thread {special('tid')} of block {special('ctaid')}: {message}")

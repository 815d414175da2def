"""Turns a parsed entry into straight runs of closures, each of which executes one instruction on a batch.

A register's value is an array that is never modified, with one element if all threads agree.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from .addressing import WINDOWS
from .instructions import dtype_of, join, lookup, pack, unpack
from .memory import cells
from .parser import SPECIALS, Address, Instruction, Not, ParseError, Register, Variable, width

CONTROL = re.compile(
    r"bra(\.uni)?|brx\.idx(\.uni)?|ret|exit|trap|bar(\.cta)?\.sync|barrier(\.cta)?\.sync(\.aligned)?"
)
ACCESS = re.compile(
    r"(?P<name>ld|ldu|st)(?:\.volatile|\.weak)?(?:\.(?P<space>global|shared|local|param|const))?"
    r"(?:\.(?:ca|cg|cs|lu|cv|wb|wt))?(?P<nc>\.nc)?(?:\.L1::(?:no_allocate|evict_(?:normal|first|last)))?"
    r"(?:\.L2::(?:64|128|256)B)?(?:\.v(?P<count>[248]))?\.(?P<type>[bus](?:8|16|32|64)|f32|f64)"
)
ATOMIC_ADD = re.compile(r"atom(?:\.relaxed)?(?:\.(?:gpu|sys))?(?:\.(global))?\.add\.(f32|f64)")
CVTA = re.compile(r"cvta(\.to)?\.(global|shared|local|param|const)\.u64")


@dataclass
class Run:
    """Instructions that are only entered at the top, and the control instruction that ends them, if any."""

    steps: list = field(default_factory=list)  # (instruction, closure, registers to release afterwards)
    end: Instruction | None = None
    kind: str = "next"  # or "branch", "exit", "trap", "barrier"
    guard: object = None
    targets: list = field(default_factory=list)
    selector: object = None  # a jump table's index
    barrier: object = None  # equal for barriers that wait for each other


def decode(entry, addresses):
    """The runs in program order. The last one is empty and exits."""
    instructions = entry.instructions
    after = {i + 1 for i, x in enumerate(instructions) if CONTROL.fullmatch(x.opcode)}
    starts = sorted({0, len(instructions), *after, *entry.labels.values()})
    run_at = {start: i for i, start in enumerate(starts)}
    bodies = [instructions[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)]
    decoder = _Decoder(entry, addresses, {name: run_at[i] for name, i in entry.labels.items()}, bodies)
    runs = [decoder.run(body) for body in bodies]
    runs[-1].kind = "exit"
    return runs


def _flat(operands):
    return [x for operand in operands for x in (operand if isinstance(operand, list) else [operand])]


def _registers(operands):
    for x in _flat(operands):
        x = x.base if isinstance(x, Address) else x.register if isinstance(x, Not) else x
        if isinstance(x, Register):
            yield x.index


def _temporaries(bodies):
    """The last use of each register that lives within one run.

    Threads outside the run cannot see such a register, so writing it needs no mask, and releasing it
    keeps a long kernel's working set in cache.
    """
    home, last = {}, {}
    for number, body in enumerate(bodies):
        for x in body:
            outputs = 0 if CONTROL.fullmatch(x.opcode) or x.opcode.startswith("st.") else 1
            for index in _registers([x.guard, *x.operands[outputs:]]):
                home[index] = number if home.get(index) == number else None
                last[index] = x
            for index in _registers(x.operands[:outputs]):
                # A predicated write keeps the old value in some threads, so it needs its mask.
                home[index] = number if home.get(index, number) == number and not x.guard else None
                last[index] = x
    return {index: x for index, x in last.items() if home[index] is not None}


class _Decoder:
    def __init__(self, entry, addresses, labels, bodies):
        self.entry, self.addresses, self.labels = entry, addresses, labels
        self.temporaries = _temporaries(bodies)

    def run(self, body):
        run = Run()
        for x in body:
            try:
                if CONTROL.fullmatch(x.opcode):
                    self.control(run, x)
                else:
                    dead = [i for i in _registers(x.operands) if self.temporaries.get(i) is x]
                    run.steps.append((x, self.guarded(x.guard, self.step(x)), dead))
            except ValueError as error:
                raise ParseError(f"{x}: {error}") from None
        return run

    def control(self, run, x):
        run.end, run.guard = x, x.guard and self.reader(x.guard, "pred")
        match x.opcode.split(".")[0], x.operands:
            case "bra", [str(label)] if label in self.labels:
                run.kind, run.targets = "branch", [self.labels[label]]
            case "brx", [index, str(table)] if set(self.entry.jump_tables.get(table, "?")) <= set(
                self.labels
            ):
                run.kind, run.selector = "branch", self.reader(index, "u32")
                run.targets = [self.labels[label] for label in self.entry.jump_tables[table]]
            case (("ret" | "exit" | "trap") as name, []):
                run.kind = "trap" if name == "trap" else "exit"
            case (("bar" | "barrier") as name, [int(number)]) if 0 <= number < 16:
                # An aligned barrier has to be the same instruction for the whole block.
                aligned = name == "bar" or x.opcode.endswith("aligned")
                run.kind, run.barrier = "barrier", (number, id(x) if aligned else None)
            case _:
                raise ValueError("unknown label or unsupported operands")

    def guarded(self, guard, step):
        if guard is None:
            return step
        condition = self.reader(guard, "pred")
        return lambda batch: batch.where(condition(batch), step)

    def step(self, x):
        if match := ACCESS.fullmatch(x.opcode):
            return self.access(x, **match.groupdict())
        if match := ATOMIC_ADD.fullmatch(x.opcode):
            return self.atomic_add(x, *match.groups())
        outputs, inputs = _flat(x.operands[:1]), _flat(x.operands[1:])
        if match := CVTA.fullmatch(x.opcode):
            shift = -WINDOWS[match[2]] if match[1] else WINDOWS[match[2]]
            results, types, function = ["s64"], ["s64"], lambda a: a + shift
        elif x.opcode in ("mov.b16", "mov.b32", "mov.b64") and len(outputs) * len(inputs) in (2, 4):
            whole = x.opcode[4:]
            lane = f"b{max(width(whole) // (len(outputs) * len(inputs)), 8)}"
            if len(inputs) > 1:
                results, types, function = [whole], [lane] * len(inputs), join
            else:
                results, types, function = [lane] * len(outputs), [whole], lambda a: unpack(a, dtype_of(lane))
        else:
            results, types, function = lookup(x.opcode)
            if len(inputs) == 3 and re.fullmatch(r"(min|max)\..*f32", x.opcode):  # from sm_100 on
                types, function = ["f32"] * 3, lambda a, b, c, pair=function: pair(pair(a, b), c)
        if (len(outputs), len(inputs)) != (len(results), len(types)):
            raise ValueError(f"expected {len(results)} results and {len(types)} operands")
        loose = x.opcode.startswith("cvt.")
        readers = [self.reader(*pair, loose) for pair in zip(inputs, types, strict=True)]
        writers = [self.writer(*pair, loose) for pair in zip(outputs, results, strict=True)]
        if len(writers) == 1:
            write = writers[0]
            return lambda batch: write(batch, function(*[read(batch) for read in readers]))

        def step(batch):
            for write, value in zip(writers, function(*[read(batch) for read in readers]), strict=True):
                write(batch, value)

        return step

    def atomic_add(self, x, space, type):
        """Threads that meet at one address take turns."""
        old, address, term = x.operands
        dtype, locate = np.dtype(f"float{width(type)}"), self.address(address, space)
        read, write = self.reader(term, type), self.writer(old, type, loose=False)

        def add(batch):
            threads, size = batch.active(), dtype.itemsize
            addresses, terms = (batch.pick(get(batch), threads) for get in (locate, read))
            waiting = np.arange(len(threads))
            while waiting.size:
                turn = waiting[np.unique(addresses[waiting], return_index=True)[1]]
                before = batch.map.load(space, addresses[turn], size, threads[turn], False).view(dtype)
                batch.map.store(
                    space, addresses[turn], size, threads[turn], cells(before + terms[turn].view(dtype), 1)
                )
                waiting = np.setdiff1d(waiting, turn)
            write(batch, np.full(1, np.nan, dtype))  # no kernel reads what was there before

        return add

    def access(self, x, name, space, nc, count, type):
        count, dtype = int(count or 1), dtype_of(type)
        size = count * dtype.itemsize
        address, *values = _flat(x.operands if name == "st" else [*x.operands[1:], *x.operands[:1]]) or [None]
        if not isinstance(address, Address) or len(values) != count or size > 32:
            raise ValueError(f"expected an address and {count} values of at most 32 bytes in all")
        if nc and (name, space) != ("ld", "global"):
            raise ValueError(".nc is only for ld.global")
        locate = self.address(address, space)
        if name == "st":
            readers = [self.reader(value, type, loose=True) for value in values]

            def store(batch):
                data = cells(pack(*[read(batch) for read in readers]).ravel(), count)
                threads = batch.active()
                batch.map.store(
                    space, batch.pick(locate(batch), threads), size, threads, batch.pick(data, threads)
                )

            return store
        writers = [self.writer(value, type, loose=True) for value in values]
        nc = bool(nc) or name == "ldu"

        def load(batch):
            addresses, threads = locate(batch), batch.stand_ins()
            if len(addresses) > 1:
                addresses = batch.pick(addresses, threads)
            lanes = unpack(batch.map.load(space, addresses, size, threads, nc), dtype)
            for write, lane in zip(writers, lanes, strict=True):
                write(batch, lane)

        return load

    def address(self, address, space):
        base, offset = address.base, address.offset
        if isinstance(base, Variable) and space is None:
            offset += WINDOWS[base.space]
        if isinstance(base, Register) and base.bits == 32 and space not in (None, "global"):
            short = self.reader(base, "u32")
            return lambda batch: (short(batch) + offset % 2**32).astype(np.int64)
        read = self.reader(base, "s64")
        return (lambda batch: read(batch) + offset) if offset else read

    def check(self, register, type, loose):
        """Only ld, st and cvt are `loose`: they take registers wider than their type."""
        if not isinstance(register, Register):
            raise ValueError(f"expected a register, not {register}")
        if register.bits != width(type) and not (loose and register.bits > width(type)):
            raise ValueError(f"{register.name} is the wrong size for .{type}")

    def reader(self, operand, type, loose=False):
        dtype = dtype_of(type)
        if isinstance(operand, Not) and type == "pred":
            read = self.reader(operand.register, type)
            return lambda batch: ~read(batch)
        if isinstance(operand, Variable):
            operand = self.addresses[operand]
        if isinstance(operand, int | np.floating):
            constant = _constant(operand, type)
            return lambda batch: constant
        self.check(operand, type, loose)
        index = operand.index
        if operand.bits > width(type):
            return lambda batch: batch.registers[index].astype(dtype)
        if dtype.kind == "i":
            return lambda batch: batch.registers[index].view(dtype)
        return lambda batch: batch.registers[index]

    def writer(self, register, type, loose):
        if register is None:
            return lambda batch, value: None
        self.check(register, type, loose)
        if register.name in SPECIALS:
            raise ValueError(f"{register.name} is read-only")
        index, dtype = register.index, dtype_of("pred" if type == "pred" else f"b{register.bits}")
        widen, lasting = register.bits > width(type), index not in self.temporaries

        def write(batch, value):
            value = value.astype(dtype) if widen else value.view(dtype)
            if lasting and batch.diverged:
                value = np.where(batch.mask, value, batch.registers[index])
            batch.registers[index] = value

        return write


def _constant(value, type):
    dtype = dtype_of(type)
    if type == "pred":
        return np.array([value != 0])
    if isinstance(value, int) and "f" not in type:
        return np.array([value % (1 << width(type))], f"u{dtype.itemsize}").view(dtype)
    if isinstance(value, int) or type not in ("f32", "f64", "b32", "b64"):
        raise ValueError(f"{value} is not a .{type} constant")
    return np.array([value]).astype(f"f{dtype.itemsize}").view(dtype)

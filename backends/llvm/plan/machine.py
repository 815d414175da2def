"""The machine that replays a planner's recordings. It is compiled once, and scripts are only data.

A script runs a thousand or two instructions, once for each new size. Compiling it would save a few
microseconds of that, and would cost a tenth of a second whenever a call records something new.

    plan(frame, scope)      make a plan in a cleared frame, and give its `Outcome`
    release(frame)          free it
    execute(frame, instructions, first, stop)
                            write those registers, while a recording is being made

    enter(scope):
        for each recording of the scope:
            for each instruction n:  register[n] = its meaning      `ENTER` calls enter; a `GUARD` may fail
            if it ran to its end:    free what it borrowed, and return PLANNED
            if a guard failed:       drop its launches and its memory, and try the next
            otherwise:               return why it stopped
        return MISSED                                               Python then records one more
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.plan import arenas
from resample_ir.backends.llvm.plan.frame import LAUNCH, Outcome, Word
from resample_ir.ir.late.script import BASE, HEADER_WORDS, LENGTH, NEXT, Opcode
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType

_SPARE_REGISTERS = 2048  # for the scopes that a recording enters
_I64, _F64 = DType.I64, DType.F64


def emit_machine(_: None, target: Target) -> tuple[Any, None]:
    module = ir.Module("machine")
    arenas.emit_arenas(module, target)
    # These two call each other.
    execute = Builder(
        module, "execute", {"frame": None, "code": None, "first": _I64, "stop": _I64}, target, _I64
    )
    enter = Builder(module, "enter", {"frame": None, "scope": None}, target, _I64)
    _emit_execute(execute)
    _emit_enter(enter)
    _emit_plan(Builder(module, "plan", {"frame": None, "scope": None}, target, _I64))
    _emit_release(Builder(module, "release", {"frame": None}, target))
    return module, None


def _emit_plan(b: Builder) -> None:
    """After a miss the frame stays as it is, since its registers are the example for the next recording."""
    frame, scope = b.parameters
    frame.set_word(Word.LAST_STEP, frame + 8 * Word.FIRST_STEP)
    arenas.reserve(frame, Word.KEPT)
    arenas.reserve(frame, Word.BORROWED)
    status = b.call_function("enter", _I64, frame, scope)
    with b.when(status.eq(Outcome.PLANNED)):
        _free_registers_and_borrowed(frame)
        step, scratch, threads = (
            Variable(x) for x in (frame.word(Word.FIRST_STEP), b.integer(0), b.integer(1))
        )
        with b.loop_while(lambda: step.value.ne(0), "step"):
            launch = step.value.as_pointer()
            scratch.value = scratch.value.at_least(launch.word(LAUNCH.scratch_bytes))
            threads.value = threads.value.at_least(launch.word(LAUNCH.threads))
            step.value = launch.word(LAUNCH.next)
        frame.set_word(Word.SCRATCH_BYTES, scratch.value)
        frame.set_word(Word.THREADS, threads.value)
    b.finish(status)


def _emit_release(b: Builder) -> None:
    (frame,) = b.parameters
    _free_registers_and_borrowed(frame)
    arenas.rewind(frame, Word.KEPT)
    b.finish()


def _free_registers_and_borrowed(frame: Pointer) -> None:
    frame.builder.call_function("free", None, frame.word(Word.REGISTERS).as_pointer())
    frame.set_word(Word.REGISTERS, 0)
    frame.set_word(Word.REGISTER_COUNT, 0)
    arenas.rewind(frame, Word.BORROWED)


def _emit_enter(b: Builder) -> None:
    """Try each recording of the scope, and undo what one did before its guard failed."""
    frame, scope = b.parameters
    b.function.attributes.add("noinline")
    kept, borrowed = arenas.mark(frame, Word.KEPT), arenas.mark(frame, Word.BORROWED)
    last_step, candidate = frame.word(Word.LAST_STEP), Variable(_next_recording(scope))
    with b.loop_while(lambda: candidate.value.ne(0), "recording"):
        recording = candidate.value.as_pointer()
        first, code = recording.word(BASE), recording + 8 * HEADER_WORDS
        status = b.call_function("execute", _I64, frame, code, first, first + recording.word(LENGTH))
        with b.when(status.ne(Outcome.PLANNED) & status.ne(Outcome.GUARD_FAILED)):
            b.finish(status)
        arenas.rewind(frame, Word.BORROWED, borrowed)
        with b.when(status.eq(Outcome.PLANNED)):
            b.finish(status)
        last_step.as_pointer().set_word(LAUNCH.next, 0)
        frame.set_word(Word.LAST_STEP, last_step)
        arenas.rewind(frame, Word.KEPT, kept)
        candidate.value = _next_recording(recording + 8 * NEXT)
    frame.set_word(Word.MISSED_SCOPE, scope)
    b.finish(b.integer(Outcome.MISSED))


def _next_recording(link: Pointer) -> Val:
    """Another thread may be adding it."""
    b = link.builder
    return Val(b, b.ir.load_atomic(link.raw, "acquire", 8, typ=ir.IntType(64)), _I64)


def _emit_execute(b: Builder) -> None:
    frame, code, first, stop = b.parameters
    b.function.attributes.add("noinline")
    with b.when(frame.word(Word.REGISTER_COUNT) < stop):
        count = stop + _SPARE_REGISTERS
        grown = b.call_function("realloc", _I64, frame.word(Word.REGISTERS).as_pointer(), count * 8)
        with b.when(grown.eq(0)):
            b.finish(b.integer(Outcome.NO_MEMORY))
        frame.set_word(Word.REGISTERS, grown)
        frame.set_word(Word.REGISTER_COUNT, count)
    registers = Variable(frame.word(Word.REGISTERS))
    with b.loop(first, stop, name="register") as register:
        instruction = _Instruction(frame, code + (register - first) * 16, registers)
        done, unknown = (b.function.append_basic_block(name) for name in ("done", "unknown"))
        switch = b.ir.switch(instruction.field(0).raw, unknown)
        b.ir.position_at_end(unknown)
        b.ir.unreachable()
        for opcode in Opcode:
            switch.add_case(
                b.integer(opcode).raw, block := b.function.append_basic_block(opcode.name.lower())
            )
            b.ir.position_at_end(block)
            if (result := _MEANINGS[opcode](instruction)) is not None:
                result = result.to(_I64) if result.dtype is DType.BOOL else result
                (registers.value.as_pointer() + register * 8).store(result)
            b.ir.branch(done)
        b.ir.position_at_end(done)
    b.finish(b.integer(Outcome.PLANNED))


class _Instruction:
    """Four 32-bit fields: the opcode, and the operands `a`, `b` and `c`."""

    def __init__(self, frame: Pointer, place: Pointer, registers: Variable) -> None:
        self.b, self.frame, self.place, self._registers = frame.builder, frame, place, registers

    def field(self, number: int) -> Val:
        return (self.place + 4 * number).load(DType.I32).to(_I64)

    def operand(self, number: int, dtype: DType = _I64) -> Val:
        return (self._registers.value.as_pointer() + self.field(number) * 8).load(dtype)

    def end_if(self, condition: Val, status: Outcome = Outcome.NOT_RECORDABLE) -> None:
        with self.b.ir.if_then(condition.raw, likely=False):
            self.b.finish(self.b.integer(status))

    def store(self) -> None:
        self.operand(1).as_pointer().set_word(self.field(2), self.operand(3))

    def allocate(self, arena: Word) -> Val:
        start = arenas.allocate(self.frame, arena, self.operand(1))
        self.end_if(start.eq(0), Outcome.NO_MEMORY)
        return start

    def enter(self) -> None:
        status = self.b.call_function("enter", _I64, self.frame, self.operand(1).as_pointer())
        with self.b.when(status.ne(Outcome.PLANNED)):
            self.b.finish(status)
        self._registers.value = self.frame.word(Word.REGISTERS)  # the scope may have moved them

    def checked(self, operation: str) -> Val:
        pair = getattr(self.b.ir, f"{operation}_with_overflow")(self.operand(1).raw, self.operand(2).raw)
        self.end_if(Val(self.b, self.b.ir.extract_value(pair, 1), DType.BOOL))
        return Val(self.b, self.b.ir.extract_value(pair, 0), _I64)

    def floor_divide(self) -> Val:
        a, b = self.operand(1), self.operand(2)
        self.end_if(b.eq(0) | a.eq(-(2**63)))
        return floor_divided(a, b)

    def shift_left(self) -> Val:
        a, count = self.operand(1), self.operand(2)
        self.end_if((count < 0) | (count > 62))
        self.end_if((a << count >> count).ne(a))
        return a << count

    def bit_length(self) -> Val:
        a, zero_is_poison = self.operand(1), self.b.constant(DType.BOOL, False)
        return 64 - self.b.call_function("llvm.ctlz.i64", _I64, a.at_least(-a), zero_is_poison)

    def gcd(self) -> Val:
        self.end_if(self.operand(1).eq(-(2**63)) | self.operand(2).eq(-(2**63)))
        a, b = (Variable(x.at_least(-x)) for x in (self.operand(1), self.operand(2)))
        with self.b.loop_while(lambda: b.value.ne(0), "euclid"):
            a.value, b.value = b.value, a.value - a.value / b.value * b.value
        return a.value

    def to_same_float(self) -> Val:
        converted = self.operand(1).to(_F64)
        self.end_if(self._to_integer(converted).ne(self.operand(1)))
        return converted

    def float_divide(self) -> Val:
        self.end_if(self.operand(2, _F64).eq(0))
        return self.operand(1, _F64) / self.operand(2, _F64)

    def square_root(self) -> Val:
        self.end_if(self.operand(1, _F64) < 0)
        return self.b.math("sqrt", self.operand(1, _F64))

    def rounded(self, how: str) -> Val:
        return self._to_integer(self.b.math(how, self.operand(1, _F64)))

    def _to_integer(self, whole: Val) -> Val:
        self.end_if(~(self.b.math("fabs", whole) < 2.0**63))
        return whole.to(_I64)

    def denominator(self) -> Val:
        x, power = Variable(self.operand(1, _F64)), Variable(self.b.integer(1))
        with self.b.loop_while(lambda: self.b.math("floor", x.value).ne(x.value), "double"):
            self.end_if(power.value.eq(2**62))
            x.value, power.value = x.value * 2, power.value * 2
        return power.value


def floor_divided(a: Val, b: Val) -> Val:
    toward_zero = a / b
    rest = a - toward_zero * b
    return toward_zero - (rest.ne(0) & ((rest ^ b) < 0)).to(_I64)


_Meaning = Callable[[_Instruction], Val | None]


def _binary(function: Callable[[Val, Val], Val], dtype: DType = _I64) -> _Meaning:
    return lambda x: function(x.operand(1, dtype), x.operand(2, dtype))


_MEANINGS: dict[Opcode, _Meaning] = {
    Opcode.CONSTANT: lambda x: x.place.word(1),
    Opcode.FRAME: lambda x: x.frame.as_integer(),
    Opcode.LOAD: lambda x: x.operand(1).as_pointer().word(x.field(2)),
    Opcode.STORE: _Instruction.store,
    Opcode.KEEP: lambda x: x.allocate(Word.KEPT),
    Opcode.BORROW: lambda x: x.allocate(Word.BORROWED),
    Opcode.ARGUMENT: lambda x: x.frame.set_word(x.field(2) + Word.ARGUMENTS, x.operand(1)),
    Opcode.CALL: lambda x: x.b.call_address(x.operand(1), _I64, x.frame + 8 * Word.ARGUMENTS),
    Opcode.GUARD: lambda x: x.end_if(x.operand(1).ne(x.field(2)), Outcome.GUARD_FAILED),
    Opcode.ENTER: _Instruction.enter,
    Opcode.SHAPES_KNOWN: lambda x: x.end_if(x.frame.word(Word.SHAPES_ONLY).ne(0), Outcome.SHAPED),
    Opcode.SELECT: lambda x: x.operand(1).ne(0).select(x.operand(2), x.operand(3)),
    Opcode.ADD: lambda x: x.checked("sadd"),
    Opcode.SUBTRACT: lambda x: x.checked("ssub"),
    Opcode.MULTIPLY: lambda x: x.checked("smul"),
    Opcode.FLOOR_DIVIDE: _Instruction.floor_divide,
    Opcode.MINIMUM: _binary(Val.at_most),
    Opcode.MAXIMUM: _binary(Val.at_least),
    Opcode.LESS: _binary(Val.__lt__),
    Opcode.EQUAL: _binary(Val.eq),
    Opcode.AND: _binary(Val.__and__),
    Opcode.OR: _binary(Val.__or__),
    Opcode.XOR: _binary(Val.__xor__),
    Opcode.SHIFT_LEFT: _Instruction.shift_left,
    Opcode.BIT_LENGTH: _Instruction.bit_length,
    Opcode.GCD: _Instruction.gcd,
    Opcode.TO_FLOAT: lambda x: x.operand(1).to(_F64),
    Opcode.TO_SAME_FLOAT: _Instruction.to_same_float,
    Opcode.FLOAT_ADD: _binary(Val.__add__, _F64),
    Opcode.FLOAT_SUBTRACT: _binary(Val.__sub__, _F64),
    Opcode.FLOAT_MULTIPLY: _binary(Val.__mul__, _F64),
    Opcode.FLOAT_DIVIDE: _Instruction.float_divide,
    Opcode.FLOAT_LESS: _binary(Val.__lt__, _F64),
    Opcode.FLOAT_AT_MOST: _binary(Val.__le__, _F64),
    Opcode.FLOAT_EQUAL: _binary(Val.eq, _F64),
    Opcode.FLOOR: lambda x: x.rounded("floor"),
    Opcode.CEIL: lambda x: x.rounded("ceil"),
    Opcode.TRUNC: lambda x: x.rounded("trunc"),
    Opcode.ROUND: lambda x: x.rounded("rint"),
    Opcode.TO_F32: lambda x: x.operand(1, _F64).to(DType.F32).to(_F64),
    Opcode.SQRT: _Instruction.square_root,
    Opcode.DENOMINATOR: _Instruction.denominator,
}

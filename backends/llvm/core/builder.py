"""A small typed layer over llvmlite, so that an emitter reads like the loop that it makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import gcd
from typing import Any, TypeAlias

from llvmlite import ir

from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType
from resample_ir.support.records import record

POINTER = ir.PointerType()
Operand: TypeAlias = "Val | int | float"


def llvm_type(dtype: DType, lanes: int | None = None) -> Any:
    """f16 and bf16 are held as their bits. `lanes` is None for a scalar."""
    floats = {DType.F32: ir.FloatType(), DType.F64: ir.DoubleType()}
    element = floats.get(dtype) or ir.IntType(1 if dtype is DType.BOOL else 8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


@record(eq=False)
class Val:
    """A scalar or a vector. Operators emit instructions; scalars and Python numbers are splatted."""

    builder: Builder
    raw: Any
    dtype: DType
    lanes: int | None = None

    def with_raw(self, raw: Any, dtype: DType | None = None) -> Val:
        return Val(self.builder, raw, dtype or self.dtype, self.lanes)

    def __add__(self, other: Operand) -> Val:
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: Operand) -> Val:
        return self._binary(other, "fsub", "sub")

    def __mul__(self, other: Operand) -> Val:
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Operand) -> Val:
        """Integers divide toward zero."""
        return self._binary(other, "fdiv", "sdiv" if self.dtype.is_signed else "udiv")

    def __and__(self, other: Operand) -> Val:
        return self._binary(other, "", "and_")

    def __or__(self, other: Operand) -> Val:
        return self._binary(other, "", "or_")

    def __xor__(self, other: Operand) -> Val:
        return self._binary(other, "", "xor")

    def __lshift__(self, other: Operand) -> Val:
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Operand) -> Val:
        return self._binary(other, "", "ashr" if self.dtype.is_signed else "lshr")

    def __rsub__(self, other: float) -> Val:
        return self.builder.constant(self.dtype, other, self.lanes) - self

    def __rtruediv__(self, other: float) -> Val:
        return self.builder.constant(self.dtype, other, self.lanes) / self

    def __rmul__(self, other: float) -> Val:
        return self * other

    def __neg__(self) -> Val:
        return self.with_raw((self.builder.ir.fneg if self.dtype.is_float else self.builder.ir.neg)(self.raw))

    def __invert__(self) -> Val:
        return self ^ (1 if self.dtype is DType.BOOL else -1)

    def __lt__(self, other: Operand) -> Val:
        return self._compare(other, "<")

    def __le__(self, other: Operand) -> Val:
        return self._compare(other, "<=")

    def __gt__(self, other: Operand) -> Val:
        return self._compare(other, ">")

    def __ge__(self, other: Operand) -> Val:
        return self._compare(other, ">=")

    def eq(self, other: Operand) -> Val:
        return self._compare(other, "==")

    def ne(self, other: Operand) -> Val:
        """True where either is NaN, unlike the other comparisons."""
        return self._compare(other, "!=")

    def is_index_into(self, length: Val) -> Val:
        """Whether it is at least 0 and below a length that is not negative."""
        a, b = self.builder.matched(self, length)
        return a.with_raw(self.builder.ir.icmp_unsigned("<", a.raw, b.raw), DType.BOOL)

    def _binary(self, other: Operand, on_floats: str, on_integers: str) -> Val:
        a, b = self.builder.matched(self, other)
        return a.with_raw(
            getattr(self.builder.ir, on_floats if a.dtype.is_float else on_integers)(a.raw, b.raw)
        )

    def _compare(self, other: Operand, operator: str) -> Val:
        a, b = self.builder.matched(self, other)
        if a.dtype.is_float:
            name = "fcmp_unordered" if operator == "!=" else "fcmp_ordered"
        else:
            name = "icmp_signed" if a.dtype.is_signed else "icmp_unsigned"
        return a.with_raw(getattr(self.builder.ir, name)(operator, a.raw, b.raw), DType.BOOL)

    def select(self, if_true: Operand, if_false: Operand) -> Val:
        a, b = self.builder.matched(if_true, if_false, lanes=self.lanes)
        return a.with_raw(self.builder.ir.select(self.raw, a.raw, b.raw))

    def any(self) -> Val:
        bits = self.builder.ir.bitcast(self.raw, ir.IntType(self.lanes or 1))
        return Val(self.builder, self.builder.ir.icmp_unsigned("!=", bits, bits.type(0)), DType.BOOL)

    def at_most(self, limit: Operand) -> Val:
        """A NaN stays."""
        return (self > limit).select(limit, self)

    def at_least(self, limit: Operand) -> Val:
        """A NaN stays."""
        return (self < limit).select(limit, self)

    def to(self, dtype: DType) -> Val:
        """LLVM's own conversion. A float must fit the integer type that it is truncated to."""
        source, wider = self.dtype, dtype.itemsize > self.dtype.itemsize or self.dtype is DType.BOOL
        if source.is_float:
            name = ("fpext" if wider else "fptrunc") if dtype.is_float else "fptosi"
        elif dtype.is_float:
            name = "sitofp" if source.is_signed else "uitofp"
        else:
            name = ("sext" if source.is_signed else "zext") if wider else "trunc"
        return self.with_raw(getattr(self.builder.ir, name)(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def bits_as(self, dtype: DType) -> Val:
        """The same bits, in more or fewer lanes if the element size changes."""
        lanes = self.lanes and self.lanes * self.dtype.itemsize // dtype.itemsize
        return Val(self.builder, self.builder.ir.bitcast(self.raw, llvm_type(dtype, lanes)), dtype, lanes)

    def as_pointer(self) -> Pointer:
        return Pointer(self.builder, self.builder.ir.inttoptr(self.raw, POINTER))

    def splat(self, lanes: int | None) -> Val:
        if lanes is None or self.lanes is not None:
            return self
        return self.builder.vector([self]).shuffle([0] * lanes)

    def lane(self, index: Val | int) -> Val:
        number = index if isinstance(index, Val) else self.builder.constant(DType.I32, index)
        return Val(self.builder, self.builder.ir.extract_element(self.raw, number.raw), self.dtype)

    def swapped(self, distance: int) -> Val:
        """Each lane exchanged with the one whose number differs in the bit `distance`."""
        return self.shuffle(lane ^ distance for lane in range(self.lanes or 1))

    def shuffle(self, lanes: Iterable[int], other: Val | None = None) -> Val:
        """The given lanes of this vector followed by `other`."""
        mask = self.builder.constants(DType.I32, list(lanes))
        raw = self.builder.ir.shuffle_vector(self.raw, (other or self).raw, mask.raw)
        return Val(self.builder, raw, self.dtype, mask.lanes)


@record(eq=False)
class Pointer:
    """An address. Offsets count bytes."""

    builder: Builder
    raw: Any
    constant: bool = False  # whether the kernel leaves this memory alone, so that loads may leave loops
    alignment: int = 1

    def __add__(self, offset: Val | int) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        index = offset if isinstance(offset, Val) else self.builder.constant(DType.I64, offset)
        raw = self.builder.ir.gep(self.raw, [index.raw], source_etype=ir.IntType(8))
        alignment = gcd(self.alignment, offset) if isinstance(offset, int) else 1
        return Pointer(self.builder, raw, self.constant, alignment)

    def _alignment(self, dtype: DType) -> int:
        """A CPU's arrays may lie anywhere. A GPU's elements are aligned, or the call is refused."""
        return max(self.alignment, dtype.itemsize if self.builder.target.is_gpu else 1)

    def load(self, dtype: DType, lanes: int | None = None) -> Val:
        if dtype is DType.BOOL:
            return self.load(DType.U8, lanes).ne(0)
        raw = self.builder.ir.load(self.raw, typ=llvm_type(dtype, lanes), align=self._alignment(dtype))
        if self.constant:
            raw.set_metadata("invariant.load", self.builder.function.module.add_metadata([]))
        return Val(self.builder, raw, dtype, lanes)

    def as_integer(self) -> Val:
        return Val(self.builder, self.builder.ir.ptrtoint(self.raw, ir.IntType(64)), DType.I64)

    def misalignment(self, unit: int) -> Val:
        return self.as_integer() & unit - 1

    def word(self, number: Val | int) -> Val:
        """One of the 64-bit integers that start here."""
        return (self + number * 8).load(DType.I64)

    def set_word(self, number: Val | int, value: Val | Pointer | int) -> None:
        value = self.builder.constant(DType.I64, value) if isinstance(value, int) else value
        (self + number * 8).store(value.as_integer() if isinstance(value, Pointer) else value)

    def prefetch(self) -> None:
        """A hint, harmless at any address. It asks for level 2, which can wait for more lines at once."""
        read_data_into_level_2 = (self.builder.constant(DType.I32, flag).raw for flag in (0, 2, 1))
        self.builder.call("llvm.prefetch.p0", ir.VoidType(), self.raw, *read_data_into_level_2)

    def copy_from(self, source: Pointer, size: Val) -> None:
        volatile = self.builder.constant(DType.BOOL, False)
        self.builder.call(
            "llvm.memcpy.p0.p0.i64", ir.VoidType(), self.raw, source.raw, size.raw, volatile.raw
        )

    def clear(self, size: Val) -> None:
        self.fill(0, size)

    def fill(self, byte: int, size: Val) -> None:
        value, volatile = self.builder.constant(DType.U8, byte), self.builder.constant(DType.BOOL, False)
        self.builder.call("llvm.memset.p0.i64", ir.VoidType(), self.raw, value.raw, size.raw, volatile.raw)

    def load_pointer(self, constant: bool = False) -> Pointer:
        return Pointer(self.builder, self.builder.ir.load(self.raw, typ=POINTER, align=8), constant)

    def store_pointer(self, value: Pointer) -> None:
        self.builder.ir.store(value.raw, self.raw, align=8)

    def store(self, value: Val) -> None:
        value = value.to(DType.U8) if value.dtype is DType.BOOL else value
        self.builder.ir.store(value.raw, self.raw, align=self._alignment(value.dtype))


class Variable:
    """A value that loops and branches may change. LLVM keeps it in a register."""

    def __init__(self, initial: Val) -> None:
        self._like = initial
        with initial.builder.at_entry():
            self._slot = initial.builder.ir.alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Val:
        return self._like.with_raw(self._like.builder.ir.load(self._slot))

    @value.setter
    def value(self, value: Val) -> None:
        self._like.builder.ir.store(value.raw, self._slot)


def assign(variables: Sequence[Variable], values: Iterable[Val]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.value = value


class Builder:
    """Emits one function. Its parameters are integers or, for None, pointers."""

    def __init__(
        self,
        module: Any,
        name: str,
        parameters: dict[str, DType | None],
        target: Target,
        returns: DType | None = None,
        index: DType = DType.I64,
    ) -> None:
        types = [POINTER if dtype is None else llvm_type(dtype) for dtype in parameters.values()]
        result = ir.VoidType() if returns is None else llvm_type(returns)
        self.function = ir.Function(module, ir.FunctionType(result, types), name)
        self.function.attributes.add("nounwind")
        self.target, self.index = target, index
        self.parameters: list[Any] = []
        for raw, (label, dtype) in zip(self.function.args, parameters.items(), strict=True):
            raw.name = label
            self.parameters.append(Pointer(self, raw) if dtype is None else Val(self, raw, dtype))
        entry, body = self.function.append_basic_block("entry"), self.function.append_basic_block("body")
        self.ir = ir.IRBuilder(entry)
        self.ir.branch(body)
        self.ir.position_at_end(body)

    def finish(self, result: Val | None = None) -> None:
        if result is None:
            self.ir.ret_void()
        else:
            self.ir.ret(result.raw)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        with self.ir.goto_entry_block():
            yield

    def constant(self, dtype: DType, value: float, lanes: int | None = None) -> Val:
        return self.constants(dtype, [value] * lanes) if lanes else Val(self, _element(dtype, value), dtype)

    def integer(self, value: int) -> Val:
        """In the type of positions and offsets."""
        return self.constant(self.index, value)

    def constants(self, dtype: DType, values: Sequence[float]) -> Val:
        elements = {value: _element(dtype, value) for value in set(values)}
        raw = ir.Constant(llvm_type(dtype, len(values)), [elements[value] for value in values])
        return Val(self, raw, dtype, len(values))

    def vector(self, scalars: Sequence[Val]) -> Val:
        dtype = scalars[0].dtype
        raw = ir.Constant(llvm_type(dtype, len(scalars)), ir.Undefined)
        for lane, scalar in enumerate(scalars):
            raw = self.ir.insert_element(raw, scalar.raw, ir.Constant(ir.IntType(32), lane))
        return Val(self, raw, dtype, len(scalars))

    def joined(self, vectors: Sequence[Val]) -> Val:
        """Vectors of one length, end to end."""
        total = len(vectors) * (vectors[0].lanes or 1)
        while len(vectors) > 1:
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [a.shuffle(range(2 * (a.lanes or 1)), b) for a, b in pairs]
        return vectors[0] if vectors[0].lanes == total else vectors[0].shuffle(range(total))

    def matched(self, *operands: Operand, lanes: int | None = None) -> list[Val]:
        """`operands` in one type and lane count."""
        values = [x for x in operands if isinstance(x, Val)]
        lanes = next((x.lanes for x in values if x.lanes), lanes)
        return [
            x.splat(lanes) if isinstance(x, Val) else self.constant(values[0].dtype, x, lanes)
            for x in operands
        ]

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        """Call an intrinsic or a C function. Types and values are llvmlite's."""
        module = self.function.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
        return self.ir.call(module.globals[name], arguments)

    def call_address(self, address: Val, result: DType | None, *arguments: Val | Pointer) -> Val:
        """Call the C function that lies there. Without a `result` type, the value is not to be used."""
        returned = ir.VoidType() if result is None else llvm_type(result)
        types = [POINTER if isinstance(x, Pointer) else x.raw.type for x in arguments]
        # llvmlite calls only through a typed pointer, and makes one only from an integer.
        function = self.ir.inttoptr(address.raw, ir.FunctionType(returned, types).as_pointer())
        return Val(self, self.ir.call(function, [x.raw for x in arguments]), result or DType.I64)

    def call_function(self, name: str, result: DType | None, *arguments: Val | Pointer) -> Val:
        """The same, for a function of this module or of libc. An address comes back as an integer."""
        returned = ir.VoidType() if result is None else llvm_type(result)
        return Val(self, self.call(name, returned, *(x.raw for x in arguments)), result or DType.I64)

    def stack_words(self, count: int) -> Pointer:
        with self.at_entry():
            return Pointer(self, self.ir.bitcast(self.ir.alloca(llvm_type(DType.I64), count), POINTER))

    def math(self, intrinsic: str, *operands: Operand) -> Val:
        """One of LLVM's float intrinsics, for any lane count."""
        first, *_ = values = self.matched(*operands)
        name = f"llvm.{intrinsic}.{f'v{first.lanes}' if first.lanes else ''}{first.dtype}"
        return first.with_raw(self.call(name, first.raw.type, *(value.raw for value in values)))

    def multiply_add(self, a: Val, b: Operand, c: Operand) -> Val:
        """`a * b + c`, rounded once where the target can."""
        return self.math("fmuladd", a, b, c) if a.dtype.is_float else a * b + c

    @contextmanager
    def loop(self, start: Val | int, stop: Val | int, step: Val | int = 1, name: str = "i") -> Iterator[Val]:
        counter = Variable(start if isinstance(start, Val) else self.integer(start))
        with self.loop_while(lambda: counter.value < stop, name):
            index = counter.value
            yield index
            counter.value = index + step

    def each(self, count: Val | int) -> Iterator[Val]:
        """Iterating emits a loop, or unrolls it if `count` is compiled in."""
        if isinstance(count, int):
            yield from (self.integer(k) for k in range(count))
        else:
            with self.loop(0, count, name="k") as k:
                yield k

    def each_of_some(self, count: Val | int) -> Iterator[Val]:
        """The same, for a count of at least one, which spares a short loop its first test."""
        if isinstance(count, Val):
            self.call("llvm.assume", ir.VoidType(), (count > 0).raw)
        return self.each(count)

    @contextmanager
    def loop_while(self, condition: Callable[[], Val], name: str) -> Iterator[None]:
        head, body, end = (self.function.append_basic_block(f"{name}.{x}") for x in ("head", "body", "end"))
        self.ir.branch(head)
        self.ir.position_at_end(head)
        self.ir.cbranch(condition().raw, body, end)
        self.ir.position_at_end(body)
        yield
        self.ir.branch(head)
        self.ir.position_at_end(end)

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        with self.ir.if_then(condition.raw):
            yield

    def branch(self, condition: Val, likely: bool | None = None) -> AbstractContextManager[tuple[Any, Any]]:
        """Gives a context for each outcome: true, and then false."""
        branches: AbstractContextManager[tuple[Any, Any]] = self.ir.if_else(condition.raw, likely)
        return branches


def _element(dtype: DType, value: float) -> Any:
    return ir.Constant(llvm_type(dtype), float(value) if dtype in (DType.F32, DType.F64) else int(value))

"""What the builtin functions of a module know of it, and the steps that they share."""

from enum import IntEnum, auto
from typing import Any, NamedTuple

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.cpu.cpython import (
    NumpyArray,
    acquired,
    float_bits,
    python,
    release,
    tuple_items,
    tuple_length,
    type_of,
)
from resample_ir.backends.llvm.plan.frame import Word, field_numbers
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

KEPT_PLANS = 16  # a new one takes microseconds, and fewer keep their memory in the caches
_I64 = DType.I64
_WRITEABLE = 0x400  # NumPy's flag


class Context(IntEnum):
    """The words that describe a module. Most are addresses."""

    # Of the process.
    NONE = 0
    FLOAT_TYPE = auto()
    ARRAY_TYPE = auto()
    NEW_ARRAY = auto()  # PyArray_NewFromDescr
    SET_BASE = auto()  # PyArray_SetBaseObject
    PLAN = auto()  # the machine's two functions
    RELEASE = auto()
    POOL = auto()  # of two words: the pool's state, and its count of helpers
    GROW = auto()  # the Python function that adds to those
    TAKE_BLOCK = (
        auto()
    )  # and the one that gives an array of so many bytes, with or without room to align them
    SMALLEST_BLOCK = auto()  # a smaller result is NumPy's own, and a smaller workspace malloc's

    # Of its script, which may be missing.
    ROOT = auto()
    EMPTY_FRAME = auto()
    FRAME_WORDS = auto()
    INPUT_WORDS = auto()
    ARGUMENT_COUNT = auto()
    ARGUMENTS = auto()  # a `Kind` for each
    NUMBER_COUNT = auto()
    NUMBER_TYPES = auto()
    RESULT_COUNT = auto()
    RESULTS = auto()  # a `Kind` for each

    # Its latest plans. Each is owned by a capsule, so one that is running outlives its place here.
    CAPSULES = auto()  # a Python list
    NEXT_PLACE = auto()
    HASHES = 24  # one for each of `KEPT_PLANS`
    FRAMES = 40
    END = 56


class Kind(NamedTuple):
    dtype: Any
    type_codes: Any
    itemsize: Any
    rank: Any


_KIND = field_numbers(Kind)


def context_of(owner: Val) -> Pointer:
    """From a builtin function's `self`."""
    return NumpyArray(tuple_items(owner).word(0)).data.as_pointer()


def decline_if(condition: Val, context: Pointer) -> None:
    with context.builder.when(condition):
        context.builder.finish(acquired(context.word(Context.NONE)))


def _kind(context: Pointer, table: Context, number: Val) -> Kind:
    record = context.word(table).as_pointer() + number * (8 * len(_KIND))
    return Kind(*map(record.word, _KIND))


def words_on_stack(count: Val) -> Pointer:
    b = count.builder
    return Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, count.raw), POINTER))


def read_inputs(context: Pointer, arrays: Val, numbers: Val) -> Pointer:
    """The script's: each array's lengths and strides, and then the numbers."""
    b, count = context.builder, context.word(Context.NUMBER_COUNT)
    decline_if(context.word(Context.ROOT).eq(0) | tuple_length(numbers).ne(count), context)
    inputs, filled = words_on_stack(context.word(Context.INPUT_WORDS)), Variable(b.integer(0))
    with b.loop(0, context.word(Context.ARGUMENT_COUNT), name="array") as n:
        array, kind = NumpyArray(tuple_items(arrays).word(n)), _kind(context, Context.ARGUMENTS, n)
        decline_if(array.type_codes.ne(kind.type_codes) | array.rank.ne(kind.rank), context)
        with b.loop(0, array.rank, name="axis") as axis:
            inputs.set_word(filled.value + axis, array.shape.word(axis))
            inputs.set_word(filled.value + array.rank + axis, array.strides.word(axis))
        filled.value += array.rank * 2
    overflows = b.stack_words(1)
    with b.loop(0, count, name="number") as n:
        number = tuple_items(numbers).word(n)
        decline_if(type_of(number).ne(context.word(Context.NUMBER_TYPES).as_pointer().word(n)), context)
        with b.branch(type_of(number).eq(context.word(Context.FLOAT_TYPE))) as (is_float, is_integer):
            with is_float:
                inputs.set_word(filled.value + n, float_bits(number))
            with is_integer:
                inputs.set_word(filled.value + n, python("PyLong_AsLongLongAndOverflow", number, overflows))
                decline_if(overflows.load(DType.I32).ne(0), context)
    return inputs


def called(context: Pointer, function: Context, number: Val) -> Val:
    """What one of the context's Python functions gives for an integer, or null if it raises."""
    b, argument = context.builder, python("PyLong_FromLongLong", number)
    result = Variable(b.integer(0))
    with b.when(argument.ne(0)):
        result.value = python("PyObject_CallOneArg", context.word(function), argument)
        release(argument)
    return result.value


def aligned_start(block: Val, size: Val) -> Val:
    array = NumpyArray(block)
    return array.data + (array.shape.word(0) > size).select(-array.data & CACHE_LINE - 1, 0)


def emit_new_result(module: Any, target: Target) -> None:
    """`shape` is followed by the strides."""
    b = Builder(module, "new_result", {"context": None, "number": _I64, "shape": None}, target, _I64)
    context, number, shape = b.parameters
    kind = _kind(context, Context.RESULTS, number)
    size, block, start = Variable(kind.itemsize), Variable(b.integer(0)), Variable(b.integer(0))
    with b.loop(0, kind.rank, name="axis") as axis:
        size.value *= shape.word(axis)
    with b.when(size.value >= context.word(Context.SMALLEST_BLOCK)):
        block.value = called(context, Context.TAKE_BLOCK, size.value)
        with b.when(block.value.eq(0)):
            b.finish(block.value)
        start.value = aligned_start(block.value, size.value)
    flags = block.value.ne(0).select(b.constant(DType.I32, _WRITEABLE), 0)
    layout = acquired(kind.dtype), kind.rank.to(DType.I32), shape, shape + kind.rank * 8, start.value, flags
    array = b.call_address(
        context.word(Context.NEW_ARRAY), _I64, context.word(Context.ARRAY_TYPE), *layout, b.integer(0)
    )
    with b.branch(array.ne(0) & block.value.ne(0)) as (lies_in_block, otherwise):
        with lies_in_block:
            b.call_address(
                context.word(Context.SET_BASE), DType.I32, array, block.value
            )  # which takes our reference
        with otherwise:
            release(block.value)
    b.finish(array)


def new_results(context: Pointer, shapes: Pointer, count: Val) -> Val:
    """A tuple of arrays, or null if there is no memory. `shapes` has the lengths and strides of each."""
    b, results, shape = context.builder, Variable(python("PyTuple_New", count)), Variable(shapes.as_integer())
    with b.loop(0, count, name="result") as n, b.when(results.value.ne(0)):
        array = b.call_function("new_result", _I64, context, n, shape.value.as_pointer())
        tuple_items(results.value).set_word(n, array)
        shape.value += _kind(context, Context.RESULTS, n).rank * 16
        with b.when(array.eq(0)):
            release(results.value)
            results.value = array
    return results.value


def start_frame(context: Pointer, frame: Pointer, inputs: Pointer) -> None:
    frame.copy_from(context.word(Context.EMPTY_FRAME).as_pointer(), context.word(Context.FRAME_WORDS) * 8)
    (frame + 8 * Word.HEADER_END).copy_from(inputs, context.word(Context.INPUT_WORDS) * 8)


def buffers_of(frame: Pointer, arrays: Val, results: Val) -> Pointer:
    """The table of addresses that kernels read, on the stack. It may still lack the workspace."""
    b, given, place = frame.builder, tuple_length(arrays), frame.word(Word.WORKSPACE)
    buffers = words_on_stack(place + 1 + frame.word(Word.CONSTANT_COUNT))
    for first, items in ((0, arrays), (given, results)):
        with b.loop(0, tuple_length(items), name="buffer") as n:
            buffers.set_word(n + first, NumpyArray(tuple_items(items).word(n)).data)
    with b.loop(0, frame.word(Word.CONSTANT_COUNT), name="constant") as n:
        buffers.set_word(place + 1 + n, frame.word(Word.CONSTANTS).as_pointer().word(n))
    return buffers

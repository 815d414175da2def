"""The one native function behind a call from Python: it finds or makes the plan, and the results, and runs.

Between two photos the processor's caches lose the interpreter, so each line of Python on this path would
cost about a microsecond. It is a builtin function, whose `self` holds a module's `Context`:

    entry(arrays, numbers)          `numbers` are the elements that set shapes
    entry(arrays, numbers, frame)   with the plan at that address

It makes the results that `arrays` lacks, and gives them as a tuple. It gives None if the planner has to run
in Python first, and the `origin` of a launch that refuses the call.
"""

from enum import IntEnum, auto
from typing import Any, NamedTuple

from llvmlite import ir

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
    without_gil,
)
from resample_ir.backends.llvm.cpu.pool import emit_worker, run_launches
from resample_ir.backends.llvm.plan.frame import Outcome, Word, field_numbers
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


def emit_entry(_: None, target: Target) -> tuple[Any, None]:
    """A module with `entry`, and the pool's `worker`."""
    module = ir.Module("entry")
    emit_worker(module, target)
    free_plan = _emit_free_plan(module, target)
    _emit_new_result(module, target)
    _emit_run(module, target)
    b = Builder(module, "entry", {"self": _I64, "given": None, "count": _I64}, target, _I64)
    owner, given, count = b.parameters
    context = NumpyArray(tuple_items(owner).word(0)).data.as_pointer()
    arrays, numbers = given.word(0), given.word(1)
    with b.when(count > 2):
        frame = python("PyLong_AsVoidPtr", given.word(2)).as_pointer()
        b.finish(b.call_function("run", _I64, context, frame, arrays))
    capsule, frame = _plan_for(context, _inputs(context, arrays, numbers), free_plan)
    results = b.call_function("run", _I64, context, frame, arrays)
    release(capsule)
    b.finish(results)
    return module, None


def _decline_if(condition: Val, context: Pointer) -> None:
    with context.builder.when(condition):
        context.builder.finish(acquired(context.word(Context.NONE)))


def _kind(context: Pointer, table: Context, number: Val) -> Kind:
    record = context.word(table).as_pointer() + number * (8 * len(_KIND))
    return Kind(*map(record.word, _KIND))


def _words_on_stack(count: Val) -> Pointer:
    b = count.builder
    return Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, count.raw), POINTER))


def _inputs(context: Pointer, arrays: Val, numbers: Val) -> Pointer:
    """The script's: each array's lengths and strides, and then the numbers."""
    b, count = context.builder, context.word(Context.NUMBER_COUNT)
    _decline_if(context.word(Context.ROOT).eq(0) | tuple_length(numbers).ne(count), context)
    inputs, filled = _words_on_stack(context.word(Context.INPUT_WORDS)), Variable(b.integer(0))
    with b.loop(0, context.word(Context.ARGUMENT_COUNT), name="array") as n:
        array, kind = NumpyArray(tuple_items(arrays).word(n)), _kind(context, Context.ARGUMENTS, n)
        _decline_if(array.type_codes.ne(kind.type_codes) | array.rank.ne(kind.rank), context)
        with b.loop(0, array.rank, name="axis") as axis:
            inputs.set_word(filled.value + axis, array.shape.word(axis))
            inputs.set_word(filled.value + array.rank + axis, array.strides.word(axis))
        filled.value += array.rank * 2
    overflows = b.stack_words(1)
    with b.loop(0, count, name="number") as n:
        number = tuple_items(numbers).word(n)
        _decline_if(type_of(number).ne(context.word(Context.NUMBER_TYPES).as_pointer().word(n)), context)
        with b.branch(type_of(number).eq(context.word(Context.FLOAT_TYPE))) as (is_float, is_integer):
            with is_float:
                inputs.set_word(filled.value + n, float_bits(number))
            with is_integer:
                inputs.set_word(filled.value + n, python("PyLong_AsLongLongAndOverflow", number, overflows))
                _decline_if(overflows.load(DType.I32).ne(0), context)
    return inputs


def _plan_for(context: Pointer, inputs: Pointer, free_plan: Any) -> tuple[Val, Pointer]:
    """A reference to the capsule of the plan for `inputs`, and its frame."""
    b, words = context.builder, context.word(Context.INPUT_WORDS)
    digest, frame, capsule = (Variable(b.integer(0)) for _ in range(3))
    with b.loop(0, words, name="word") as word:
        digest.value = (digest.value + inputs.word(word)) * 1_000_003
    with b.loop(0, KEPT_PLANS, name="place") as place:
        kept = context.word(place + Context.FRAMES)
        with b.when(context.word(place + Context.HASHES).eq(digest.value) & kept.ne(0) & frame.value.eq(0)):
            theirs = kept.as_pointer() + 8 * Word.HEADER_END
            with b.when(b.call_function("memcmp", DType.I32, theirs, inputs, words * 8).eq(0)):
                frame.value = kept
                capsule.value = acquired(python("PyList_GetItem", context.word(Context.CAPSULES), place))
    with b.when(frame.value.eq(0)):
        capsule.value, frame.value = _new_plan(context, inputs, free_plan)
        place = context.word(Context.NEXT_PLACE)
        context.set_word(Context.NEXT_PLACE, place + 1 & KEPT_PLANS - 1)
        context.set_word(place + Context.HASHES, digest.value)
        context.set_word(place + Context.FRAMES, frame.value)
        b.call_function(
            "PyList_SetItem", DType.I32, context.word(Context.CAPSULES), place, acquired(capsule.value)
        )
    return capsule.value, frame.value.as_pointer()


def _new_plan(context: Pointer, inputs: Pointer, free_plan: Any) -> tuple[Val, Val]:
    """Its frame follows a word that holds the function which releases it."""
    b, size = context.builder, context.word(Context.FRAME_WORDS) * 8
    block = b.call_function("malloc", _I64, size + 8)
    _decline_if(block.eq(0), context)
    destructor = Pointer(b, b.ir.bitcast(free_plan, POINTER))
    frame = block.as_pointer() + 8
    block.as_pointer().set_word(0, context.word(Context.RELEASE))
    frame.copy_from(context.word(Context.EMPTY_FRAME).as_pointer(), size)
    (frame + 8 * Word.HEADER_END).copy_from(inputs, context.word(Context.INPUT_WORDS) * 8)
    capsule = python("PyCapsule_New", block, b.integer(0), destructor)
    with b.when(capsule.eq(0)):
        b.call_function("free", None, block.as_pointer())
        b.finish(capsule)
    with without_gil(b):
        outcome = b.call_address(context.word(Context.PLAN), _I64, frame, context.word(Context.ROOT))
    with b.when(outcome.ne(Outcome.PLANNED)):
        release(capsule)
        b.finish(acquired(context.word(Context.NONE)))
    return capsule, frame.as_integer()


def _emit_free_plan(module: Any, target: Target) -> Any:
    b = Builder(module, "free_plan", {"capsule": _I64}, target)
    block = python("PyCapsule_GetPointer", b.parameters[0], b.integer(0)).as_pointer()
    b.call_address(block.word(0), None, block + 8)
    b.call_function("free", None, block)
    b.finish()
    return b.function


def _called(context: Pointer, function: Context, number: Val) -> Val:
    """What one of the context's Python functions gives for an integer, or null if it raises."""
    b, argument = context.builder, python("PyLong_FromLongLong", number)
    result = Variable(b.integer(0))
    with b.when(argument.ne(0)):
        result.value = python("PyObject_CallOneArg", context.word(function), argument)
        release(argument)
    return result.value


def _aligned_start(block: Val, size: Val) -> Val:
    array = NumpyArray(block)
    return array.data + (array.shape.word(0) > size).select(-array.data & CACHE_LINE - 1, 0)


def _emit_new_result(module: Any, target: Target) -> None:
    """`shape` is followed by the strides."""
    b = Builder(module, "new_result", {"context": None, "number": _I64, "shape": None}, target, _I64)
    context, number, shape = b.parameters
    kind = _kind(context, Context.RESULTS, number)
    size, block, start = Variable(kind.itemsize), Variable(b.integer(0)), Variable(b.integer(0))
    with b.loop(0, kind.rank, name="axis") as axis:
        size.value *= shape.word(axis)
    with b.when(size.value >= context.word(Context.SMALLEST_BLOCK)):
        block.value = _called(context, Context.TAKE_BLOCK, size.value)
        with b.when(block.value.eq(0)):
            b.finish(block.value)
        start.value = _aligned_start(block.value, size.value)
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


def _emit_run(module: Any, target: Target) -> None:
    """`arrays` may end with the workspace, which then has a cache line to spare."""
    b = Builder(module, "run", {"context": None, "frame": None, "arrays": _I64}, target, _I64)
    b.function.attributes.add("noinline")
    context, frame, arrays = b.parameters
    given, place, threads = tuple_length(arrays), frame.word(Word.WORKSPACE), frame.word(Word.THREADS)
    results, pool = (
        python("PyTuple_New", (place - given).at_least(0)),
        context.word(Context.POOL).as_pointer(),
    )

    def checked(reference: Val) -> Val:
        with b.when(reference.eq(0)):
            release(results)
            b.finish(reference)
        return reference

    checked(results)
    with b.when(pool.word(1) < threads - 1):
        release(checked(_called(context, Context.GROW, threads - 1)))
    buffers = _words_on_stack(place + 1 + frame.word(Word.CONSTANT_COUNT))
    with b.loop(0, given, name="buffer") as n:
        buffers.set_word(n, NumpyArray(tuple_items(arrays).word(n)).data)
    with b.loop(0, frame.word(Word.CONSTANT_COUNT), name="constant") as n:
        buffers.set_word(place + 1 + n, frame.word(Word.CONSTANTS).as_pointer().word(n))
    word = Variable(frame.word(Word.RESULTS))
    with b.loop(0, place - given, name="result") as n:
        array = checked(b.call_function("new_result", _I64, context, n, frame + word.value * 8))
        tuple_items(results).set_word(n, array)
        buffers.set_word(given + n, NumpyArray(array).data)
        word.value += NumpyArray(array).rank * 2

    shared_bytes = frame.word(Word.WORKSPACE_BYTES)
    size, block, allocated = (
        shared_bytes + threads * frame.word(Word.SCRATCH_BYTES),
        Variable(b.integer(0)),
        Variable(b.integer(0)),
    )
    with b.when((given <= place) & (size < context.word(Context.SMALLEST_BLOCK))):
        allocated.value = b.call_function("malloc", _I64, size + CACHE_LINE)
        buffers.set_word(place, allocated.value)
    with b.when((given <= place) & allocated.value.eq(0)):
        block.value = checked(_called(context, Context.TAKE_BLOCK, size))
        buffers.set_word(place, _aligned_start(block.value, size))
    workspace = (buffers.word(place) + (CACHE_LINE - 1) & -CACHE_LINE).as_pointer()
    buffers.set_word(place, workspace)
    with without_gil(b):
        first, scratch = frame.word(Word.FIRST_STEP), workspace + shared_bytes
        refused = run_launches(pool.word(0).as_pointer(), first, buffers, workspace, scratch, threads)
    b.call_function("free", None, allocated.value.as_pointer())
    release(block.value)
    with b.when(refused.ne(0)):
        release(results)
        b.finish(python("PyLong_FromLongLong", refused))
    b.finish(results)

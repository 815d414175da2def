"""The builtin function behind `map`: many calls of one module, each planned and run by one thread.

    batch(calls, numbers, threads)      a tuple of `arrays` and one of `numbers`, as `entry` takes them

It gives a list with each call's results, or with None for a call that it could not plan or that was refused.

    with the GIL:   for each call:  read its sizes, find the results' shapes, allocate them
    without it:     for each call, on any thread:  plan, run, free the plan
"""

from typing import Any, NamedTuple

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.cpu.context import (
    Context,
    buffers_of,
    called,
    context_of,
    decline_if,
    emit_new_result,
    new_results,
    read_inputs,
    start_frame,
    words_on_stack,
)
from resample_ir.backends.llvm.cpu.cpython import (
    acquired,
    python,
    release,
    tuple_items,
    tuple_length,
    without_gil,
)
from resample_ir.backends.llvm.cpu.kernel import KERNEL_PARAMETERS
from resample_ir.backends.llvm.cpu.pool import run_launch, run_launches
from resample_ir.backends.llvm.plan.frame import Launch, Outcome, Word, field_numbers
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

_I64 = DType.I64


class _Call(NamedTuple):
    """The script's inputs follow it."""

    arrays: Any
    results: Any  # null once the call has failed


_CALL = field_numbers(_Call)


def emit_batch(_: None, target: Target) -> tuple[Any, None]:
    module = ir.Module("batch")
    emit_new_result(module, target)
    _emit_prepare(module, target)
    run_calls = _emit_run_calls(module, target)
    b = Builder(module, "batch", {"self": _I64, "given": None, "count": _I64}, target, _I64)
    context, (calls, numbers, wanted) = context_of(b.parameters[0]), map(b.parameters[1].word, range(3))
    count, pool, none = (
        tuple_length(calls),
        context.word(Context.POOL).as_pointer(),
        context.word(Context.NONE),
    )
    threads, results = python("PyLong_AsLongLong", wanted).at_most(count), python("PyList_New", count)
    table = b.call_function("malloc", _I64, count * _call_bytes(context) + 1)

    def checked(reference: Val) -> Val:
        with b.when(reference.eq(0)):
            b.call_function("free", None, table.as_pointer())
            release(results)
            b.finish(reference)
        return reference

    checked(results)
    with b.when(table.eq(0)):
        checked(b.call_function("PyErr_NoMemory", _I64))
    with b.when(pool.word(1) < threads - 1):
        release(checked(called(context, Context.GROW, threads - 1)))
    with b.loop(0, count, name="call") as n:
        call = table.as_pointer() + n * _call_bytes(context)
        call.set_word(_CALL.arrays, tuple_items(calls).word(n))
        made = checked(b.call_function("prepare", _I64, context, call, tuple_items(numbers).word(n)))
        call.set_word(_CALL.results, made.ne(none).select(made, 0))
        b.call_function("PyList_SetItem", DType.I32, results, n, made)

    kernel = Pointer(b, b.ir.bitcast(run_calls, POINTER))
    words = [
        *Launch(next=0, origin=0, kernel=kernel, tasks=count, scratch_bytes=0, threads=threads),
        context,
        table,
    ]
    launch, unused = b.stack_words(len(words)), b.integer(0).as_pointer()
    for number, word in enumerate(words):
        launch.set_word(number, word)
    with without_gil(b):
        run_launch(pool.word(0).as_pointer(), launch, unused, unused, threads)

    with b.loop(0, count, name="call") as n:
        call = table.as_pointer() + n * _call_bytes(context)
        with b.when(call.word(_CALL.results).eq(0)):
            b.call_function("PyList_SetItem", DType.I32, results, n, acquired(none))
    b.call_function("free", None, table.as_pointer())
    b.finish(results)
    return module, None


def _call_bytes(context: Pointer) -> Val:
    return (context.word(Context.INPUT_WORDS) + len(_CALL)) * 8


def _emit_prepare(module: Any, target: Target) -> None:
    """It notes a call's sizes, and gives its new results."""
    b = Builder(module, "prepare", {"context": None, "call": None, "numbers": _I64}, target, _I64)
    context, call, numbers = b.parameters
    inputs, size = (
        read_inputs(context, call.word(_CALL.arrays), numbers),
        context.word(Context.INPUT_WORDS) * 8,
    )
    (call + 8 * len(_CALL)).copy_from(inputs, size)
    frame, count = words_on_stack(context.word(Context.FRAME_WORDS)), context.word(Context.RESULT_COUNT)
    with b.when(count > 0):
        start_frame(context, frame, inputs)
        frame.set_word(Word.SHAPES_ONLY, 1)
        outcome = b.call_address(context.word(Context.PLAN), _I64, frame, context.word(Context.ROOT))
        b.call_address(context.word(Context.RELEASE), None, frame)
        decline_if(outcome.ne(Outcome.SHAPED), context)
    b.finish(new_results(context, frame + 8 * Word.HEADER_END + size, count))


def _emit_run_calls(module: Any, target: Target) -> Any:
    """To the pool it is a kernel, whose tasks are calls."""
    _emit_run_call(module, target)
    b = Builder(module, "run_calls", KERNEL_PARAMETERS, target)
    arguments, _, _, first, last = b.parameters
    context, table = (arguments.word(number).as_pointer() for number in range(2))
    with b.loop(first, last, name="call") as n:
        call = table + n * _call_bytes(context)
        with b.when(call.word(_CALL.results).ne(0)):
            b.call_function("run_call", None, context, call)
    b.finish()
    return b.function


def _emit_run_call(module: Any, target: Target) -> None:
    b = Builder(module, "run_call", {"context": None, "call": None}, target)
    b.function.attributes.add("noinline")  # so that what it takes of the stack is given back
    context, call = b.parameters
    frame, results = words_on_stack(context.word(Context.FRAME_WORDS)), Variable(b.integer(0))
    start_frame(context, frame, call + 8 * len(_CALL))
    outcome = b.call_address(context.word(Context.PLAN), _I64, frame, context.word(Context.ROOT))
    with b.when(outcome.eq(Outcome.PLANNED)):
        shared_bytes = frame.word(Word.WORKSPACE_BYTES)
        block = b.call_function("malloc", _I64, shared_bytes + frame.word(Word.SCRATCH_BYTES) + CACHE_LINE)
        with b.when(block.ne(0)):
            workspace = (block + (CACHE_LINE - 1) & -CACHE_LINE).as_pointer()
            buffers = buffers_of(frame, call.word(_CALL.arrays), call.word(_CALL.results))
            buffers.set_word(frame.word(Word.WORKSPACE), workspace)
            no_pool, first = b.integer(0).as_pointer(), frame.word(Word.FIRST_STEP)
            refused = run_launches(no_pool, first, buffers, workspace, workspace + shared_bytes, b.integer(1))
            results.value = refused.eq(0).select(call.word(_CALL.results), 0)
            b.call_function("free", None, block.as_pointer())
    b.call_address(context.word(Context.RELEASE), None, frame)
    call.set_word(_CALL.results, results.value)
    b.finish()

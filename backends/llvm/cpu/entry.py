"""The one native function behind a call from Python: it finds or makes the plan, and the results, and runs.

Between two photos the processor's caches lose the interpreter, so each line of Python on this path would
cost about a microsecond. It is a builtin function, whose `self` holds a module's `Context`:

    entry(arrays, numbers)          `numbers` are the elements that set shapes
    entry(arrays, numbers, frame)   with the plan at that address

It makes the results that `arrays` lacks, and gives them as a tuple. It gives None if the planner has to run
in Python first, and the `origin` of a launch that refuses the call.
"""

from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.cpu.context import (
    KEPT_PLANS,
    Context,
    aligned_start,
    buffers_of,
    called,
    context_of,
    decline_if,
    emit_new_result,
    new_results,
    read_inputs,
    start_frame,
)
from resample_ir.backends.llvm.cpu.cpython import (
    acquired,
    python,
    release,
    tuple_length,
    without_gil,
)
from resample_ir.backends.llvm.cpu.pool import emit_worker, run_launches
from resample_ir.backends.llvm.plan.frame import Outcome, Word
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

_I64 = DType.I64


def emit_entry(_: None, target: Target) -> tuple[Any, None]:
    """A module with `entry`, and the pool's `worker`."""
    module = ir.Module("entry")
    emit_worker(module, target)
    free_plan = _emit_free_plan(module, target)
    emit_new_result(module, target)
    _emit_run(module, target)
    b = Builder(module, "entry", {"self": _I64, "given": None, "count": _I64}, target, _I64)
    owner, given, count = b.parameters
    context = context_of(owner)
    arrays, numbers = given.word(0), given.word(1)
    with b.when(count > 2):
        frame = python("PyLong_AsVoidPtr", given.word(2)).as_pointer()
        b.finish(b.call_function("run", _I64, context, frame, arrays))
    capsule, frame = _plan_for(context, read_inputs(context, arrays, numbers), free_plan)
    results = b.call_function("run", _I64, context, frame, arrays)
    release(capsule)
    b.finish(results)
    return module, None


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
    decline_if(block.eq(0), context)
    destructor = Pointer(b, b.ir.bitcast(free_plan, POINTER))
    frame = block.as_pointer() + 8
    block.as_pointer().set_word(0, context.word(Context.RELEASE))
    start_frame(context, frame, inputs)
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


def _emit_run(module: Any, target: Target) -> None:
    """`arrays` may end with the workspace, which then has a cache line to spare."""
    b = Builder(module, "run", {"context": None, "frame": None, "arrays": _I64}, target, _I64)
    b.function.attributes.add("noinline")
    context, frame, arrays = b.parameters
    given, place, threads = tuple_length(arrays), frame.word(Word.WORKSPACE), frame.word(Word.THREADS)
    results = new_results(context, frame + frame.word(Word.RESULTS) * 8, (place - given).at_least(0))
    pool = context.word(Context.POOL).as_pointer()

    def checked(reference: Val) -> Val:
        with b.when(reference.eq(0)):
            release(results)
            b.finish(reference)
        return reference

    checked(results)
    with b.when(pool.word(1) < threads - 1):
        release(checked(called(context, Context.GROW, threads - 1)))

    buffers, shared_bytes = buffers_of(frame, arrays, results), frame.word(Word.WORKSPACE_BYTES)
    size, block, allocated = (
        shared_bytes + threads * frame.word(Word.SCRATCH_BYTES),
        Variable(b.integer(0)),
        Variable(b.integer(0)),
    )
    with b.when((given <= place) & (size < context.word(Context.SMALLEST_BLOCK))):
        allocated.value = b.call_function("malloc", _I64, size + CACHE_LINE)
        buffers.set_word(place, allocated.value)
    with b.when((given <= place) & allocated.value.eq(0)):
        block.value = checked(called(context, Context.TAKE_BLOCK, size))
        buffers.set_word(place, aligned_start(block.value, size))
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

"""What the entry points of every object share: contexts, their threads, and the check of a call's arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.cpu import pool
from resample_ir.backends.llvm.export.data import Data
from resample_ir.backends.llvm.export.interface import Export, Status
from resample_ir.backends.llvm.export.processor import processor_suits
from resample_ir.ir.loops.target import CACHE_LINE, Isa
from resample_ir.ir.types import DType

# A context is one block: the pool's state, these fields, its payload, and then each helper's pthread_t.
_HELPERS, _PROCESS, _IN_USE = range(pool.STATE_BYTES, pool.STATE_BYTES + 24, 8)
PAYLOAD = pool.STATE_BYTES + CACHE_LINE
_CPU_SET_WORDS = 128


class EntryPoints(ABC):
    """Emits the functions that a header declares. Outside a context they keep one word of state."""

    cleared_bytes = 0  # at the start of a new context's payload

    def __init__(self, data: Data, export: Export) -> None:
        self.data, self.export = data, export

    def emit(self) -> list[str]:
        """Gives their names."""
        return [b.function.name for b in (self._create(), *self.calls(), self._destroy())]

    @abstractmethod
    def calls(self) -> list[Builder]:
        """The functions other than `create` and `destroy`."""

    @abstractmethod
    def payload_bytes(self, threads: Val) -> Val: ...

    @abstractmethod
    def release_payload(self, payload: Pointer) -> None:
        """Free what it points to."""

    def function(self, name: str, parameters: dict[str, DType | None], returns: DType | None) -> Builder:
        """It runs on any processor of the family, so it must not ask for the instructions of the kernels."""
        target = self.export.target
        target = replace(target, isa=Isa.PORTABLE) if target.is_x86 else target
        return Builder(self.data.module, f"{self.data.prefix}_{name}", parameters, target, returns)

    def check_processor(self, b: Builder) -> None:
        fail_if(~processor_suits(b, self.data.prefix), Status.BAD_PROCESSOR)

    def new_buffers(self, b: Builder, count: int) -> Pointer:
        """The addresses of that many, on the stack. Those that are built in are filled in."""
        built_in, buffers = self.export.built_in, b.stack_words(count)
        table = self.data.record([built_in[n].ravel("K") if n in built_in else 0 for n in range(count)])
        buffers.copy_from(address(b, table), b.integer(8 * count))
        return buffers

    def check_arrays(self, buffers: Pointer, spans: Pointer) -> None:
        """An array with elements is not null, and no output overlaps another array.

        `spans` has the bytes of each output, and then of each input.
        """
        b, arrays = buffers.builder, (*self.export.outputs, *self.export.inputs)
        numbers = address(b, self.data.record([x.buffer for x in arrays]))

        def bounds(number: Val) -> tuple[Val, Val]:
            start = buffers.word(numbers.word(number))
            return start, start + spans.word(number)

        with b.loop(0, len(arrays), name="array") as number:
            start, stop = bounds(number)
            fail_if(start.eq(0) & stop.ne(0), Status.BAD_ARGUMENT)
            with b.loop(0, number.at_most(len(self.export.outputs)), name="output") as output:
                other_start, other_stop = bounds(output)
                fail_if(start.at_least(other_start) < stop.at_most(other_stop), Status.BAD_ARGUMENT)

    def _create(self) -> Builder:
        b = self.function("create", {"result": None, "threads": DType.I32}, DType.I32)
        result, asked = b.parameters
        fail_if(is_null(result), Status.BAD_ARGUMENT)
        result.set_word(0, 0)
        fail_if(asked < 0, Status.BAD_ARGUMENT)
        self.check_processor(b)
        default, most = self.export.threads, self.export.most_threads
        usual = b.integer(min(default, most)) if default else _usable_cores(b)
        threads = asked.eq(0).select(usual, asked.to(DType.I64)).at_most(most)
        context = allocate(self.payload_bytes(threads) + PAYLOAD + threads * 8)
        context.clear(b.integer(PAYLOAD + self.cleared_bytes))
        (context + _PROCESS).store(b.call_function("getpid", DType.I32))
        for semaphore in (pool.TICKETS, pool.FINISHED):
            b.call_function("sem_init", DType.I32, context + semaphore, *[b.constant(DType.I32, 0)] * 2)
        worker = address(b, pool.emit_worker(self.data.module, b.target))
        handles = context + PAYLOAD + self.payload_bytes(threads)
        with b.loop(0, threads - 1, name="helper") as number:
            handle = handles + number * 8
            with b.when(
                b.call_function("pthread_create", DType.I32, handle, _null(b), worker, context).ne(0)
            ):
                _join(context, handles, number)
                _release(context)
                finish(b, Status.NO_THREADS)
        (context + _HELPERS).store(threads - 1)
        result.store_pointer(context)
        finish(b, Status.OK)
        return b

    def _destroy(self) -> Builder:
        b = self.function("destroy", {"context": None}, None)
        (context,) = b.parameters
        with b.when(~is_null(context)):
            helpers = (context + _HELPERS).load(DType.I64)
            # A forked child has none of the threads. Its calls take their tickets back and work alone.
            with b.when((context + _PROCESS).load(DType.I32).eq(b.call_function("getpid", DType.I32))):
                _join(context, context + PAYLOAD + self.payload_bytes(helpers + 1), helpers)
            # The fork may also have caught another thread in the middle of changing the payload.
            with b.when(pool.try_lock(context + _IN_USE)):
                self.release_payload(context + PAYLOAD)
            _release(context)
        b.finish()
        return b


@contextmanager
def holding(context: Pointer) -> Iterator[tuple[Val, Val]]:
    """Whether this call has the context to itself, and the threads that it may then use."""
    b = context.builder
    holds, threads = Variable(b.constant(DType.BOOL, False)), Variable(b.integer(1))
    with b.when(~is_null(context)):
        holds.value = pool.try_lock(context + _IN_USE)
    with b.when(holds.value):
        threads.value = (context + _HELPERS).load(DType.I64) + 1
    yield holds.value, threads.value
    with b.when(holds.value):
        pool.unlock(context + _IN_USE)


def address(b: Builder, value: Any) -> Pointer:
    """Of a global."""
    return Pointer(b, ir.FormattedConstant(POINTER, value.get_reference()))


def is_null(pointer: Pointer) -> Val:
    return pointer.as_integer().eq(0)


def finish(b: Builder, status: Status) -> None:
    b.finish(b.constant(DType.I32, status))


def fail_if(condition: Val, status: Status) -> None:
    with condition.builder.when(condition):
        finish(condition.builder, status)


def allocate(size: Val) -> Pointer:
    """On a cache line. If there is no memory, the function ends with that status."""
    b, whole_lines = size.builder, size + (CACHE_LINE - 1) & -CACHE_LINE
    block = b.call_function("aligned_alloc", DType.I64, b.integer(CACHE_LINE), whole_lines)
    fail_if(block.eq(0), Status.NO_MEMORY)
    return block.as_pointer()


def free(block: Pointer) -> None:
    block.builder.call_function("free", None, block)


def _null(b: Builder) -> Pointer:
    return b.integer(0).as_pointer()


def _join(context: Pointer, handles: Pointer, count: Val) -> None:
    b = context.builder
    pool.dismiss_workers(context, count)
    with b.loop(0, count, name="helper") as number:
        b.call_function("pthread_join", DType.I32, handles.word(number), _null(b))


def _release(context: Pointer) -> None:
    for semaphore in (pool.TICKETS, pool.FINISHED):
        context.builder.call_function("sem_destroy", DType.I32, context + semaphore)
    free(context)


def _usable_cores(b: Builder) -> Val:
    """Those that this thread may run on, or 1 if the system does not say."""
    cores, mask, this_thread = Variable(b.integer(0)), b.stack_words(_CPU_SET_WORDS), b.constant(DType.I32, 0)
    error = b.call_function("sched_getaffinity", DType.I32, this_thread, b.integer(8 * _CPU_SET_WORDS), mask)
    with b.when(error.eq(0)), b.loop(0, _CPU_SET_WORDS, name="word") as word:
        cores.value += b.math("ctpop", mask.word(word))
    return cores.value.at_least(1)

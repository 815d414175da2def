"""The entry points of an object for any size. They replay its scripts, and a context keeps the last plan."""

from collections.abc import Iterator, Sequence
from itertools import count

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.core.jit import Code
from resample_ir.backends.llvm.cpu.pool import run_launches
from resample_ir.backends.llvm.export.contexts import (
    PAYLOAD,
    EntryPoints,
    address,
    allocate,
    fail_if,
    finish,
    free,
    holding,
    is_null,
)
from resample_ir.backends.llvm.export.data import Data
from resample_ir.backends.llvm.export.interface import Export, Parameter, Scripts, Status
from resample_ir.backends.llvm.plan.frame import Outcome, Word
from resample_ir.backends.llvm.plan.machine import emit_machine
from resample_ir.ir.types import DType

# The words of a payload, which a call without a context has on its stack.
_HAS_PLAN, _WORKSPACE, _WORKSPACE_BYTES, _FRAME = range(4)
_MOST_BYTES = 2.0**62  # so that the sum of two such sizes, or of one and an address, still fits


class AnyShapes(EntryPoints):
    """A call's *key* is the inputs of its frame."""

    def __init__(self, data: Data, export: Export, scripts: Scripts) -> None:
        super().__init__(data, export)
        self._scripts, self._tuned, self._general = (
            scripts,
            *map(data.scope, (scripts.tuned, scripts.general)),
        )
        data.codes.append(Code(emit_machine(None, export.target)[0], export.target, to_link=True))
        self._open = [x for x in export.inputs if x.strides is None]
        self._key_words = sum(x.type.rank for x in self._open) + len(scripts.elements)
        self._frame_words = Word.HEADER_END + self._key_words + 2 * sum(x.type.rank for x in export.outputs)
        self.cleared_bytes = 8 * (_FRAME + self._frame_words)

    def payload_bytes(self, threads: Val) -> Val:
        return threads.builder.integer(self.cleared_bytes)

    def release_payload(self, payload: Pointer) -> None:
        _release(payload + 8 * _FRAME)
        free(payload.word(_WORKSPACE).as_pointer())

    def calls(self) -> list[Builder]:
        return [self._shapes(), self._run(self._serve())]

    def _shapes(self) -> Builder:
        setting = {x.buffer for x, _ in self._scripts.elements}
        names = [
            *(_data(x) if x.buffer in setting else _shape(x) for x in self.export.inputs
              if x.buffer in setting or x.strides is None),
            *(_shape(x) for x in self.export.outputs if x.type.rank),
        ]  # fmt: skip
        b = self.function("shapes", dict.fromkeys(names), DType.I32)
        given, frame = dict(zip(names, b.parameters, strict=True)), b.stack_words(self._frame_words)
        key, _ = self._read_inputs(b, given)
        wanted = [(x, given.get(_shape(x))) for x in self.export.outputs]
        for shape in filter(None, (shape for _, shape in wanted)):
            fail_if(is_null(shape), Status.BAD_ARGUMENT)
        self.check_processor(b)
        self._begin(frame, key)
        frame.set_word(Word.SHAPES_ONLY, 1)
        status = b.call_function("plan", DType.I64, frame, address(b, self._general))
        _release(frame)
        _check_planning(status, Outcome.SHAPED)
        for (_, shape), lengths in zip(wanted, self._result_shapes(frame), strict=True):
            for axis, length in enumerate(lengths):
                assert shape
                shape.set_word(axis, length)
        finish(b, Status.OK)
        return b

    def _run(self, serve: Builder) -> Builder:
        export = self.export
        names = [name for x in export.inputs for name in (_data(x), *[_shape(x)] * (x.strides is None))]
        names += map(_data, export.outputs)
        b = self.function("run", dict.fromkeys(["context", *names]), DType.I32)
        context, given = b.parameters[0], dict(zip(names, b.parameters[1:], strict=True))
        key, input_spans = self._read_inputs(b, given)
        buffers = self.new_buffers(b, export.workspace + 1 + self._scripts.most_constants)
        for x in (*export.inputs, *export.outputs):
            buffers.set_word(x.buffer, given[_data(x)])
        spans = b.stack_words(len(export.outputs) + len(export.inputs))
        for number, span in enumerate(input_spans, len(export.outputs)):
            spans.set_word(number, span)
        self.check_processor(b)
        own = b.stack_words(self.cleared_bytes // 8)
        with holding(context) as (holds, threads):
            with b.when(~holds):
                own.clear(b.integer(self.cleared_bytes))
            payload = holds.select((context + PAYLOAD).as_integer(), own.as_integer()).as_pointer()
            arguments = context, payload, threads, key, buffers, spans
            status = b.call_function(serve.function.name, DType.I32, *arguments)
            with b.when(~holds):
                self.release_payload(own)
        b.finish(status)
        return b

    def _serve(self) -> Builder:
        """The part of `run` that holds a payload. It is a function so that it can end early."""
        parameters = {"pool": None, "payload": None, "threads": DType.I64}
        b = self.function("run.serve", parameters | dict.fromkeys(["key", "buffers", "spans"]), DType.I32)
        pool, payload, threads, key, buffers, spans = b.parameters
        frame, export = payload + 8 * _FRAME, self.export
        self._plan(payload, key)
        for number, (x, lengths) in enumerate(zip(export.outputs, self._result_shapes(frame), strict=True)):
            spans.set_word(number, _span(b, x, lengths))
        self.check_arrays(buffers, spans)
        threads = threads.at_most(frame.word(Word.THREADS))
        workspace = _workspace(payload, threads)
        buffers.set_word(export.workspace, workspace)
        constants = frame.word(Word.CONSTANTS).as_pointer()
        with b.loop(0, frame.word(Word.CONSTANT_COUNT), name="constant") as constant:
            buffers.set_word(constant + export.workspace + 1, constants.word(constant))
        scratch = workspace + frame.word(Word.WORKSPACE_BYTES)
        refused = run_launches(pool, frame.word(Word.FIRST_STEP), buffers, workspace, scratch, threads)
        fail_if(refused.ne(0), Status.REFUSED)
        finish(b, Status.OK)
        return b

    def _plan(self, payload: Pointer, key: Pointer) -> None:
        """Unless the frame already has the plan for `key`."""
        b, frame = payload.builder, payload + 8 * _FRAME
        is_stale = Variable(payload.word(_HAS_PLAN).eq(0))
        with b.loop(0, self._key_words, name="word") as word:
            is_stale.value |= key.word(word).ne(frame.word(word + Word.HEADER_END))
        with b.when(is_stale.value):
            status = Variable(b.integer(Outcome.MISSED))
            for script in (self._tuned, self._general):
                # The two may round differently, so a want of memory must not decide between them.
                with b.when(status.value.ne(Outcome.PLANNED) & status.value.ne(Outcome.NO_MEMORY)):
                    _release(frame)
                    self._begin(frame, key)
                    status.value = b.call_function("plan", DType.I64, frame, address(b, script))
            payload.set_word(_HAS_PLAN, status.value.eq(Outcome.PLANNED).to(DType.I64))
            _check_planning(status.value, Outcome.PLANNED)

    def _begin(self, frame: Pointer, key: Pointer) -> None:
        b = frame.builder
        frame.clear(b.integer(8 * self._frame_words))
        (frame + 8 * Word.HEADER_END).copy_from(key, b.integer(8 * self._key_words))

    def _read_inputs(self, b: Builder, given: dict[str, Pointer]) -> tuple[Pointer, list[Val]]:
        """The key, and the bytes of each input."""
        words: list[Val] = []
        spans = []
        for x in self.export.inputs:
            if x.strides is not None:
                spans.append(b.integer(x.span))
                continue
            fail_if(is_null(shape := given[_shape(x)]), Status.BAD_ARGUMENT)
            words += (lengths := [shape.word(axis) for axis in range(x.type.rank)])
            spans.append(_span(b, x, lengths))
        for x, index in self._scripts.elements:
            fail_if(is_null(values := given[_data(x)]), Status.BAD_ARGUMENT)
            dtype = x.type.dtype
            element = (values + index * dtype.itemsize).load(dtype)
            words.append(cast(element, DType.F64 if dtype.is_float else DType.I64).bits_as(DType.I64))
        key = b.stack_words(len(words))
        for number, word in enumerate(words):
            key.set_word(number, word)
        return key, spans

    def _result_shapes(self, frame: Pointer) -> Iterator[list[Val]]:
        """Each is followed by its strides, which are known to be row-major."""
        words = count(Word.HEADER_END + self._key_words)
        for x in self.export.outputs:
            numbers = [next(words) for _ in range(2 * x.type.rank)]
            yield list(map(frame.word, numbers[: x.type.rank]))


def _data(parameter: Parameter) -> str:
    """The name of an argument in LLVM, which no name from the model reaches."""
    return f"data{parameter.buffer}"


def _shape(parameter: Parameter) -> str:
    return f"shape{parameter.buffer}"


def _span(b: Builder, parameter: Parameter, lengths: Sequence[Val]) -> Val:
    """The bytes of a dense array. An empty one still has strides, so its other axes must fit too."""
    itemsize = parameter.type.dtype.itemsize
    span, bound = b.integer(itemsize), b.constant(DType.F64, itemsize)
    for length in lengths:
        fail_if(length < 0, Status.BAD_ARGUMENT)
        span, bound = span * length, bound * length.at_least(1).to(DType.F64)
    fail_if(bound >= _MOST_BYTES, Status.BAD_ARGUMENT)
    return span


def _workspace(payload: Pointer, threads: Val) -> Pointer:
    """With the threads' scratch memory after it. It grows if the plan needs more than it has."""
    b, frame = payload.builder, payload + 8 * _FRAME
    shared, scratch = frame.word(Word.WORKSPACE_BYTES), frame.word(Word.SCRATCH_BYTES)
    fail_if(
        shared.to(DType.F64) + scratch.to(DType.F64) * threads.to(DType.F64) >= _MOST_BYTES, Status.NO_MEMORY
    )
    size = shared + scratch * threads
    with b.when(payload.word(_WORKSPACE_BYTES) < size):
        free(payload.word(_WORKSPACE).as_pointer())
        for word in (_WORKSPACE, _WORKSPACE_BYTES):
            payload.set_word(word, 0)
        payload.set_word(_WORKSPACE, allocate(size))
        payload.set_word(_WORKSPACE_BYTES, size)
    return payload.word(_WORKSPACE).as_pointer()


def _release(frame: Pointer) -> None:
    frame.builder.call_function("release", None, frame)


def _check_planning(status: Val, expected: Outcome) -> None:
    fail_if(status.eq(Outcome.NO_MEMORY), Status.NO_MEMORY)
    fail_if(status.ne(expected), Status.BAD_SHAPE)

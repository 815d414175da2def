"""A graph's planner: its scripts, and the way from a call's arrays to their inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from resample_ir.backends.llvm.plan.frame import Word
from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph
from resample_ir.ir.late.numbers import LateBool, LateFloat, LateInt, NotRecordable
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array, DType
from resample_ir.ir.verifier import verify
from resample_ir.passes import pipeline
from resample_ir.runtime import dumps
from resample_ir.runtime.arguments import Signature
from resample_ir.runtime.planning.frames import Frame, FrameOptions
from resample_ir.runtime.planning.plan import Plan, scheduled_nodes
from resample_ir.runtime.planning.script import Script
from resample_ir.runtime.planning.writer import Backend, PlanWriter
from resample_ir.runtime.results import check_result, memory_order
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError, within_memory
from resample_ir.support.records import record

TO_RUN, TO_READ = FrameOptions(), FrameOptions(separate_blocks=True)
_MOST_RECORDINGS = 4096  # beyond those of its first call. A script with more is begun again
_TABLES = "for the tap tables at these sizes"


@record()
class Preview:
    """What a call would run. `graph` is at stage `tile`, and has the nodes of the plan's pieces."""

    graph: Graph
    plan: Plan


class LateArray(NamedTuple):
    """What planning knows of an array."""

    dtype: Any
    shape: tuple[int, ...]
    strides: Strides
    elements: dict[int, Any]

    def item(self, index: int) -> Any:
        return self.elements[index]


class Planner:
    """Its methods take an array for each input and then for each param."""

    def __init__(self, graph: Graph, threads: int) -> None:
        verify(graph)
        self.graph, self.threads, self.stages = graph, threads, pipeline.stages(graph)
        *_, self.fused = self.stages.values()
        self.signature = Signature(graph)
        # By input and then by index, so that a caller who has the numbers knows their order.
        self.elements = sorted(
            shape_elements(self.fused), key=lambda x: (self.signature.names.index(x.input), x.index)
        )
        self.element_places = [(self.signature.names.index(x.input), x.index) for x in self.elements]
        self.shape_inputs = sorted({number for number, _ in self.element_places})
        self._types = [x.type for x in (*self.signature.inputs, *self.fused.outputs)]
        self.element_types = [_python_type(self._types[number].dtype) for number, _ in self.element_places]
        self._result_words = 2 * sum(x.rank for x in self.fused.outputs)
        self._scripts: dict[Any, tuple[Script, int]] = {}

    @cached_property
    def kinds(self) -> list[tuple[Any, int]]:
        """The NumPy type and rank of each argument and result. Only a call should import that of bf16."""
        return [(x.dtype.numpy, x.rank) for x in self._types]

    @cached_property
    def result_kinds(self) -> list[tuple[Any, int]]:
        return self.kinds[len(self.signature.inputs) :]

    def stand_ins(self, shapes: Mapping[str, Any]) -> list[Array]:
        """`shapes` is that of `Module.dump`."""
        if not isinstance(shapes, Mapping):
            raise ResampleError(f"shapes must be a dict by input name, not a {type(shapes).__name__}")
        params = (param.evaluate() for param in self.signature.params.values())
        return [*dumps.stand_ins(self.graph.inputs, self.elements, shapes), *params]

    def bindings(self, arrays: Sequence[Any]) -> Bindings:
        return bind(self.signature.inputs, self.elements, arrays)

    def frame(
        self, arrays: Sequence[Array], outs: Sequence[Array], backend: Backend, offsets: tuple[int, ...] = ()
    ) -> Frame:
        """The plan of a call. `offsets` says how many bytes into their buffers the arrays start, if not 0."""
        try:
            inputs: list[Any] = []
            for array, (dtype, rank) in zip((*arrays, *outs), self.kinds, strict=False):
                if array.dtype != dtype or array.ndim != rank:
                    raise NotRecordable
                inputs += array.shape + array.strides
            for number, index in self.element_places:
                inputs.append(arrays[number].item(index))
            script, most = self._scripts.get(key := (backend, bool(outs), offsets)) or (None, 0)
            if script and script.recorder.count <= most:
                return script.plan(inputs)
            frame = (script := self._new_script(*key)).plan(inputs)
            self._scripts[key] = script, script.recorder.count + _MOST_RECORDINGS
            return frame
        except (ResampleError, NotRecordable, IndexError, MemoryError):
            pass  # plain numbers will word the error, or have room for the arithmetic
        return self.pinned_frame(arrays, outs, backend, offsets)

    def pinned_frame(
        self, arrays: Sequence[Array], outs: Sequence[Array], backend: Backend, offsets: tuple[int, ...] = ()
    ) -> Frame:
        """From a script for these very sizes."""
        return self._pinned(
            self._laid_out(arrays, outs, self.bindings(arrays), backend), arrays, backend, offsets
        )

    def preview(self, arrays: Sequence[Array], bindings: Bindings, backend: Backend) -> Preview:
        graph = self._laid_out(arrays, (), bindings, backend)
        frame = self._pinned(graph, arrays, backend, ())
        with within_memory(_TABLES):
            plan, tiled = Plan(frame, self.fused.outputs, backend.target), scheduled_nodes(frame)
        plan.pieces = [replace(piece, node=tiled[piece.node]) for piece in plan.pieces]
        graph = replace(graph, nodes=tuple(tiled.get(node, node) for node in graph.nodes))
        return Preview(dumps.pinned(graph, bindings), plan)

    def _pinned(
        self, graph: Graph, arrays: Sequence[Array], backend: Backend, offsets: tuple[int, ...]
    ) -> Frame:
        def code(recorder: Recorder) -> None:
            PlanWriter(recorder, backend).write(graph, strides, offsets, Word.HEADER_END)

        strides, script = self.strides(arrays), Script(code, "", self._result_words, _memory(backend))
        script.is_pinned = True
        try:
            with within_memory(_TABLES):
                return script.plan(())
        except NotRecordable:
            raise ResampleError("at these sizes, a position or an offset does not fit in 64 bits") from None

    def _new_script(self, backend: Backend, has_outs: bool, offsets: tuple[int, ...]) -> Script:
        types = self._types[: None if has_outs else len(self.signature.inputs)]
        letters = "qq" * sum(x.rank for x in types)
        letters += "".join("d" if kind is float else "q" for kind in self.element_types)

        def code(recorder: Recorder) -> None:
            words, inputs = count(Word.HEADER_END), len(self.signature.inputs)
            load = partial(_next_word, recorder, words)
            arrays = [
                LateArray(x.dtype.numpy, tuple(load() for _ in x.shape), tuple(load() for _ in x.shape), {})
                for x in types
            ]
            for (number, index), kind in zip(self.element_places, self.element_types, strict=True):
                arrays[number].elements[index] = load({float: LateFloat, int: LateInt, bool: LateBool}[kind])
            given: Any = arrays[:inputs]
            graph = self._laid_out(given, arrays[inputs:], self.bindings(given), backend)
            PlanWriter(recorder, backend).write(graph, self.strides(given), offsets, next(words))

        return Script(code, letters, self._result_words, _memory(backend))

    def _laid_out(
        self, arrays: Sequence[Any], outs: Sequence[Any], bindings: Bindings, backend: Backend
    ) -> Graph:
        graph = specialize(self.fused, bindings)
        return pipeline.laid_out(
            _laid_out_as(graph, outs) if outs else graph, self.strides(arrays), backend.target
        )

    def strides(self, arrays: Sequence[Any]) -> dict[str, Strides]:
        return {name: array.strides for name, array in zip(self.signature.names, arrays, strict=True)}


def _python_type(dtype: DType) -> type:
    return float if dtype.is_float else bool if dtype is DType.BOOL else int


def _memory(backend: Backend) -> FrameOptions:
    return TO_RUN if backend.code_of else TO_READ


def _next_word(recorder: Recorder, words: Iterator[int], kind: type = LateInt) -> Any:
    return recorder.load(recorder.frame(), next(words), kind)


def _laid_out_as(graph: Graph, outs: Sequence[Array]) -> Graph:
    for array, output in zip(outs, graph.outputs, strict=True):
        check_result(array, output.type)
    layouts = dict(zip(graph.outputs, map(memory_order, outs), strict=True))
    nodes = (
        replace(node, op=node.op.with_layouts(list(map(layouts.get, node.results, node.op.layouts))))
        if isinstance(node.op, Kernel)
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))

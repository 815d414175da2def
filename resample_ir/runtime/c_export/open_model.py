"""A model with sizes left open, as C calls it: every array is dense and row-major."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from resample_ir.backends.llvm.plan.frame import Word
from resample_ir.ir.attributes import substituted
from resample_ir.ir.cases import case_by_case
from resample_ir.ir.expr import Element, Expr, Number, Symbol
from resample_ir.ir.graph import Graph
from resample_ir.ir.late.numbers import LateBool, LateFloat, LateInt
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.specialize import specialize
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.passes import pipeline
from resample_ir.runtime import dumps
from resample_ir.runtime.planning.planner import TO_RUN, LateArray, Planner
from resample_ir.runtime.planning.script import Script
from resample_ir.runtime.planning.writer import Backend, PlanWriter
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import is_torch


def has_values(given: Any) -> bool:
    """As opposed to just a shape."""
    return isinstance(given, np.ndarray) or is_torch(given)


class OpenModel:
    """`shapes` is that of `Module.dump`, for the inputs that are pinned.

    A call's *key* is the lengths of each input whose type is not fixed, and then the values of `elements`.
    """

    def __init__(self, planner: Planner, shapes: Mapping[str, Any]) -> None:
        self.planner, inputs, names = planner, planner.signature.inputs, planner.signature.names
        dumps.check_names(planner.graph.inputs, shapes)
        given = [x for x in planner.graph.inputs if shapes.get(x.name) is not None]
        arrays = dumps.stand_ins(given, (), {x.name: shapes[x.name] for x in given})
        pinned = {names.index(x.name): array for x, array in zip(given, arrays, strict=True)}
        self.known: dict[Expr, Number] = {}  # what the pinned inputs settle
        for number, array in pinned.items():
            lengths = zip(inputs[number].shape, array.shape, strict=False)
            self.known = {x: n for x, n in lengths if isinstance(x, Symbol)} | self.known
        self.types: list[TensorType] = [substituted(x.type, self.known) for x in inputs]
        for number, array in pinned.items():
            expected, found = self.types[number], TensorType(DType.of(array.dtype), array.shape)
            pairs = zip(expected.shape, found.shape, strict=False)
            differs = any(a != b for a, b in pairs if isinstance(a, int))
            if differs or (expected.dtype, expected.rank) != (found.dtype, found.rank):
                raise ResampleError(f"input {quote(names[number])}: expected {expected}, got {found}")
            self.types[number] = found
        params = (param.evaluate() for param in planner.signature.params.values())
        built_in = {n: pinned[n] for n in planner.shape_inputs if has_values(shapes.get(names[n]))}
        built_in.update(enumerate(params, len(planner.graph.inputs)))
        self.built_in: dict[int, Array] = {n: np.array(x, order="C") for n, x in built_in.items()}
        self.elements: list[tuple[int, int]] = []  # that a call gives: each one's input, and its index
        for element in planner.elements:
            if (number := names.index(element.input)) in self.built_in:
                self.known[element] = self.built_in[number].item(element.index)
            else:
                self.elements.append((number, element.index))
        self.open = [number for number, x in enumerate(self.types) if not x.is_fixed]

    def script(self, backend: Backend, all_row_major: bool) -> Script:
        """Its inputs are a key. The outputs are row-major, and `all_row_major` says if all else is too."""
        graph = case_by_case(self.planner.fused, lambda case: _row_major(case, all_row_major))
        letters = "q" * sum(self.types[number].rank for number in self.open)
        letters += "".join("d" if self.types[number].dtype.is_float else "q" for number, _ in self.elements)

        def code(recorder: Recorder) -> None:
            arrays: Sequence[Any] = self._arrays(recorder)
            strides = {name: x.strides for name, x in zip(self.planner.signature.names, arrays, strict=True)}
            laid_out = pipeline.laid_out(
                specialize(graph, self.planner.bindings(arrays)), strides, backend.target
            )
            PlanWriter(recorder, backend).write(laid_out, strides, (), Word.HEADER_END + len(letters))

        script = Script(code, letters, 2 * sum(x.rank for x in graph.outputs), TO_RUN)
        script.recorder.is_portable = True
        return script

    def _arrays(self, recorder: Recorder) -> list[LateArray]:
        words, lengths, arrays = count(Word.HEADER_END), dict[Any, Any](), []

        def length(dim: Any) -> Any:
            """A number, or a symbol's first length, stands in for the word, so that more folds."""
            word = recorder.load(recorder.frame(), next(words))
            standing = dim if isinstance(dim, int) else lengths.setdefault(dim, word)
            if word != standing:
                raise ResampleError(f"a length is not {dim}")
            return standing

        for type in self.types:
            shape = type.sizes if type.is_fixed else tuple(map(length, type.shape))
            arrays.append((type.dtype, shape, dict[int, Any]()))
        for element, value in self.known.items():
            if isinstance(element, Element):
                arrays[self.planner.signature.names.index(element.input)][2][element.index] = value
        for number, index in self.elements:
            dtype, _, elements = arrays[number]
            kind = LateFloat if dtype.is_float else LateBool if dtype is DType.BOOL else LateInt
            elements[index] = recorder.load(recorder.frame(), next(words), kind)
        return [
            LateArray(dtype.numpy, shape, dense_strides(shape, None, dtype.itemsize), elements)
            for dtype, shape, elements in arrays
        ]


def _row_major(graph: Graph, everywhere: bool) -> Graph:
    nodes = (
        replace(node, op=node.op.with_layouts([tuple(range(x.rank)) for x in node.results]))
        if isinstance(node.op, Kernel) and (everywhere or any(x in graph.outputs for x in node.results))
        else node
        for node in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))

"""Fixing all that a module learns from a call: shapes, strides, params and the values that set shapes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from resample_ir.backends.llvm.export.interface import Parameter, identifiers
from resample_ir.backends.llvm.export.processor import exported_target
from resample_ir.ir.graph import Graph, Input
from resample_ir.ir.ops.extern import refuse_externs
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.runtime.planning.backends import reading_backend
from resample_ir.runtime.planning.plan import Plan
from resample_ir.runtime.planning.planner import Planner
from resample_ir.support.errors import ResampleError, located

# The work is cut for this many unless told, since the machine that exports is not the one that runs.
_NOMINAL_THREADS = 16


@dataclass(frozen=True)
class Pinned:
    name: str
    arch: str | None
    threads: int | None
    plan: Plan
    inputs: list[Parameter]
    outputs: list[Parameter]
    built_in: dict[int, Array]  # dense, by buffer number
    sizing: dict[str, Array]  # the inputs that set shapes, which are among `built_in`


def pin(graph: Graph, arch: str | None, threads: int | None, shapes: Mapping[str, Any]) -> Pinned:
    refuse_externs(
        graph, "an object file has no framework to run that part; save a .rirm, or export the rest"
    )
    if threads is not None and threads < 1:
        raise ResampleError(f"threads must be a whole number from 1 up, not {threads!r}")
    for value in graph.inputs:
        _check_pinned(value, shapes)
    planner = Planner(graph, threads or _NOMINAL_THREADS)
    arrays, names = planner.stand_ins(shapes), planner.signature.names
    fixed = [*planner.shape_inputs, *range(len(graph.inputs), len(arrays))]
    for number in fixed:
        arrays[number] = np.array(arrays[number], order="K")
    passed = [number for number in range(len(arrays)) if number not in fixed]
    plan = planner.preview(
        arrays, planner.bindings(arrays), reading_backend(exported_target(arch), planner.threads)
    ).plan

    inputs = [
        _input(names[number], identifier, number, arrays[number])
        for number, identifier in zip(passed, identifiers("in", [names[x] for x in passed]), strict=True)
    ]
    labels = graph.output_names or [""] * len(graph.outputs)
    outputs = [
        Parameter(labels[number], identifier, len(arrays) + number, *plan.results[number])
        for number, identifier in enumerate(identifiers("out", labels))
    ]
    built_in = {number: arrays[number] for number in fixed}
    built_in.update(enumerate(plan.constants, plan.workspace + 1))
    sizing = {names[number]: arrays[number] for number in planner.shape_inputs}
    return Pinned(graph.name, arch, threads, plan, inputs, outputs, built_in, sizing)


def _check_pinned(value: Input, shapes: Mapping[str, Any]) -> None:
    if not value.type.is_fixed and shapes.get(value.name) is None:
        sizes = "x".join(map(str, value.example or value.shape))
        raise ResampleError(
            f"input {quote(value.name)}: an object file has fixed shapes, and {value.type} is dynamic; "
            f"give its shape, as in --shape {quote(f'{value.name}={sizes}')}"
        )


def _input(name: str, identifier: str, buffer: int, array: Array) -> Parameter:
    with located(f"input {quote(name)}"):
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            raise ResampleError("in C its strides must be whole elements, none negative; give a copy")
    return Parameter(name, identifier, buffer, TensorType(DType.of(array.dtype), array.shape), array.strides)

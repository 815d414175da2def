"""Fixing what a module would learn from a call: params, and the shapes and values that the user gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from resample_ir.backends.llvm.export.interface import Export, FixedPlan, Parameter, Scripts, identifiers
from resample_ir.backends.llvm.export.processor import exported_target
from resample_ir.ir.attributes import substituted
from resample_ir.ir.graph import Graph, Node, Stage
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.extern import refuse_externs
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.runtime.c_export.open_model import OpenModel, has_values
from resample_ir.runtime.c_export.scripts import exported_scripts
from resample_ir.runtime.planning.backends import reading_backend
from resample_ir.runtime.planning.planner import Planner
from resample_ir.runtime.planning.writer import refusal
from resample_ir.support.errors import ResampleError, located

# The work is cut for this many unless told, since the machine that exports is not the one that runs.
_NOMINAL_THREADS = 16


def exported(graph: Graph, arch: str | None, threads: int | None, shapes: Mapping[str, Any]) -> Export:
    refuse_externs(
        graph, "an object file has no framework to run that part; save a .rirm, or export the rest"
    )
    if threads is not None and threads < 1:
        raise ResampleError(f"threads must be a whole number from 1 up, not {threads!r}")
    planner = Planner(graph, threads or _NOMINAL_THREADS)
    has_shapes = all(x.type.is_fixed or shapes.get(x.name) is not None for x in graph.inputs)
    is_pinned = has_shapes and all(has_values(shapes.get(x.input)) for x in planner.elements)
    # A graph that is tiled has the layouts and the schedules of one size.
    export = _at_fixed_shapes if is_pinned or graph.stage is Stage.TILE else _at_any_shapes
    return export(planner, arch, threads, shapes)


def _at_fixed_shapes(
    planner: Planner, arch: str | None, threads: int | None, shapes: Mapping[str, Any]
) -> Export:
    graph, arrays, names = planner.graph, planner.stand_ins(shapes), planner.signature.names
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
    built_in = {number: arrays[number] for number in fixed}
    built_in.update(enumerate(plan.constants, plan.workspace + 1))
    launches = [(x.launch, x.launch.tasks if x.schedule.parallel else 1) for x in plan.pieces]
    return Export(
        name=graph.name,
        arch=arch,
        target=plan.target,
        threads=threads,
        most_threads=max([1, *(most for _, most in launches)]),
        inputs=inputs,
        outputs=_outputs(planner, plan.results, with_shapes=False),
        built_in=built_in,
        sizing={names[number]: arrays[number] for number in planner.shape_inputs},
        refusals=_refusals([piece.node for piece in plan.pieces]),
        planning=FixedPlan(launches, plan.workspace_bytes),
    )


def _at_any_shapes(
    planner: Planner, arch: str | None, threads: int | None, shapes: Mapping[str, Any]
) -> Export:
    model, target, names = OpenModel(planner, shapes), exported_target(arch), planner.signature.names
    tuned, general = exported_scripts(model, target)
    passed = [number for number in range(len(names)) if number not in model.built_in]
    inputs = {
        number: Parameter(names[number], identifier, number, *_row_major(model.types[number]))
        for number, identifier in zip(
            passed, identifiers("in", [names[x] for x in passed], True), strict=True
        )
    }
    results = [_row_major(substituted(x.type, model.known)) for x in planner.graph.outputs]
    kernels = [node for node in planner.fused.nodes if isinstance(node.op, Kernel)]
    elements = [(inputs[number], index) for number, index in model.elements]
    return Export(
        name=planner.graph.name,
        arch=arch,
        target=target,
        threads=threads,
        most_threads=planner.threads,
        inputs=list(inputs.values()),
        outputs=_outputs(planner, results, with_shapes=True),
        built_in=model.built_in,
        sizing={
            names[number]: model.built_in[number] for number in planner.shape_inputs if number not in inputs
        },
        refusals=_refusals(kernels),
        planning=Scripts(tuned.root, general.root, elements, len(planner.fused.nodes) - len(kernels)),
    )


def _row_major(type: TensorType) -> tuple[TensorType, Strides | None]:
    return type, dense_strides(type.sizes, None, type.dtype.itemsize) if type.is_fixed else None


def _input(name: str, identifier: str, buffer: int, array: Array) -> Parameter:
    with located(f"input {quote(name)}"):
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            raise ResampleError("in C its strides must be whole elements, none negative; give a copy")
    return Parameter(name, identifier, buffer, TensorType(DType.of(array.dtype), array.shape), array.strides)


def _outputs(
    planner: Planner, results: Sequence[tuple[TensorType, Strides | None]], with_shapes: bool
) -> list[Parameter]:
    labels, first = planner.graph.output_names or [""] * len(results), len(planner.signature.names)
    return [
        Parameter(labels[number], identifier, first + number, *results[number])
        for number, identifier in enumerate(identifiers("out", labels, with_shapes))
    ]


def _refusals(kernels: Sequence[Node]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(refusal, kernels))))

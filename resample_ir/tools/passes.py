"""Running passes by name, outside the pipeline. The name of a stage stands for all of its passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from resample_ir.ir.graph import Graph, Stage
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.specialize import specialize
from resample_ir.ir.text.names import either, quote
from resample_ir.passes import pipeline
from resample_ir.passes.fuse.grouping import group_nodes
from resample_ir.passes.fuse.merge_siblings import merge_siblings
from resample_ir.passes.schedule.layouts import lay_out
from resample_ir.passes.schedule.plan_buffers import plan_buffers
from resample_ir.passes.simplify.remove_dead import remove_dead
from resample_ir.runtime import dumps
from resample_ir.runtime.module import planner_of, preview_of, sizes_of
from resample_ir.runtime.planning.plan import Plan
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.models import Model

Shapes = Mapping[str, Any]  # as for `Module.dump`

_UNFUSED, _FUSED = (Stage.IMPORT, Stage.SIMPLIFY), (Stage.FUSE, Stage.TILE)


class AfterPasses(NamedTuple):
    graph: Graph
    plan: Plan | None = None  # where the last pass chose the schedules

    def __str__(self) -> str:
        return dumps.with_nests(self.graph, self.plan) if self.plan else str(self.graph)


class _NamedPass(NamedTuple):
    takes: tuple[Stage, ...]
    run: Callable[[Model, Shapes], AfterPasses]


def run_passes(model: Model, names: Sequence[str], shapes: Shapes) -> AfterPasses:
    """Only the passes of stage `tile` read `shapes` and the model's options."""
    for name in names:
        if name not in PASSES:
            raise ResampleError(f"there is no pass {quote(name)}; use {either(PASSES)}")
    if model.has_options:
        with located(str(model.path)):
            model.compile(model.graph)
    after = AfterPasses(model.graph)
    for name in names:
        with located(f"{model.path}: pass {name}"):
            _check_stage(after.graph.stage, PASSES[name].takes)
            after = PASSES[name].run(replace(model, graph=after.graph), shapes)
    return after


def _check_stage(stage: Stage, takes: Sequence[Stage]) -> None:
    if stage not in takes:
        is_early = list(Stage).index(stage) < list(Stage).index(takes[0])
        advice = f"run pass {takes[0]} first" if is_early else "start from an earlier stage"
        raise ResampleError(f"it takes a graph at stage {either(takes)}, not {stage}; {advice}")


def _whole_stage(stage: Stage, passes: Sequence[pipeline.Pass], model: Model, shapes: Shapes) -> AfterPasses:
    return AfterPasses(pipeline.through(passes, model.graph, stage))


def _within_stage(run: pipeline.Pass, model: Model, shapes: Shapes) -> AfterPasses:
    """The graph stays at its stage, so that compiling it still runs the whole of the next."""
    stage = model.graph.stage
    graph = pipeline.through([run], model.graph, Stage.SIMPLIFY if stage is Stage.IMPORT else stage)
    return AfterPasses(replace(graph, stage=stage))


def _lay_out(model: Model, shapes: Shapes) -> AfterPasses:
    return AfterPasses(_laid_out(model, *_at_fixed_sizes(model, shapes)))


def _plan_buffers(model: Model, shapes: Shapes) -> AfterPasses:
    graph, strides = _at_fixed_sizes(model, shapes)
    if _laid_out(model, graph, strides) != graph:  # a kernel without a layout would be taken for a view
        raise ResampleError("a kernel lacks its layout; run pass lay_out first")
    return AfterPasses(plan_buffers(graph))


def _tile(model: Model, shapes: Shapes) -> AfterPasses:
    preview = preview_of(model.compile(model.graph), shapes)
    return AfterPasses(preview.graph, preview.plan)


def _at_fixed_sizes(model: Model, shapes: Shapes) -> tuple[Graph, dict[str, Strides]]:
    """The graph, and the strides of its inputs and params."""
    module = model.compile(model.graph)
    arrays, bindings = sizes_of(module, shapes)
    graph = dumps.pinned(specialize(model.graph, bindings), bindings)
    return replace(graph, stage=Stage.TILE), planner_of(module).strides(arrays)


def _laid_out(model: Model, graph: Graph, strides: Mapping[str, Strides]) -> Graph:
    return lay_out(graph, strides, repacks=model.target == "cpu")


def _named(run: pipeline.Pass) -> _NamedPass:
    if run is group_nodes:
        return _NamedPass(_UNFUSED, partial(_whole_stage, Stage.FUSE, [run]))
    takes = tuple(Stage) if run is remove_dead else (Stage.FUSE,) if run is merge_siblings else _UNFUSED
    return _NamedPass(takes, partial(_within_stage, run))


PASSES: dict[str, _NamedPass] = {
    **{run.__name__: _named(run) for _, passes in pipeline.PIPELINE for run in passes},
    lay_out.__name__: _NamedPass(_FUSED, _lay_out),
    plan_buffers.__name__: _NamedPass(_FUSED, _plan_buffers),
    **{str(x): _NamedPass(_UNFUSED, partial(_whole_stage, x, passes)) for x, passes in pipeline.PIPELINE},
    str(Stage.TILE): _NamedPass(_FUSED, _tile),
}

"""The order of the passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from resample_ir.ir.cases import case_by_case
from resample_ir.ir.graph import Graph, Stage
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.verifier import verify
from resample_ir.passes.fuse.grouping import group_nodes
from resample_ir.passes.fuse.merge_siblings import merge_siblings
from resample_ir.passes.fuse.pack_scalars import pack_scalars
from resample_ir.passes.schedule.layouts import lay_out
from resample_ir.passes.schedule.plan_buffers import plan_buffers
from resample_ir.passes.simplify.fold_constants import fold_constants
from resample_ir.passes.simplify.fold_index_maps import fold_index_maps
from resample_ir.passes.simplify.merge_duplicates import merge_duplicates
from resample_ir.passes.simplify.merge_tables import merge_tables
from resample_ir.passes.simplify.merge_views import merge_views
from resample_ir.passes.simplify.remove_dead import remove_dead
from resample_ir.passes.simplify.split_components import split_components

Pass = Callable[[Graph], Graph]

_TIDY = [fold_constants, merge_views, merge_duplicates, remove_dead]
# What runs once, whatever the sizes.
PIPELINE: list[tuple[Stage, list[Pass]]] = [
    (
        Stage.SIMPLIFY,
        [*_TIDY, split_components, *_TIDY, fold_index_maps, remove_dead, merge_tables, remove_dead],
    ),
    (Stage.FUSE, [pack_scalars, remove_dead, group_nodes, remove_dead, merge_siblings]),
]


def stages(graph: Graph) -> dict[Stage, Graph]:
    """`graph`, and what it becomes at each later stage up to `fuse`."""
    graphs = {graph.stage: graph}
    for stage, passes in PIPELINE:
        if list(Stage).index(stage) > list(Stage).index(graph.stage):
            graph = graphs[stage] = through(passes, graph, stage)
    return graphs


def through(passes: Sequence[Pass], graph: Graph, stage: Stage) -> Graph:
    """`graph` after each of `passes`, which are those of `stage`."""
    return case_by_case(replace(graph, stage=stage), partial(reduce, _verified, passes))


def laid_out(graph: Graph, strides: Mapping[str, Strides], target: Target) -> Graph:
    """Stage `tile`, but for the schedules, of a graph that is fused and specialized.

    These passes only fill in attributes, which they check themselves, so a call does not wait for `verify`.
    """
    return plan_buffers(lay_out(replace(graph, stage=Stage.TILE), strides, repacks=not target.is_gpu))


def _verified(graph: Graph, run: Pass) -> Graph:
    graph = run(graph)
    try:
        verify(graph)
    except Exception as error:
        raise AssertionError(f"pass {run.__name__} made an invalid graph") from error
    return graph

"""The quick form of the graph fuzzer, and the working of its long mode."""

import os
from random import Random

import pytest
from hypothesis import given, settings

from resample_ir.passes.fuse.pack_scalars import pack_scalars
from resample_ir.passes.simplify.split_components import split_components
from tests.fuzz.graphs import fuzz
from tests.fuzz.graphs_properties import (
    Case,
    cases,
    cpu,
    derivative,
    gpu,
    gradient,
    history,
    passes,
    text,
    unfused,
)
from tests.gpu.conftest import stand_in  # noqa: F401
from tests.support.graphs import as_tuple

EXAMPLES = settings().max_examples


@pytest.mark.usefixtures("stand_in")
@settings(max_examples=EXAMPLES // 4)
@given(cases)
def test_every_way_to_run_a_graph_agrees(case):
    for check in (text, passes, cpu, history, gpu):
        check(case)


@settings(max_examples=EXAMPLES // 20)
@given(cases)
def test_unfused_code_agrees(case):
    unfused(case)


@pytest.mark.usefixtures("stand_in")
@settings(max_examples=EXAMPLES // 10)
@given(cases)
def test_every_way_to_run_a_backward_pass_agrees(case):
    gradient(case)


def test_gradients_are_finite_differences():
    for seed in range(300):
        derivative(Case.drawn(Random(seed)))


def test_the_graphs_reach_the_ops_and_passes():
    drawn = [Case.drawn(Random(seed)) for seed in range(150)]
    graphs = [case.graph for case in drawn]
    names = {node.op.name for graph in graphs for node in graph.nodes}
    assert names >= {"interpolate", "pool", "blur", "take", "sample", "sample_bins", "gather", "scatter"}
    assert names >= {"pad", "concat", "slice", "transpose", "reshape", "expand", "contiguous", "reduce_sum"}
    backward = [case.backward.graph for case in drawn if case.backward]
    assert {node.op.name for graph in backward for node in graph.nodes} >= {"spread", "splat", "scatter"}
    assert any(split_components(graph) != graph for graph in graphs)
    assert any(pack_scalars(graph) != graph for graph in graphs)
    assert any(len({call[0].shape for call in case.calls}) == 2 for case in drawn)


def crashes_on_graph_6(case):
    if case.graph == Case.drawn(Random(6)).graph:
        os._exit(1)


def test_the_long_mode_names_a_graph_that_crashes_and_goes_on(capsys):
    assert fuzz(range(6, 8), {"crash": crashes_on_graph_6, "text": text}) == 1
    output = capsys.readouterr().out
    assert "seed 6, property crash" in output
    assert str(Case.drawn(Random(6)).graph) in output
    assert "2 graphs, 1 findings, next seed 8: crash 2" in output


def test_a_wrong_value_is_a_finding():
    case = next(case for case in map(Case.drawn, map(Random, range(100))) if not case.exact)
    with pytest.raises(AssertionError, match="values are off"):
        case.assert_right(lambda *call: [x + 1e-3 for x in as_tuple(case.module(*call))])

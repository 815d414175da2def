"""Compiled code agrees with the interpreter on whole graphs, from whichever stage it is resumed."""

import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import resample_ir as rir
from tests.support.graphs import ARCHITECTURES, CHAIN_TOLERANCE, assert_agrees
from tests.support.random_graphs import RandomGraph

generators = st.integers(0, 2**32).map(Random)


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("exact", [True, False], ids=["exact", "filtered"])
@given(rng=generators)
def test_compiled_equals_interpreter(arch, exact, rng):
    case = RandomGraph(Random(f"{arch} {rng.random()}"), exact)
    results = rir.compile(case.graph, arch=arch)(*case.arrays)
    assert_agrees(results, rir.evaluate(case.graph, *case.arrays), 0 if exact else CHAIN_TOLERANCE)


@given(rng=generators)
def test_every_stage_prints_parses_evaluates_and_resumes(rng):
    case = RandomGraph(rng, exact=True)
    expected, module = rir.evaluate(case.graph, *case.arrays), rir.compile(case.graph)
    shapes = {value.name: array for value, array in zip(case.graph.inputs, case.arrays, strict=True)}
    tiled = module.dump("tile", shapes)
    for stage in ("import", "simplify", "fuse", "tile"):
        text = module.dump(stage, shapes)
        graph = rir.parse(text)
        assert str(graph) == re.sub(r" *# .*\n", "", text)
        assert_agrees(rir.evaluate(graph, *case.arrays), expected, 0)
        resumed = rir.compile(graph)
        assert resumed.dump("tile", shapes) == tiled
        assert_agrees(resumed(*case.arrays), expected, 0)

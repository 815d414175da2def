"""A graph with `cases`, wherever a graph can go."""

from pathlib import Path

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.frontend.tracing.branches import Case, branched, one_graph
from resample_ir.ir.cases import each_case
from resample_ir.ir.expr import Symbol
from resample_ir.ir.ops.pointwise import Add
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.c_export import export_object
from tests.cli.command import succeed
from tests.deploy.toolchain import results_at_any_size, results_in_c, tools
from tests.support.checks import runners
from tests.support.graphs import build, noise

H, W = Symbol("h"), Symbol("w")
CALLS = [noise(3, 8), noise(8, 3), noise(5, 5)]


def either(if_tall, otherwise):
    sides = ([Case(True, build(side, TensorType(DType.F32, (H, W))))] for side in (if_tall, otherwise))
    return one_graph(branched(W < H, *sides))


def upright(x):
    return x.T if x.shape[1] < x.shape[0] else x + x


@pytest.fixture
def graph():
    return either(lambda emit, x: emit.transpose(x, (1, 0)), lambda emit, x: emit.add(Add(), x, x))


def test_each_call_runs_its_case(graph):
    assert len(each_case(graph)) == 2
    for run in runners(graph).values():
        for x in CALLS:
            np.testing.assert_array_equal(run(x), upright(x))


def test_sides_that_differ_only_in_sizes_are_one_case():
    merged = either(lambda emit, x: emit.slice(x, 0, 1, 3), lambda emit, x: emit.slice(x, 0, 2, None))
    assert len(each_case(merged)) == 1
    for x in CALLS:
        np.testing.assert_array_equal(rir.compile(merged)(x), x[1:3] if x.shape[1] < x.shape[0] else x[2:])


def test_cases_of_different_ranks_are_refused():
    with pytest.raises(rir.ResampleError, match="only one type and rank"):
        either(lambda emit, x: emit.select(x, 0, 0), lambda emit, x: emit.add(Add(), x, x))


def test_gradient(graph):
    backward = rir.compile(rir.vjp(graph))
    for x in CALLS:
        cotangent = noise(*upright(x).shape)
        expected = cotangent.T if x.shape[1] < x.shape[0] else 2 * cotangent
        np.testing.assert_array_equal(backward(x, cotangent), expected)


def test_the_command_line(graph, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rir.compile(graph).save("m.rirm")
    for x in CALLS:
        np.save("x.npy", x)
        succeed("run m.rirm x.npy -o y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), upright(x))
    shape = f"--shape {graph.inputs[0].name}=3x8"
    assert "cases" in succeed("dump m.rirm --stage fuse")
    assert "cases" not in succeed(f"dump m.rirm --stage tile {shape}")
    assert ".entry" in succeed(f"dump m.rirm --target cuda --arch sm_90 --stage ptx {shape}")
    for options in ("", shape):
        succeed(f"dump m.rirm {options} --html page.html")
        assert "in the prelude" not in Path("page.html").read_text(encoding="utf-8")
    succeed("verify m.rirm x.npy")


def test_c_export_at_any_size(graph, tmp_path):
    tools(None)
    export_object(graph, tmp_path / "m.o", None, None, {})
    results = results_at_any_size(graph, [[x] for x in CALLS], tmp_path)
    for x, result in zip(CALLS, results, strict=True):
        np.testing.assert_array_equal(result, upright(x))


def test_c_export_at_fixed_sizes(graph, tmp_path):
    for x, (result,) in zip(CALLS, results_in_c([(graph, [x]) for x in CALLS], tmp_path, None), strict=True):
        np.testing.assert_array_equal(result, upright(x))

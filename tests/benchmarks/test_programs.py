"""The benchmarks that are programs of their own run, and check their answers."""

import sys

import numpy as np
import pytest

import resample_ir as rir
from benchmarks import (
    fixed_costs,
    gradients,
    networks,
    overhead,
    preprocessing,
    runners,
    scaling,
    volumes,
    workloads,
)
from benchmarks.models import MaxPool, Resize
from tests.benchmarks.harness import ONCE, SMALL, first_cells, planes


def test_the_networks_benchmark_has_a_row_for_each_framework(capsys):
    assert networks.main(["sppf"], ONCE) == 0
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if "sppf" in line]
    assert [row[2].strip() for row in rows] == ["PyTorch", "onnxruntime"]


def test_the_gradients_benchmark_has_a_row_for_each_workload(capsys):
    assert gradients.main(["nearest_1p7"], ONCE) == 0
    assert first_cells(capsys.readouterr().out) == ["Workload", "nearest_1p7", "Geometric mean"]


SMALL_VOLUME = ["--shape", "8", "20", "20", "--rounds", "1"]


def test_each_volume_agrees_with_its_peers(capsys):
    assert volumes.main(SMALL_VOLUME) == 0
    assert capsys.readouterr().out.count(", order ") == 4


def test_volumes_race_the_peers_that_are_installed(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    assert volumes.main(SMALL_VOLUME) == 0
    printed = capsys.readouterr().out
    assert "Missing, and so not raced: SimpleITK." in printed
    assert "| Volume | Ours | scipy | Over scipy |" in printed
    with pytest.raises(SystemExit, match="2"):
        volumes.main([*SMALL_VOLUME, "--threads", "2"])
    assert "no peer is left" in capsys.readouterr().err


def test_a_wrong_answer_of_ours_fails_the_volumes(monkeypatch, capsys):
    resize = rir.resize
    monkeypatch.setattr(rir, "resize", lambda *arguments, **named: resize(*arguments, **named) + 3)
    assert volumes.main(SMALL_VOLUME) == 1
    assert capsys.readouterr().out.count("scipy differs by") == 4


@pytest.mark.parametrize(("ours", "status"), [(2.5, 0), (2.6, 1)])
def test_fixed_costs_are_held_to_their_goals(monkeypatch, capsys, ours, status):
    seconds = iter([ours, 1] * 3)
    monkeypatch.setattr(fixed_costs, "time_once", lambda call: (next(seconds), call()))
    monkeypatch.setattr(fixed_costs, "_CALL_PAIRS", 1)
    monkeypatch.setattr(fixed_costs, "_PROCESS_PAIRS", 1)
    monkeypatch.setattr(fixed_costs, "ROW_BYTES", 4000)
    assert fixed_costs.main([]) == status
    assert first_cells(capsys.readouterr().out) == ["Cost", "tiny resize", "tiny warp", "process"]


def test_the_peak_of_halving_a_row_is_that_of_a_fresh_process():
    held_here = np.ones(300 << 20, np.uint8)
    before, after = fixed_costs.peak_of_halving(4000)
    assert 0 < before < after < held_here.nbytes


@pytest.fixture
def _one_small_batch(monkeypatch):
    for name, count in {"BATCH": 2, "WARM_UP_BATCHES": 0, "TIMED_BATCHES": 1}.items():
        monkeypatch.setattr(preprocessing, name, count)


@pytest.mark.usefixtures("_one_small_batch")
def test_each_preprocessing_job_agrees_with_its_library(capsys):
    assert preprocessing.main([]) == 0
    assert first_cells(capsys.readouterr().out) == ["Job", *preprocessing.JOBS]


@pytest.mark.usefixtures("_one_small_batch")
def test_a_wrong_answer_of_ours_fails_the_preprocessing(monkeypatch, capsys):
    monkeypatch.setattr(rir, "jit", lambda function, threads: lambda *planes: function(*planes) + 0.01)
    assert preprocessing.main(["nv12_to_tensor"]) == 1
    assert "resample_ir differs on nv12_to_tensor" in capsys.readouterr().out


def test_overhead_times_each_runner(capsys):
    assert overhead.main([], ONCE) == 0
    rows = [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()[-5:]]
    assert rows.pop(0) == "| resample_ir, torch input, stored graph"
    assert rows == ["| resample_ir, NumPy input", "| resample_ir, torch input", "| onnxruntime", "| eager"]


def test_extra_memory_counts_a_stored_intermediate_but_not_the_result():
    def extra(function):
        [way] = runners.compiled(runners.Job(workloads.Function(function), (planes(1, 1, 512, 512),), 1))
        return scaling.extra_bytes(way.call)

    double, pool, doubled_bytes = Resize("bilinear", scale=2.0), MaxPool(3, 1, 1), 4 << 20
    assert 0 <= extra(double) < doubled_bytes / 4
    assert doubled_bytes <= extra(lambda x: pool(double(x))) < 1.25 * doubled_bytes


@pytest.mark.parametrize(("ours", "copy", "within"), [(12, 5, "yes"), (13, 5, "**no**"), (20, 25, "yes")])
def test_growth_is_held_to_twelve_or_the_copys(monkeypatch, capsys, ours, copy, within):
    monkeypatch.setattr(scaling, "time_ways", lambda ways, pace: [1, ours, 1, copy])
    assert scaling.main(SMALL) == 0
    assert f"| {ours}.0x | 1000.000 | {copy}000.000 | {copy}.0x | {within} |" in capsys.readouterr().out

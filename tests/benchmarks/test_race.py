"""`python -m benchmarks` runs each suite, and counts only right answers."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import resample_ir as rir
from benchmarks import checks, report, runners, streams, workloads
from benchmarks.__main__ import main
from benchmarks.models import Merge
from benchmarks.outcomes import Results
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.runners import Runner, Way, start_job
from tests.benchmarks.harness import ONCE, SMALL, first_cells, outcome


def small_race(*peers):
    job = start_job(workloads.single_ops(-100)["nearest_1p7"], 1)
    return race("nearest_1p7", job, checks.rule_of("nearest_1p7"), peers, ONCE)


def test_a_race_prints_a_table_and_saves_it(capsys, tmp_path):
    path = tmp_path / "results.json"
    arguments = ["--threads", "2", *SMALL, "--peers", "eager,onnxruntime", "--json", str(path)]
    assert main(arguments, ONCE) == 0
    printed = capsys.readouterr().out
    heading = "| Workload | resample_ir | eager | onnxruntime | Copy | Speed-up | Over | Compile |"
    assert printed.count(heading) == printed.count("| nearest_1p7 | ") == 1
    assert "Geometric mean of the speed-up on all 1 above" in printed
    saved = Results.load(path).outcomes
    assert list(saved) == [2]
    assert set(saved[2][0].seconds) == {"resample_ir", "eager", "onnxruntime"}
    assert not saved[2][0].excuses


@pytest.mark.parametrize(
    "arguments", [["--threads", "0"], ["--threads", "area_down"], ["--peers", "x"], ["x"]]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments, ONCE)


def test_a_missing_peer_is_reported_once(monkeypatch, capsys):
    monkeypatch.setitem(PEERS, "openvino", replace(PEERS["openvino"], modules=("no_such_module",)))
    assert main([*SMALL, "--peers", "eager,openvino"], ONCE) == 0
    printed = capsys.readouterr().out
    assert printed.count("Missing, and so not raced: openvino.") == 1
    assert printed.count("| resample_ir | eager | Copy |") == 1


@pytest.mark.usefixtures("_wrong_answers")
def test_a_wrong_answer_of_ours_fails_the_run(capsys):
    assert main([*SMALL, "--peers", "eager"], ONCE) == 1
    printed = capsys.readouterr().out
    assert "| nearest_1p7 | (" in printed
    assert "resample_ir differs on nearest_1p7" in printed
    assert "Geometric mean" not in printed


def test_a_peer_that_differs_is_timed_but_not_counted():
    result = small_race(
        Runner("wrong", lambda job: [Way(lambda: -job.reference)], torch_arithmetic=False),
        Runner("broken", lambda job: [Way(lambda: 1 / 0)], torch_arithmetic=False),
        Runner("unable", lambda job: [], torch_arithmetic=False),
    )
    assert {name: x.verdict for name, x in result.excuses.items()} == {"wrong": "differs", "broken": "fails"}
    assert list(result.seconds) == ["resample_ir"]
    assert result.speedup is None
    wrong = report.milliseconds(result.uncounted_seconds["wrong"])
    assert report.row(result, ["wrong", "broken", "unable"]).startswith(
        f"| nearest_1p7 | ({wrong}) | fails | - |"
    )


def test_a_peer_counts_with_its_fastest_way_that_agrees(monkeypatch):
    def ways(job):
        right, wrong = Way(lambda: job.reference), Way(lambda: -job.reference)
        return [right, wrong, right, wrong]

    # The copy, ours, and then those four.
    monkeypatch.setattr("benchmarks.race.time_ways", lambda ways, pace: [0.5, 1, 8, 9, 4, 2])
    result = small_race(Runner("peer", ways, torch_arithmetic=False))
    assert (result.speedup, result.uncounted_seconds, result.copy_seconds) == (4, {"peer": 2}, 0.5)
    assert "| 4000.000 (2000.000) |" in report.row(result, ["peer"])


def test_the_copy_moves_the_bytes_of_inputs_and_output(monkeypatch):
    moved = []
    monkeypatch.setattr(np, "copyto", lambda target, source: moved.append(target.nbytes + source.nbytes))
    runners.copy_floor(runners.Job(Merge(), (torch.ones(1, 1, 2, 2), torch.ones(1, 1, 4, 4)), 1)).call()
    assert moved == [4 * (4 + 16 + 16)]


@pytest.fixture
def _short_streams(monkeypatch):
    monkeypatch.setattr(streams, "_WARM_UP_IMAGES", 1)
    monkeypatch.setattr(streams, "_TIMED_IMAGES", 1)


@pytest.mark.usefixtures("_short_streams")
def test_each_stream_has_a_row(capsys):
    cores = os.sched_getaffinity(0)
    assert main(["streams"], ONCE) == 0
    names = ["square", "short_side", "random_crop", "random_affine", "classify", "letterbox_640"]
    printed = capsys.readouterr().out
    assert first_cells(printed) == ["Stream", *names]
    assert "A new size adds" in printed
    assert os.sched_getaffinity(0) == cores


@pytest.mark.usefixtures("_short_streams")
def test_a_wrong_answer_of_ours_fails_the_streams(monkeypatch, capsys):
    monkeypatch.setattr(rir, "resize", lambda *arguments, **named: np.zeros((224, 224, 3), np.uint8))
    assert main(["square"], ONCE) == 1
    assert "resample_ir differs on square: at " in capsys.readouterr().out


def test_a_wrong_answer_of_ours_fails_an_everyday_job(monkeypatch, capsys):
    resize = rir.resize
    monkeypatch.setattr(rir, "resize", lambda *arguments, **named: resize(*arguments, **named) | 1)
    assert main(["linear_u8x1_500x375_224x224", "--peers", "opencv"], ONCE) == 1
    assert "resample_ir differs on linear_u8x1_500x375_224x224" in capsys.readouterr().out


def test_an_empty_cache_is_a_fresh_folder_for_one_run(monkeypatch, tmp_path):
    folders = []

    def race(name, *setting):
        folders.append(Path(os.environ["RESAMPLE_IR_CACHE_DIR"]))
        assert not any(folders[-1].iterdir())
        return outcome(name, 2)

    monkeypatch.setenv("RESAMPLE_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(streams, "race", race)
    assert main(["square", "--empty-cache"]) == main(["square"]) == 0
    assert not folders[0].exists()
    assert folders[1] == tmp_path


def test_a_race_compiles_without_the_disk_cache(monkeypatch, tmp_path):
    folders, compile = [], rir.compile

    def noting(graph, threads):
        folders.append(os.environ["RESAMPLE_IR_CACHE_DIR"])
        return compile(graph, threads=threads)

    monkeypatch.setenv("RESAMPLE_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(rir, "compile", noting)
    assert main([*SMALL, "--peers", "eager"], ONCE) == 0
    assert folders == [""]

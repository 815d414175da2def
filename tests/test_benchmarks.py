"""The harness runs, and counts only right answers. No test here looks at a measured time."""

import pytest
import torch

import resample_ir as rir
from benchmarks import checks, race, report, runners, workloads
from benchmarks.__main__ import main
from tests import support

SMALL = ["nearest_1p7", "--grow=-100"]


@pytest.fixture(autouse=True)
def _short_races(monkeypatch):
    for name, value in {"ROUNDS": 1, "TURN_SECONDS": 0, "PAUSE_SECONDS": 0}.items():
        monkeypatch.setattr(race, name, value)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


def test_a_race_prints_its_table(capsys):
    assert main(SMALL) == 0
    printed = capsys.readouterr().out
    assert "| Workload | resample_ir | eager | onnxruntime | Speed-up | Compile |" in printed
    assert "| nearest_1p7 | " in printed
    assert "Geometric mean of the speed-up on all 1 above" in printed
    assert "differs" not in printed
    assert "fails" not in printed


def test_a_wrong_answer_of_ours_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(rir, "compile", lambda graph, threads: lambda x: rir.evaluate(graph, x) + 1e-3)
    monkeypatch.setattr("benchmarks.__main__.PEERS", runners.PEERS[:1])
    assert main(SMALL) == 1
    printed = capsys.readouterr().out
    assert "| nearest_1p7 | differs |" in printed
    assert "Geometric mean" not in printed


def test_a_peer_that_differs_or_fails_is_not_timed():
    peers = [
        runners.Runner("wrong", lambda job: lambda: -job.model(*job.inputs), torch_arithmetic=False),
        runners.Runner("broken", lambda job: lambda: 1 / 0, torch_arithmetic=False),
    ]
    outcome = race.race("nearest_1p7", workloads.single_ops(-100)["nearest_1p7"], peers, 1)
    assert {name: x.verdict for name, x in outcome.excuses.items()} == {"wrong": "differs", "broken": "fails"}
    assert list(outcome.seconds) == ["resample_ir"]
    assert outcome.speedup is None


def test_the_means_are_geometric_and_against_the_faster_peer():
    def outcome(name, peer):
        return race.Outcome(name, {"resample_ir": 1, "slow": 1000, "fast": peer}, {}, 0)

    _, core, everything = report.summary([*(outcome(name, 2) for name in report.CORE), outcome("other", 512)])
    assert core.endswith("segment_argmax: **2.00x**")
    assert everything.endswith("all 8 above: **4.00x**")


def test_a_mean_says_when_a_peer_is_missing():
    outcome = race.Outcome("w", {"resample_ir": 1, "slow": 9}, {"fast": race.Excuse("fails", "why")}, 0)
    _, mean, excuse = report.summary([outcome])
    assert mean.endswith("**9.00x** (with a peer missing on 1 of them)")
    assert excuse == "- fast fails on w: why"


def test_rules_and_means_name_real_workloads():
    assert {*checks.RULES, *report.CORE} <= {*workloads.single_ops(), *workloads.pipelines()}


@pytest.mark.parametrize("name", [*workloads.pipelines(), "max_pool_3x3", "max_pool_dilated"])
def test_a_workload_is_one_kernel_with_the_right_answer(name):
    torch.manual_seed(0)
    job = runners.Job(*(workloads.single_ops(-33) | workloads.pipelines(-33))[name](), threads=1)
    runs = support.runners(job.graph)
    for runner, run in runs.items():
        outcome = checks.check(name, job, run(*job.inputs), torch_arithmetic=True)
        assert outcome, f"{runner}: {outcome}"
    assert len(runs["compiled"].kernels) == 1


def test_the_tolerance_of_a_warp_does_not_hide_a_small_shift():
    torch.manual_seed(0)
    job = runners.Job(*workloads.pipelines(-100)["flow_warp"](), threads=1)
    image, flow = job.inputs
    assert not checks.check("flow_warp", job, job.model(image, flow + 0.001), torch_arithmetic=True)

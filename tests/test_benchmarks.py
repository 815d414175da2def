"""The harness runs, and counts only right answers. No test here looks at a measured time."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch

import resample_ir as rir
from benchmarks import (
    cases,
    chart,
    checks,
    fixed_costs,
    gradients,
    networks,
    overhead,
    preprocessing,
    report,
    runners,
    scaling,
    streams,
    sweep,
    volumes,
    workloads,
)
from benchmarks.__main__ import main
from benchmarks.everyday.contests import contest
from benchmarks.everyday.jobs import JOBS
from benchmarks.models import AffineWarp, Letterbox, MaxPool, Merge, Preprocess, Resize, Segment
from benchmarks.outcomes import Excuse, Outcome, Results
from benchmarks.peers import PEERS
from benchmarks.race import race
from benchmarks.race import run as run_contest
from benchmarks.runners import Runner, Way, start_job
from resample_ir.tools.bench.timing import Pace
from tests.support.checks import runners as ways_to_run

SMALL = ["nearest_1p7", "--grow=-100"]
ONCE = Pace(rounds=1, turn_seconds=0, least_calls_in_a_turn=1, pause_seconds=0)


@pytest.fixture(autouse=True)
def _threads_restored():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def _wrong_answers(monkeypatch):
    monkeypatch.setattr(rir, "compile", lambda graph, threads: lambda x: rir.evaluate(graph, x) + 1e-3)


def outcome(name, peer_seconds, compile_seconds=0, excuses=None):
    seconds = {"resample_ir": 1, "slow": 1000, "fast": peer_seconds}
    return Outcome(name, seconds, excuses or {}, compile_seconds, copy_seconds=0.001)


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


def test_the_summary_is_geometric_and_against_the_fastest_peer():
    outcomes = [outcome("area_down", 0.5), outcome("bicubic_2x3", 8, 0.25), outcome("letterbox", 16)]
    assert list(report.summary(outcomes)) == [
        "- Geometric mean of the speed-up on the 2 single ops: **2.00x**",
        "- Geometric mean of the speed-up on the 1 pipelines: **16.00x**",
        "- Geometric mean of the speed-up on all 3 above: **4.00x**",
        "- Worst speed-up: **0.50x** on area_down, over fast",
        "- Slowest compile: **250 ms** on bicubic_2x3",
    ]


def test_a_mean_says_when_a_peer_fails():
    mean, *_, excuse = report.summary([outcome("w", 9, excuses={"other": Excuse("fails", "why")})])
    assert mean.endswith("**9.00x** (a peer fails on 1 of them)")
    assert excuse == "- other fails on w: why"


def test_rules_name_real_workloads():
    assert set(checks.RULES) <= set(workloads.all_workloads())


@pytest.mark.parametrize("name", [*workloads.pipelines(), "max_pool_3x3", "max_pool_dilated"])
def test_a_workload_is_one_kernel_with_the_right_answer(name):
    torch.manual_seed(0)
    job = runners.Job(*workloads.all_workloads(-33)[name](), threads=1)
    runs = ways_to_run(job.graph)
    for runner, run in runs.items():
        verdict = checks.check(name, job, run(*job.inputs), torch_arithmetic=True)
        assert verdict, f"{runner}: {verdict}"
    assert len(runs["compiled"].kernels) == 1


def test_the_tolerance_of_a_warp_does_not_hide_a_small_shift():
    torch.manual_seed(0)
    job = runners.Job(*workloads.pipelines(-100)["flow_warp"](), threads=1)
    image, flow = job.inputs
    assert not checks.check("flow_warp", job, job.model(image, flow + 0.001), torch_arithmetic=True)


def planes(*shape):
    return torch.randn(shape or (1, 3, 20, 31))


def photo():
    return workloads.random_bytes(1, 40, 62, 3)


# Small jobs like the workloads of these names, and the libraries that can do each one exactly.
LIBRARY_JOBS = {
    "bilinear_up2": (lambda: (Resize("bilinear", scale=2.0), (planes(),)), "opencv pillow cykooz openvino"),
    "bilinear_up2_nhwc": (cases.case("bilinear f32 nhwc 2x5x9x11 to 18x22").build, "opencv pillow cykooz"),
    "bilinear_corners_f16": (
        lambda: (Resize("bilinear", (41, 77), None, True), (planes().half(),)),
        "opencv",
    ),
    "bicubic_2x3": (lambda: (Resize("bicubic", scale=[2.0, 3.0]), (planes(),)), "opencv"),
    "antialias_down": (lambda: (Resize("bilinear", (7, 9), antialias=True), (planes(),)), "pillow cykooz"),
    "antialias_cubic_u8": (cases.case("bicubic_aa u8 nhwc 1x3x40x62 to 17x27").build, "pillow"),
    "trilinear_up2": (lambda: (Resize("trilinear", scale=2.0), (planes(1, 2, 4, 5, 6),)), "opencv"),
    "max_pool_3x3": (lambda: (MaxPool(3, 2, 1), (planes(),)), "opencv pillow"),
    "max_pool_dilated": (lambda: (MaxPool(3, 1, 1, 2, True), (planes(),)), "opencv"),
    "preprocess": (lambda: (Preprocess((16, 25), slice(2, 14), slice(6, 18)), (photo(),)), "pillow cykooz"),
    "letterbox": (lambda: (Letterbox((20, 31), 5), (photo(),)), "opencv pillow cykooz"),
    "segment_argmax": (lambda: (Segment((50, 70)), (planes(),)), "opencv pillow cykooz"),
    "fpn_merge": (lambda: (Merge(), (planes(), planes(1, 3, 40, 62))), "opencv pillow cykooz"),
    "affine_warp_2d": (
        lambda: (AffineWarp((25, 18)), (planes(2, 3, 20, 31), workloads.random_matrices(2, 2))),
        "opencv pillow",
    ),
    "flow_warp": (cases.case("flow_warp f32 nchw 2x3x20x31").build, "opencv"),
}


def share_an_image(first, second):
    """Reading an answer out of a library's containers copies it, so these are compared themselves."""
    if isinstance(first, list):
        return any(map(share_an_image, first, second))
    return first.data is second.data if isinstance(first, tuple) else first is second


@pytest.mark.parametrize(
    ("name", "peer"), [(name, peer) for name, (_, peers) in LIBRARY_JOBS.items() for peer in peers.split()]
)
def test_a_library_is_driven_to_the_right_answer_in_a_new_output(name, peer):
    if not PEERS[peer].installed:
        pytest.skip(f"{peer} is not installed")
    job = start_job(LIBRARY_JOBS[name][0], threads=2)
    ways = PEERS[peer].prepare(job)
    agreeing = [way for way in ways if checks.check(name, job, way.answer(), torch_arithmetic=False)]
    assert agreeing
    if name not in ("preprocess", "letterbox"):  # which are also done the usual way, in bytes
        assert agreeing == ways
    for way in agreeing:
        assert not np.shares_memory(way.answer(), way.answer())
        assert not share_an_image(way.call(), way.call())
    assert not sys.modules.get("openvino_telemetry")


def test_the_networks_benchmark_has_a_row_for_each_framework(capsys):
    assert networks.main(["sppf"], ONCE) == 0
    rows = [line.split("|") for line in capsys.readouterr().out.splitlines() if "sppf" in line]
    assert [row[2].strip() for row in rows] == ["PyTorch", "onnxruntime"]


def first_cells(output):
    return [line.split("|")[1].strip() for line in output.splitlines() if line.startswith("| ")]


def test_the_gradients_benchmark_has_a_row_for_each_workload(capsys):
    assert gradients.main(["nearest_1p7"], ONCE) == 0
    assert first_cells(capsys.readouterr().out) == ["Workload", "nearest_1p7", "Geometric mean"]


@pytest.fixture
def _short_streams(monkeypatch):
    monkeypatch.setattr(streams, "_WARM_UP_IMAGES", 1)
    monkeypatch.setattr(streams, "_TIMED_IMAGES", 1)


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


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_an_everyday_job_has_the_right_answer_and_a_peer(job):
    """At an eighth of the size, or less."""

    def shrunk(lengths):
        return tuple(max(length // 16 * 2, min(length, 8)) for length in lengths)

    result = shrunk(job.result) if isinstance(job.result, tuple) else job.result
    small = replace(job, channels=min(job.channels, 32), source=shrunk(job.source), result=result)
    outcome = run_contest(job.name, contest(small, 1, ["opencv", "pillow", "eager", "onnxruntime"]), ONCE)
    assert not outcome.excuses
    assert outcome.speedup


def test_a_wrong_answer_of_ours_fails_an_everyday_job(monkeypatch, capsys):
    resize = rir.resize
    monkeypatch.setattr(rir, "resize", lambda *arguments, **named: resize(*arguments, **named) | 1)
    assert main(["linear_u8x1_500x375_224x224", "--peers", "opencv"], ONCE) == 1
    assert "resample_ir differs on linear_u8x1_500x375_224x224" in capsys.readouterr().out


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


@pytest.mark.parametrize("name", workloads.all_workloads())
def test_pixels_multiplies_the_image_and_the_output(name):
    def elements(pixels):
        with torch.device("meta"):
            model, inputs = workloads.all_workloads(pixels=pixels)[name]()
            return np.array([inputs[0].numel(), model(*inputs).numel()])

    assert elements(10) / elements(1) == pytest.approx([10, 10], rel=0.04)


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


def test_cases_repeat_and_cover_every_choice():
    drawn = [cases.case(number) for number in range(300)]
    assert drawn == [cases.case(str(case)) for case in drawn] == [cases.case(n, seed=0) for n in range(300)]
    assert drawn[:10] != [cases.case(number, seed=1) for number in range(10)]
    assert {(x.op, x.layout) for x in drawn} == {(op, form) for op in cases.OPS for form in cases.LAYOUTS}
    assert {x.dtype for x in drawn} == set(cases.DTYPES)
    assert {x.shape[1] for x in drawn} == {1, 3, 4, 21, 64}


def test_a_description_builds_its_case():
    model, [x] = cases.case("bicubic_aa bf16 nhwc 2x3x20x31 to 7x9").build()
    assert x.is_contiguous(memory_format=torch.channels_last)
    assert (model(x).shape, model(x).dtype) == ((2, 3, 7, 9), torch.bfloat16)
    with pytest.raises(ValueError, match="is not a case"):
        cases.case("max_pool f32 nchw 1x1x8x8 to 4x4")


def test_a_sweep_lists_its_cases_and_the_mean_of_each_op(capsys):
    chosen = ["avg_pool u8 nhwc 1x3x20x31 by k3s2p1", "affine_warp f16 nhwc 2x4x20x31 to 9x40"]
    assert sweep.main([*chosen, "nearest f32 nchw 1x1x16x16 to 8x8", "--only", "nhwc"]) == 0
    printed = capsys.readouterr().out
    assert all(f"| {description} | " in printed for description in chosen)
    assert "nearest" not in printed
    [total] = [line for line in printed.splitlines() if line.startswith("| all | 2 | ")]
    assert total.endswith("| 2 |")  # OpenCV agrees on both


@pytest.mark.usefixtures("_wrong_answers")
def test_a_wrong_answer_of_ours_fails_the_sweep(capsys):
    assert sweep.main(["bilinear f32 nchw 1x1x16x16 to 8x8"]) == 1
    assert "resample_ir differs on bilinear f32 nchw 1x1x16x16 to 8x8" in capsys.readouterr().out


def test_the_chart_draws_a_loss_as_long_as_the_same_win(tmp_path):
    wrong = Outcome("wrong", {"fast": 1}, {"resample_ir": Excuse("differs", "why")}, 0, 0, {"resample_ir": 1})
    results = Results("A & B", "", 0, [], {1: [outcome("win", 4), outcome("loss", 0.25)], 2: [wrong]})
    results.save(tmp_path / "results.json")
    assert Results.load(tmp_path / "results.json") == results
    assert chart.main([str(tmp_path / "results.json"), "-o", str(tmp_path / "chart.svg")]) == 0
    svg = ElementTree.parse(tmp_path / "chart.svg")
    win, loss = (bar.attrib for bar in svg.iterfind(".//{*}rect"))
    assert win["width"] == loss["width"]
    assert float(loss["x"]) + float(loss["width"]) == float(win["x"])
    assert win["fill"] != loss["fill"]
    texts = {text.text for text in svg.iterfind(".//{*}text")}
    assert {"1x", "0.25x", "4.00x", "fast", "1 thread: geometric mean 1.00x", "our answer differs"} <= texts

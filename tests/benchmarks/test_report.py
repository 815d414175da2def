"""The summary and the chart, of made-up times."""

from xml.etree import ElementTree

from benchmarks import chart, report
from benchmarks.outcomes import Excuse, Outcome, Results
from tests.benchmarks.harness import outcome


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

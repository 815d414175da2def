"""What the page says, read without a browser."""

import html
import re
from itertools import combinations, pairwise
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.tools.report import html_report
from resample_ir.tools.report.layout import BOX_WIDTH, lay_out
from tests.support.checks import ROOT
from tests.support.random_graphs import RandomGraph
from tests.tools.report.models import TWO_KERNELS, two_kernels

EXAMPLES = ROOT / "examples"


def text(page):
    return html.unescape(
        re.sub(r"<[^>]*>", "", re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL))
    )


def panes(page):
    return re.findall(r'<div class="pane" id="(\w+)"', page)


def report(nodes, signature="%x: f32[4, 30]", shapes=None):
    return html_report(rir.compile(rir.parse(f"rir 1 import\ngraph g({signature}) {{\n{nodes}\n}}")), shapes)


@pytest.fixture(scope="module")
def page():
    return html_report(two_kernels(), None)


def test_bytes_are_the_operands_and_the_result(page):
    assert "7.68 kB = 5.12 kB read + 2.56 kB written, 66.7% of all" in text(page)
    assert "3.84 kB = 2.56 kB read + 1.28 kB written, 33.3% of all" in text(page)


def test_the_taps_are_the_filters(page):
    """Halving with a widened triangle weighs four pixels by 1, 3, 3 and 1 eighths."""
    taps = re.findall(r"<title>input (\d+): ([\d.]+)</title>", page)
    assert taps == [
        ("20", "1"),
        ("21", "1"),
        ("9", "0.125"),
        ("10", "0.375"),
        ("11", "0.375"),
        ("12", "0.125"),
    ]


def test_fixed_point_weights_are_plotted_as_fractions():
    axes = "axes = [{axis = 1, size = 15, scale = 0.5, coord = half_pixel}]"
    page = report(
        f"%0 = interpolate %x {{filter = linear, fixed_point = int32, {axes}}} : u8[4, 15]\nreturn %0",
        "%x: u8[4, 30]",
    )
    assert re.findall(r"<title>input (\d+): ([\d.]+)</title>", page) == [("14", "0.5"), ("15", "0.5")]


def test_the_taps_of_a_sample():
    page = report(
        "%0 = sample %x, %at {axes = [{axis = 1, filter = linear}]} : f32[4, 9]\nreturn %0",
        "%x: f32[4, 30], %at: f32[4, 9]",
    )
    assert re.findall(r"<title>input (\d+): ([\d.]+)</title>", page) == [("0", "0.75"), ("1", "0.25")]


def test_the_stages_are_the_dumps(page):
    module, shown = two_kernels(), "".join(text(page).split())
    assert panes(page) == list(module.stages)
    for stage in ("import", "simplify", "fuse", "tile"):
        assert "".join(module.dump(stage).split()) in shown
    assert "define" in shown


def test_the_schedule_is_the_one_in_the_text():
    edited = re.sub(r"strip = \d+", "strip = 7", two_kernels().dump("tile"))
    page = html_report(rir.compile(rir.parse(edited)), None)
    assert panes(page) == ["tile", "llvm", "asm"]
    heads, cells = (re.findall(rf"<{x}>(.*?)</{x}>", page.split("<table>")[1]) for x in ("th", "td"))
    assert dict(zip(heads, cells, strict=True))["strip"] == "7"


def test_cuda_needs_no_gpu():
    page = html_report(two_kernels(target="cuda", arch="sm_90"), None)
    assert panes(page)[-1] == "ptx"
    assert ".target sm_90" in text(page)
    assert "7.68 kB" in text(page)


def test_dynamic_shapes():
    module = rir.compile(rir.load(EXAMPLES / "preprocess.json"))
    assert "Axis 3: 640 → 224" in text(html_report(module, {"image": (1, 480, 640, 3)}))
    open_page = html_report(module, None)
    assert panes(open_page) == ["import", "simplify", "fuse"]
    assert 'give --shape or --value for "image" (u8[1, h, w, 3])' in text(open_page)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": (1,)}, 'there is no input "z"'),
        ({"x": (4, 5)}, 'input "y": this stage needs fixed sizes'),
        ({"x": (4,), "y": (4,)}, r"expected f32\[4, n\]"),
        ([(4, 5)], "must be a dict"),
    ],
)
def test_wrong_shapes_are_refused(shapes, message):
    with pytest.raises(rir.ResampleError, match=message):
        report("return %x, %y", "%x: f32[4, n], %y: f32[m]", shapes)


def test_kernels_that_only_copy_or_do_not_run():
    assert "it copies a value" in text(report("return %x"))
    empty = TWO_KERNELS.replace("[1, 2,", "[0, 2,")
    assert text(html_report(rir.compile(rir.parse(empty)), None)).count("so it does not run") == 2


def test_a_live_torch_model_is_split_and_its_weights_are_left_out():
    import torch

    model = torch.nn.Sequential(
        torch.nn.Conv2d(64, 64, 3), torch.nn.Upsample(scale_factor=2, mode="bilinear")
    )
    page = html_report(rir.compile(rir.from_torch(model, torch.zeros(1, 64, 10, 10))), None)
    assert 'key = "0.weight", value = f32[64, 64, 3, 3]}' in text(page)
    assert "Run by the model's framework" in text(page)
    assert "Axis 2: 8 → 16" in text(page)
    assert "base64" not in page


@pytest.mark.parametrize("seed", range(12))
def test_every_kernel_of_a_random_graph_is_drawn_and_has_a_card(seed):
    case = RandomGraph(Random(seed), exact=False)
    module = rir.compile(case.graph)
    shapes = {x.name: array for x, array in zip(case.graph.inputs, case.arrays, strict=True)}
    page = html_report(module, shapes)
    numbers = {str(n + 1) for n in range(module.dump("fuse").count("= kernel "))}
    assert set(re.findall(r'id="kernel-(\d+)"', page)) == numbers
    assert set(re.findall(r'class="number"[^>]*>K(\d+)<', page)) == numbers
    assert not re.search(r' (d|cx|cy|x|y)="[^"]*(nan|inf)', page)


@given(st.lists(st.lists(st.integers(0, 99), max_size=3), max_size=30))
def test_edges_run_downwards_and_never_through_a_box(choices):
    operands = [sorted({x % n for x in chosen}) if n else [] for n, chosen in enumerate(choices)]
    boxes, lanes = lay_out(operands)
    for box, sources in zip(boxes, operands, strict=True):
        for source, upper in zip(sources, box.above, strict=True):
            route = [boxes[source], *lanes[source]]
            steps = [b.layer - a.layer for a, b in pairwise([*route[: route.index(upper) + 1], box])]
            assert np.all(np.equal(steps, 1))
    for a, b in combinations([*boxes, *(lane for passing in lanes for lane in passing)], 2):
        if a.layer == b.layer:
            assert abs(a.x - b.x) > BOX_WIDTH / 2 * ((a in boxes) + (b in boxes))


def test_a_kernel_shows_each_of_its_results():
    axes = "axes = [{axis = 1, size = 15, taps = 2, stride = 2}]"
    words = text(
        report(
            f"%0 = pool %x {{combine = max, {axes}}} : f32[4, 15]\n"
            f"%1 = pool %x {{combine = argmax, {axes}}} : i64[4, 15]\nreturn %0, %1"
        )
    )
    assert "480 B read + 720 B written" in words
    assert words.count("In an array of its own") == 2

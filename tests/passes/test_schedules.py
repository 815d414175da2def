"""Every schedule that a nest may be given computes the same pixels, and stays inside its arrays."""

import re

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.loops.schedule import Channels, Order, Strategy
from tests.passes.schedule_cases import CASES, rescheduled
from tests.support.graphs import ARCHITECTURES, as_tuple, assert_agrees, build, noise, resize
from tests.support.guard_pages import guard_buffers, guarded


@pytest.mark.parametrize("arch", [*ARCHITECTURES, None])  # this processor may have more than its level
@pytest.mark.parametrize("name", CASES)
def test_every_schedule_agrees_between_guard_pages(name, arch, monkeypatch):
    x, function = CASES[name]
    graph = build(function, x)
    expected, like = rir.evaluate(graph, x), rir.compile(graph, arch=arch)(x)
    for _, tiled in rescheduled(graph, x, arch):
        for at_end in (False, True):
            guard_buffers(monkeypatch, at_end)
            module = rir.compile(tiled, arch=arch, threads=2)
            out = tuple(guarded(np.zeros_like(result), at_end) for result in as_tuple(like))
            assert_agrees(module(guarded(x, at_end, writeable=False), out=out), expected)


def assert_streams(name, vectors_in_a_tile, *offsets_of_each_result):
    """Each streamed schedule fills results that start at these offsets, and writes nothing beside them."""
    x, function = CASES[name]
    graph = build(function, x)
    expected, likes = rir.evaluate(graph, x), as_tuple(rir.compile(graph)(x))
    streamed = [tiled for _, tiled in rescheduled(graph, x, None, vectors_in_a_tile, stream=True)]
    assert streamed
    for module in (rir.compile(tiled, threads=2) for tiled in streamed):
        for offsets in zip(*offsets_of_each_result, strict=True):
            blocks = [np.full(like.nbytes + 256, 0xAB, np.uint8) for like in likes]
            places = list(zip(likes, blocks, offsets, strict=True))
            out = [np.ndarray(y.shape, y.dtype, block, offset, y.strides) for y, block, offset in places]
            assert_agrees(module(x, out=out), expected)
            for like, block, offset in places:
                assert set(block[:offset]) | set(block[offset + like.nbytes :]) == {0xAB}


@pytest.mark.parametrize("vectors_in_a_tile", [1, 1000])
@pytest.mark.parametrize(
    "name", ["growing planes", "bytes, growing", "sampled planes", "many channels, reduced"]
)
def test_a_streamed_result_may_start_anywhere_in_a_cache_line(name, vectors_in_a_tile):
    assert_streams(name, vectors_in_a_tile, range(64, 128))


@pytest.mark.parametrize("vectors_in_a_tile", [1, 1000])
@pytest.mark.parametrize("name", ["max pool with indices", "max pool of pixels with indices"])
def test_several_results_are_streamed_apart(name, vectors_in_a_tile):
    assert_streams(name, vectors_in_a_tile, range(64, 128, 4), range(184, 56, -8))


@pytest.mark.parametrize(("side", "streamed"), [(300, False), (3000, True)])
def test_only_a_large_result_is_streamed(side, streamed):
    module = rir.compile(
        build(lambda e, x: resize(e, x, {0: side, 1: side}), noise(99, 99)), arch="x86-64-v3"
    )
    assert ("stream = true" in module.dump("tile")) == ("vmovnt" in module.dump("asm")) == streamed


def test_vectors_across_planes_cannot_be_streamed():
    x = noise(8, 3)
    text = rir.compile(build(lambda e, x: resize(e, x, {1: 4}), x)).dump("tile")
    across = "row = 1, channel = 0, channels = vector, lanes = 4, order = row_last, strategy = broadcast"
    edited = re.sub(
        r"schedules = \[.*?\}\]", f"schedules = [{{{across}, tile = 4, stream = true}}]", text, flags=re.S
    )
    with pytest.raises(rir.ResampleError, match="stream needs rows"):
        rir.compile(rir.parse(edited))(x)


def test_the_cases_reach_every_kind_of_schedule():
    schedules = [s for x, f in CASES.values() for s, _ in rescheduled(build(f, x), x, "x86-64-v4")]
    assert {s.strategy for s in schedules} == {None, *Strategy}
    assert {s.period for s in schedules} == {None, 1, 2}
    assert {s.windows for s in schedules} == {None, 1, 2, 3, 4}
    assert {s.order for s in schedules} == {None, *Order}
    assert {s.channels for s in schedules} == set(Channels)


@pytest.mark.parametrize(
    ("sizes", "order"),
    [({0: 600, 1: 600}, "row_first"), ({0: 40, 1: 40}, "row_last")],
    ids=["growing", "shrinking"],
)
def test_the_contiguous_axis_is_resampled_where_there_are_fewer_rows(sizes, order):
    graph = build(lambda e, x: resize(e, x, sizes, antialias=True), noise(200, 200))
    assert f"order = {order}" in rir.compile(graph, arch="x86-64-v3").dump("tile")


def tile_text():
    x = noise(3, 20, 40)
    return x, rir.compile(build(lambda e, x: resize(e, x, {1: 50, 2: 90}), x), threads=1).dump("tile")


def test_a_schedule_edited_by_hand_is_the_one_that_runs():
    x, text = tile_text()
    mine = "{outer = [0, 1], row = 2, lanes = 4, order = row_last, strategy = gather, tile = 8, strip = 7}"
    edited = re.sub(r"\{outer = .*?\}", mine, text)
    module, original = rir.compile(rir.parse(edited)), rir.compile(rir.parse(text))
    assert mine in module.dump("tile")
    assert module.dump("llvm") != original.dump("llvm")
    assert_agrees(module(x), rir.evaluate(rir.parse(text), x))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r"lanes = \d+", "lanes = 128", "lanes must be one of"),
        (r"outer = \[0, 1\]", "outer = [1]", r"must name each of the loop axes \[0, 1, 2\] once"),
        (r"row = 2", "row = 9", "must name each of the loop axes"),
        (r"tile = \d+", "tile = 0", "tile must be positive"),
        (r"tile = \d+", "tile = 33", "multiple of lanes"),
        (r"strip = \d+", "strip = -1", "strip must be positive"),
        (r"strategy = \w+(, run = \d+)?", "strategy = permute, run = 2", "strategy must be one of: gather"),
        (r"order = \w+, ", "", "order must be row_last or row_first"),
        (r"outer = \[0, 1\]", "outer = [0], channel = 1", "channel cannot be 1"),
        (
            r"outer = .*?\}",
            "outer = [0, 2], row = 1, lanes = 4, tile = 4, stream = true}",
            "stream needs rows",
        ),
        (r"schedules = \[", "slot = 0, schedules = [", "only a stored intermediate has a slot"),
        (r"schedules = \[", "schedules = [{row = 2, lanes = 1, tile = 1}, ", "1 pieces, but 2 schedules"),
    ],
)
def test_an_unsafe_edit_is_refused(old, new, message):
    x, text = tile_text()
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(rir.parse(re.sub(old, new, text)))(x)

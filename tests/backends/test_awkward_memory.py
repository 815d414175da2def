"""Every kind of schedule stays inside arrays of any strides and lengths. A stray access is a crash."""

import mmap
from random import Random

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.expr import Element, Symbol
from resample_ir.ir.indexing import Border
from resample_ir.ir.loops.schedule import Channels, Order, Strategy
from resample_ir.ir.ops.pointwise import Not
from resample_ir.ir.ops.sample import Gather, Sample, SampledAxis
from resample_ir.ir.tables.recipes import Filter, FixedPoint
from resample_ir.ir.types import DType, TensorType
from tests.passes.schedule_cases import CASES, rescheduled
from tests.support.graphs import assert_agrees, build, noise, resize
from tests.support.guard_pages import guard_buffers, guarded


def respaced(change):
    """Give axis 1 other strides, but keep those along a row, which the fast strategies need."""

    def layout(x, at_end):
        strides = [change(s, x) if s >= x.strides[1] else s for s in x.strides]
        return guarded(x, at_end, strides, writeable=False)

    return layout


def far_apart(x, at_end):
    """Rows pass 2**31 bytes and then 2**32, though no single stride does."""
    strides = (x.strides[0], 2**32 // (x.shape[1] - 2) // 64 * 64, x.strides[2])
    return guarded(x, at_end, strides, writeable=False)


def one_long(axis):
    return lambda x, at_end: guarded(np.array(x[(slice(None),) * axis + (slice(1, 2),)], order="K"), at_end)


LAYOUTS = {
    "rows backwards": respaced(lambda stride, x: -stride),
    "rows unaligned": respaced(lambda stride, x: stride + stride // x.strides[1]),
    "rows repeated": respaced(lambda stride, x: 0),
    "rows far apart": far_apart,
    "all backwards and unaligned": lambda x, at_end: guarded(
        x, at_end, [-stride // x.itemsize * (x.itemsize + 1) for stride in x.strides]
    ),
    "columns repeated": lambda x, at_end: guarded(x, at_end, (*x.strides[:2], 0)),
    "one row": one_long(1),
    "one column": one_long(2),
}
NAMES = [
    "growing planes",
    "shrinking pixels",
    "fixed point",
    "sampled pixels",
    "sampled bytes",
    "halved bytes",
]


def traits(schedule):
    return {("strategy", schedule.strategy), ("order", schedule.order), ("channels", schedule.channels)}


def varied(graph, x):
    """Enough of the candidate schedules to show each strategy, order and way of walking channels."""
    left, seen = list(rescheduled(graph, x, None)), set()
    while True:
        schedule, tiled = max(left, key=lambda candidate: len(traits(candidate[0]) - seen))
        if traits(schedule) <= seen:
            return
        seen |= traits(schedule)
        yield schedule, tiled


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_strategy_on_each_layout(layout, monkeypatch):
    reached = set()
    for x, function in map(CASES.get, NAMES):
        copies = [LAYOUTS[layout](x, at_end) for at_end in (False, True)]
        graph = build(function, copies[0])
        expected = rir.evaluate(graph, copies[0])
        for schedule, tiled in varied(graph, copies[0]):
            reached |= {trait for _, trait in traits(schedule)}
            for at_end, copy in enumerate(copies):
                guard_buffers(monkeypatch, at_end)
                assert_agrees(rir.compile(tiled, threads=2)(copy), expected)
    if layout.startswith("rows"):
        assert reached >= {*Strategy, *Order, *Channels}


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "rules",
    [
        {"filter": Filter.NEAREST},
        {"fixed_point": FixedPoint.Q11},
        {"filter": Filter.CUBIC, "antialias": True, "fixed_point": FixedPoint.INT32},
    ],
    ids=["nearest", "two taps", "many taps"],
)
def test_flat_bytes_at_many_widths(rules, channels, monkeypatch):
    """Rows are short enough to start and end in one window, and ratios reach past every count of windows."""
    type = TensorType(DType.U8, (Symbol("h"), Symbol("w"), channels))
    graph = build(
        lambda e, x, y: resize(e, x, {1: Element("y", 0), 0: 5}, **rules), type, np.zeros(1, np.int64)
    )
    guard_buffers(monkeypatch, at_end=True)
    module, rng = rir.compile(graph), Random(channels)
    for _ in range(40):
        size = rng.choice([rng.randint(16, 20), rng.randint(64, 140)])
        width = rng.choice([rng.randint(4, 24), 2 * size, round(size * 2 ** rng.uniform(-1, 3))])
        x = noise(rng.choice([10, 17]), width, channels, dtype=np.uint8)
        expected = rir.evaluate(graph, x, np.array([size]))
        for at_end in (False, True):
            assert_agrees(module(guarded(x, at_end, writeable=False), np.array([size])), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_every_width_up_to_two_vectors(dtype, monkeypatch):
    """The sizes are fixed in each graph, but the code is shared."""
    rules = {"fixed_point": FixedPoint.INT16} if dtype is np.uint8 else {}
    for width in range(1, 35):
        x, at_end = noise(2, width, dtype=dtype), width % 4 != 0
        graph = build(lambda e, x: resize(e, x, {1: 2 * x.shape[1] + 1, 0: 3}, **rules), x)
        guard_buffers(monkeypatch, at_end)
        assert_agrees(rir.compile(graph)(guarded(x, at_end, writeable=False)), rir.evaluate(graph, x))


def test_positions_past_32_bits():
    positions = np.array([0, 5, 2**31 - 1, 2**31, 2**31 + 7, 2**32 - 1, 2**32, 2**32 + 8] * 2)
    x = np.frombuffer(mmap.mmap(-1, 2**32 + 9, mmap.MAP_PRIVATE), np.uint8)  # only what is touched is real
    x[positions[:8]] = range(1, 9)

    def function(emit, x, y, z):
        sample = Sample((SampledAxis(0, Filter.NEAREST, Border.EDGE),))
        return emit.add(Gather((0,)), x, y), emit.add(sample, x, z), emit.slice(x, 0, None, None, 2**31)

    arrays = x, positions, positions.astype(np.float64)
    gathered, sampled, sliced = rir.compile(build(function, *arrays))(*arrays)
    assert gathered.tolist() == sampled.tolist() == [*range(1, 9)] * 2
    assert sliced.tolist() == [1, 4, 7]


def test_a_result_past_31_bits():
    x, shape = noise(129, 128, dtype=np.uint8), (129 * 256, 128 * 512)
    graph = build(lambda e, x: e.add(Not(), resize(e, x, dict(enumerate(shape)), Filter.NEAREST)), x)
    result = rir.compile(graph)(x)
    assert result.nbytes > 2**31
    np.testing.assert_array_equal(result[128::256, 256::512], ~x)
    assert result[-1, -1] == ~x[-1, -1]

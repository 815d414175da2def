"""The planner's tables equal NumPy's bit for bit, also when a recording is replayed at other sizes."""

from dataclasses import replace
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from resample_ir.backends.llvm.plan.frame import Word
from resample_ir.backends.llvm.plan.tables import native_tables
from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Symbol, apply, equal, ratio
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.late.numbers import NotRecordable
from resample_ir.ir.ops.adjoints import Spread
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take, TakenAxis
from resample_ir.ir.tables.filters import WEIGHTED_FILTERS
from resample_ir.ir.tables.recipes import Arith, Axis, Combine, Coord, Edge, Filter, FixedPoint, Rounding
from resample_ir.ir.types import Tensor
from resample_ir.runtime.planning.frames import FrameOptions
from resample_ir.runtime.planning.inspection import copied, inspected
from resample_ir.runtime.planning.script import Script

N, M = Symbol("n"), Symbol("m")
WEIGHTED = sorted(WEIGHTED_FILTERS)
BORDERS = [Border.EDGE, Border.REFLECT, Border.SYMMETRIC, Border.WRAP]
LOBES = {Filter.LANCZOS: [3, 4], Filter.SPLINE: [2, 12, 24]}
SIZES_EACH = 8


def index_maps(rng, length, borders=BORDERS):
    """Crops, flips and pads that fit any length from 1 up."""
    maps = []
    while rng.random() < 0.25:
        maps.append(
            rng.choice(
                [
                    Remap(length - length // 3, length // 4),
                    Remap((length + 1) // 2, length - 1, -2),
                    Remap(length + rng.randint(0, 9), -rng.randint(0, 7), border=rng.choice(borders)),
                ]
            )
        )
        length = maps[-1].size
    return tuple(maps), length


def interpolate(rng, filter, arith):
    before, length = index_maps(rng, N)
    near = ratio(M, length)
    scale = rng.choice(
        [near, near, apply("f64", near), apply("f32", near), rng.uniform(0.2, 3), Fraction(2, 3)]
    )
    coord = rng.choice(list(Coord))
    roi = rng.choice(
        [(0.25, 0.75), (float(np.float32(-0.1)), float(np.float32(1.3))), (0.9, 0.1), (1e-30, 1)]
    )
    rules = {"fill": rng.choice([None, None, 7.0])} if filter in (*WEIGHTED, Filter.NEAREST) else {}
    if filter in WEIGHTED:
        rules |= {
            "antialias": rng.random() < 0.5,
            "edge": rng.choice(list(Edge)),
            "fixed_point": rng.choice([None, FixedPoint.INT16, FixedPoint.INT32]),
            "cubic_a": rng.choice([-0.75, -0.5]) if filter is Filter.CUBIC else -0.75,
            "lobes": rng.choice(LOBES.get(filter, [3])),
        }
    after, _ = index_maps(rng, M)
    axis = Axis(
        0, M, scale, coord, arith, rng.choice(list(Rounding)) if filter is Filter.NEAREST else Rounding.FLOOR,
        roi if coord is Coord.ROI else (), rng.choice([False, equal(M, length)]), before, after,
    )  # fmt: skip
    return Interpolate(filter, axes=(axis,), **rules)


def pool(rng):
    window = (
        Window(0, M, *(rng.randint(low, 4) for low in (1, 1, 1, 0, 0)))
        if rng.random() < 0.7
        else Window(0, M)
    )
    return Pool(Combine.SUM, (window,), rng.choice([None, *Divisor]))


def blur(rng):
    weights = np.array([rng.choice([0, 1, rng.random()]) for _ in range(rng.randint(1, 5))], np.float64)
    before, length = index_maps(rng, N, [*BORDERS, Border.CONSTANT])
    room = Remap(length + 14, -6, border=rng.choice([*BORDERS, Border.CONSTANT]))
    return Blur((BlurredAxis(0, Tensor.of(weights), rng.randint(1, 3), rng.randint(1, 3), (*before, room)),))


def take(rng):
    return Take(
        (TakenAxis(0, Tensor.of(np.array([rng.choice([0, -1]) for _ in range(rng.randint(1, 20))]))),)
    )


def assert_same(found, expected):
    """An output that is outside reads nothing, and a copied axis needs no fraction bits."""
    inside = ~expected.outside
    np.testing.assert_array_equal(found.outside, expected.outside)
    np.testing.assert_array_equal(found.counts[inside], expected.counts[inside])
    taps = min(found.taps, expected.taps)
    weights = expected.weights[inside, :taps] * (2**found.shift if not expected.shift else 1)
    assert found.shift == expected.shift or expected.selects
    np.testing.assert_array_equal(found.weights[inside, :taps], weights)
    np.testing.assert_array_equal(
        found.indices[inside, :taps][weights != 0], expected.indices[inside, :taps][weights != 0]
    )


class Replayed:
    """The table of `op` from one script, which is recorded at the first sizes and replayed at later ones."""

    def __init__(self, op):
        self.op, self.copy = op, None
        self.script = Script(self.code, "qq", 0, FrameOptions())

    def code(self, recorder):
        n, m = (recorder.load(recorder.frame(), Word.HEADER_END + number) for number in range(2))
        table = native_tables(recorder, substituted(self.op, {N: n, M: m}), [n, 2])[0]

        def look():
            # No earlier recording serves new sizes, so this runs on the registers that the replay has left.
            int(n), int(m)
            self.copy = copied(table)

        recorder.scope(look)

    def at(self, n, m):
        try:
            self.script.plan([n, m])
        except NotRecordable:
            op = substituted(self.op, {N: n, M: m})
            return inspected(lambda recorder: copied(native_tables(recorder, op, [n, 2])[0]))
        return self.copy


def check(op, rng):
    if not getattr(op, "fixed_point", None) and rng.random() < 0.25:
        op = Spread(op, (N,), unweighted=rng.random() < 0.3)
    lengths = [
        rng.choice([rng.randint(1, 9), rng.randint(1, 60), rng.randint(1, 900)])
        for _ in range(2 * SIZES_EACH)
    ]
    replayed = Replayed(op)
    for n, m in dict.fromkeys([*zip(lengths[::2], lengths[1::2], strict=True), (lengths[0],) * 2]):
        assert_same(replayed.at(n, m), substituted(op, {N: n, M: m}).tables((n, 2))[0])


@pytest.mark.parametrize("arith", Arith)
@pytest.mark.parametrize("filter", [Filter.NEAREST, *WEIGHTED])
def test_filters(filter, arith):
    rng = Random(f"{filter} {arith}")
    for _ in range(4):
        check(interpolate(rng, filter, arith), rng)


@pytest.mark.parametrize("arith", [Arith.F64, Arith.F64_SUMMED])
@pytest.mark.parametrize("filter", [Filter.NEAREST, Filter.BOX, Filter.CUBIC])
def test_spans(filter, arith):
    rng = Random(f"{filter} {arith}")
    for coord in (Coord.HALF_PIXEL, Coord.HALF_PIXEL_UNSHIFTED):
        axis = Axis(0, M, 1, coord, arith, span=(N * rng.uniform(0, 0.5), N * rng.uniform(0, 0.7)))
        check(Interpolate(filter, antialias=filter is not Filter.NEAREST, axes=(axis,)), rng)


@pytest.mark.parametrize("filter", [Filter.AREA, Filter.OVERLAP, Filter.OVERLAP_PAIR])
def test_filters_without_coordinates(filter):
    rng = Random(filter.value)
    for _ in range(30):
        check(interpolate(rng, filter, Arith.EXACT), rng)


@pytest.mark.parametrize("edge", [Edge.CLAMP, Edge.RENORMALIZE])
def test_overlaps_in_f32(edge):
    rng = Random(edge.value)
    for _ in range(15):
        check(replace(interpolate(rng, Filter.OVERLAP, Arith.F32), edge=edge), rng)


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("filter", [Filter.LINEAR, Filter.OVERLAP_PAIR])
def test_both_passes_of_q11(filter, is_first):
    rng, other = Random(f"{filter} {is_first}"), Axis(1, 2, 1, Coord.HALF_PIXEL)
    for _ in range(20):
        arith = rng.choice(list(Arith)) if filter is Filter.LINEAR else Arith.EXACT
        axes = (*interpolate(rng, filter, arith).axes, other)
        check(Interpolate(filter, fixed_point=FixedPoint.Q11, axes=axes, reverse=not is_first), rng)


@pytest.mark.parametrize("drawn", [pool, blur, take])
def test_other_ops(drawn):
    rng = Random(drawn.__name__)
    for _ in range(60):
        check(drawn(rng), rng)


def test_rows_too_wide_for_vectors():
    axis = Axis(0, M, ratio(M, N), Coord.HALF_PIXEL, Arith.F64)
    op = Interpolate(Filter.LANCZOS, antialias=True, fixed_point=FixedPoint.INT16, axes=(axis,))
    replayed = Replayed(op)
    for n, m in [(5000, 3), (9001, 11), (4000, 1)]:
        assert_same(replayed.at(n, m), substituted(op, {N: n, M: m}).tables((n,))[0])

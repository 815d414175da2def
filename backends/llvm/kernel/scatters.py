"""The scatter skeleton: storing or adding values, lane by lane, at the taps that a sampler would read."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from operator import add, and_, mul
from typing import NamedTuple

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.programs import Evaluator
from resample_ir.backends.llvm.kernel.rows import Position, Row
from resample_ir.backends.llvm.kernel.sample_taps import Coordinate, Lattice, Tap, indexed
from resample_ir.ir.loops.program import Scattered
from resample_ir.ir.ops.sample import Sample, SampleBins

_MOST_UNROLLED_TAPS = 8


class _Corner(NamedTuple):
    offsets: Val  # of each lane's window
    shift: Val  # from there to this tap
    weight: Val | None
    counts: Val


def emit_scatter(args: Arguments, output: Row, x: Position, values: Evaluator) -> None:
    b, lanes, step = output.loops.b, output.loops.lanes, values.program[-1]
    action = step.action
    assert isinstance(action, Scattered)
    coordinates = [values.result(b.integer(0), operand)[0] for operand in step.operands[1:]]
    # A vector that steps back must not add its overlap twice.
    fresh = b.constants(b.index, range(lanes)) >= x.nominal - x.actual
    lengths = [args("scatter", "length", n).to(action.offsets) for n in range(len(action.windows))]
    if isinstance(action.sampler, SampleBins):
        lattice = Lattice(action.sampler.filter, coordinates, lengths)
        for axes, counted in lattice.samples():
            _scatter(
                action,
                output,
                x,
                values,
                _corners(args, action, axes, fresh & counted & lattice.has_samples()),
            )
    else:
        axes = [_taps(action, n, *pair) for n, pair in enumerate(zip(coordinates, lengths, strict=True))]
        _scatter(action, output, x, values, _corners(args, action, axes, fresh))


def _scatter(action: Scattered, output: Row, x: Position, values: Evaluator, corners: list[_Corner]) -> None:
    b, lanes, step = output.loops.b, output.loops.lanes, values.program[-1]
    with (
        b.when(reduce(Val.__or__, (corner.counts for corner in corners)).any()),
        output.loops.channels() as c,
    ):
        (value,), (origin,) = values.result(c.actual, step.operands[0]), output.addresses(x.actual, c.actual)
        for corner in corners:
            term = value if corner.weight is None else value * corner.weight
            term = corner.counts.select(term, 0) if action.accumulates else term
            # Tap by tap, since the lanes of one tap seldom meet in memory, and so need not wait.
            for lane in b.each(
                lanes if len(corners) <= _MOST_UNROLLED_TAPS or lanes == 1 else b.integer(lanes)
            ):
                offset = corner.offsets.lane(lane).to(b.index) + lane * output.lane_stride
                _store(action, origin + corner.shift + offset, term.lane(lane), corner.counts.lane(lane))


def _corners(args: Arguments, action: Scattered, axes: Sequence[list[Tap]], fresh: Val) -> list[_Corner]:
    strides = [args("scatter", "stride", number) for number in range(len(axes))]
    corners = []
    for taps in product(*axes):
        pairs, weights = list(zip(taps, strides, strict=True)), [tap.weight for tap in taps if tap.weight]
        corners.append(
            _Corner(
                offsets=reduce(add, (tap.position * stride.to(action.offsets) for tap, stride in pairs)),
                shift=reduce(add, (stride * tap.step for tap, stride in pairs)),
                weight=reduce(mul, weights) if weights else None,
                counts=reduce(and_, (tap.counts for tap in taps), fresh),
            )
        )
    return corners


def _taps(action: Scattered, number: int, x: Val, length: Val) -> list[Tap]:
    op = action.sampler
    if not isinstance(op, Sample):
        return indexed(x, length)
    coordinate = Coordinate(op.axes[number], x, length, op.cubic_a)
    return coordinate.window() if action.windows[number] else coordinate.scattered()


def _store(action: Scattered, address: Pointer, value: Val, counts: Val) -> None:
    b = address.builder
    if not action.accumulates:
        address.store(value)
    elif b.target.is_gpu and not action.in_order:
        with b.when(counts):
            b.ir.atomic_rmw("fadd", address.raw, value.raw, "monotonic")
    else:
        address.store(address.load(value.dtype) + value)

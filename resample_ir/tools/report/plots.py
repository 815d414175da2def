"""Filter taps as SVG: the weight that an output gives to each input."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from resample_ir.ir.graph import Node
from resample_ir.ir.ops.sample import Sample, Sampler, tap_weights
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array
from resample_ir.tools.report.markup import Markup, counted, tag

_WIDTH, _HEIGHT = 330, 124
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 14, 12, 26
_MOST_STEMS = 48  # more taps are drawn as a curve
_MOST_POINTS = 300
_MOST_TICKS = 6
_SAMPLED_AT = 0.25


class _Taps(NamedTuple):
    positions: Array
    weights: Array


def plots(node: Node) -> Iterator[Markup]:
    """A figure for each axis that the node resamples."""
    op = node.op
    if isinstance(op, Separable):
        shape = node.operands[0].type.sizes
        for axis, table in sorted(op.tables(shape).items()):
            if len(table) and not table.outside.all():
                yield _table_figure(f"Axis {axis}: {shape[axis]} → {len(table)}", table, op.combine)
    elif isinstance(op, Sample):
        for each in op.axes:
            weights = [1 if x is None else x for x in tap_weights(each.filter, _SAMPLED_AT, op.cubic_a)]
            taps = _Taps(np.arange(len(weights)) - (len(weights) - 1) // 2, np.array(weights))
            facts = f"{each.filter}, {counted(len(weights), 'tap')}"
            yield _figure(f"Axis {each.axis}: sampled", facts, taps, [], f"A sample at {_SAMPLED_AT}")
    elif isinstance(op, Sampler):
        yield tag("p.quiet", f"Its taps along axes {list(op.sampled_axes)} depend on the data.")


def _table_figure(title: str, table: TapTable, combine: Combine) -> Markup:
    inside = np.flatnonzero(~table.outside)
    middle = int(inside[len(inside) // 2])
    fewest = int(table.counts[inside].min())
    facts = f"{fewest} to " * (fewest < table.taps) + counted(table.taps, "tap")
    facts += f", {table.shift} fraction bits" * table.rounds + f", {combine}" * (combine is not Combine.SUM)
    neighbours = [_taps(table, j) for j in (middle - 1, middle + 1) if j in inside]
    legend = f"Output {middle}{', and its neighbours in grey' * bool(neighbours)}"
    return _figure(title, facts, _taps(table, middle), neighbours, legend)


def _taps(table: TapTable, output: int) -> _Taps:
    """An input that a reflection reads twice gets both weights."""
    count = max(table.counts[output], 1)
    positions, slots = np.unique(table.indices[output, :count], return_inverse=True)
    return _Taps(positions, np.bincount(slots, table.weights[output, :count] / 2**table.shift))


def _figure(title: str, facts: str, taps: _Taps, neighbours: Sequence[_Taps], legend: str) -> Markup:
    return tag(
        "figure",
        tag("figcaption", tag("b", title), tag("span", facts)),
        tag("svg", _plot(taps, neighbours), viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=legend),
        tag("small", legend),
    )


def _plot(taps: _Taps, neighbours: Sequence[_Taps]) -> Iterator[Markup]:
    positions, weights = map(np.concatenate, zip(taps, *neighbours, strict=True))
    first, last = int(positions.min()), int(positions.max())
    low, high = min(float(weights.min()), 0.0), max(float(weights.max()), 0.0) or 1.0

    def x(position: float) -> float:
        return _LEFT + (position - first + 0.5) / (last - first + 1) * (_WIDTH - _LEFT - _RIGHT)

    def y(weight: float) -> float:
        return _TOP + (high - weight) / (high - low) * (_HEIGHT - _TOP - _BOTTOM)

    for level in (0.0, high):
        yield tag("path.grid", d=f"M{_LEFT} {y(level):.1f}H{_WIDTH - _RIGHT}")
        yield tag("text.level", f"{level:.2g}", x=_LEFT - 6, y=y(level) + 3)
    for tick in range(first, last + 1, math.ceil((last - first + 1) / _MOST_TICKS)):
        yield tag("text.tick", str(tick), x=x(tick), y=_HEIGHT - 8)
    for series in (*neighbours, taps):
        step = math.ceil(len(series.positions) / _MOST_POINTS)
        pairs = list(zip(series.positions[::step].tolist(), series.weights[::step].tolist(), strict=True))
        points = [f"{x(at):.1f} {y(weight):.1f}" for at, weight in pairs]
        few = len(series.positions) <= _MOST_STEMS
        if series is not taps:
            dots = "".join(f"M{point}h0" for point in points)
            yield tag("path.neighbour", d=f"M{'L'.join(points)}")
            yield tag("path.neighbour.dots", d=dots if few else "")
            continue
        ends = [f"{x(pairs[n][0]):.1f} {y(0):.1f}" for n in (0, -1)]
        yield tag("path.area" if few else "path.area.curve", d=f"M{'L'.join([ends[0], *points, ends[1]])}")
        if few:
            yield tag("path.stems", d="".join(f"M{point}V{y(0):.1f}" for point in points))
            for at, weight in pairs:
                yield tag("circle", tag("title", f"input {at}: {weight:.6g}"), cx=x(at), cy=y(weight), r=3)

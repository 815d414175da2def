"""Boxes: the parts of a kernel's result in which nothing is left to decide.

A pad, a concat or an extrapolated border is made of *segments*. A box that meets one is cut into a box for
each segment, with bounds that may be late, so that some of them may turn out empty.

    pad {before = 2, after = n}     i in [0, 2): fill    [2, 2 + w): x[i - 2]    [2 + w, 2 + w + n): fill
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from resample_ir.ir.indexing import Border
from resample_ir.ir.late.maths import Int, least, most, pick
from resample_ir.ir.loops.nest import Table
from resample_ir.support.errors import ResampleError

_MOST_PIECES = 2**16  # of a kernel. Each is a nest, and so many take minutes to plan


class Segment(NamedTuple):
    """The positions from `begin` up to `end`, where None is no bound. Each, `p`, reads `start + step * p`."""

    begin: Int | None
    end: Int | None
    operand: int | None  # None: it is the fill
    start: Int = 0
    step: int = 1


class Box(NamedTuple):
    starts: tuple[Int, ...]
    stops: tuple[Int, ...]
    decided: Mapping[Hashable, Any]  # what the cuts that made it have settled
    stacked: int | None = None  # a short loop that is unrolled, with a store for each of its positions
    among: int = 1  # how many boxes the kernel has, if all are cut as this one was

    @property
    def extents(self) -> list[Int]:
        return [stop - start for start, stop in zip(self.starts, self.stops, strict=True)]

    @property
    def bounds(self) -> tuple[tuple[Int, Int], ...]:
        return tuple(zip(self.starts, self.stops, strict=True))

    def part(self, loop: int, start: Int, stop: Int, decided: Mapping[Hashable, Any]) -> "Box":
        starts, stops = list(self.starts), list(self.stops)
        starts[loop], stops[loop] = start, stop
        return self._replace(starts=tuple(starts), stops=tuple(stops), decided={**self.decided, **decided})

    def segments(
        self, loop: int, start: Int, step: Int, segments: Sequence[Segment], key: Hashable
    ) -> list["Box"]:
        """A box for each of `segments`, where loop position `i` is their position `start + step * i`."""
        boxes, ascends, among = [], bool(step > 0), self.among * len(segments)
        _check_count(among)
        for segment in segments if ascends else reversed(segments):
            first, stop = self.starts[loop], self.stops[loop]
            near, far = (segment.begin, segment.end) if ascends else (segment.end, segment.begin)
            if near is not None:
                first = most(first, _steps_to(near, start, step, ascends))
            if far is not None:
                stop = least(stop, _steps_to(far, start, step, ascends))
            boxes.append(self.part(loop, first, stop, {key: segment})._replace(among=among))
        return boxes

    def around_outside(self, loop: int, table: Table, key: Hashable) -> list["Box"]:
        """The boxes at both ends that are outside, the first that is not, and what lies between those."""
        origin, lead = self.starts[loop], table.find_change(0, 1, outside=True)
        inside = table.find_change(lead, 1, outside=False)
        tail = most(table.find_change(table.size - 1, -1, outside=True) + 1, inside)
        middle = (inside + tail) // 2  # halved, so that many changes do not nest deeply
        bounds = [origin + at for at in (0, lead, inside, middle, tail, table.size)]
        verdicts: list[Mapping[Hashable, Any]] = [
            {key: True},
            {key: False},
            {key: None},
            {key: None},
            {key: True},
        ]
        return [self.part(loop, bounds[n], bounds[n + 1], verdict) for n, verdict in enumerate(verdicts)]


def _check_count(pieces: Int) -> None:
    if pieces > _MOST_PIECES:
        raise ResampleError(f"pads that repeat their operand may make at most {_MOST_PIECES:,} copies of it")


def _steps_to(bound: Int, start: Int, step: Int, ascends: bool) -> Int:
    """The first loop position that has crossed `bound`."""
    return -((start - bound) // step) if ascends else (start - bound) // -step + 1


class Cut(Exception):  # noqa: N818 (not an error)
    """The box must give way to these."""

    def __init__(self, boxes: list[Box]) -> None:
        self.boxes = boxes


def concat_segments(lengths: Sequence[Int]) -> list[Segment]:
    starts = [0, *accumulate(lengths)]
    return [Segment(starts[n], starts[n + 1], n, -starts[n]) for n in range(len(lengths))]


def pad_segments(border: Border, length: Int, lowest: Int, highest: Int) -> list[Segment]:
    """By position in the operand, for those from `lowest` to `highest`."""
    if border is Border.CONSTANT:
        return [Segment(None, 0, None), Segment(0, length, 0), Segment(length, None, None)]
    if border is Border.EDGE or length == 1:
        return [Segment(None, 0, 0, 0, 0), Segment(0, length, 0), Segment(length, None, 0, length - 1, 0)]
    # A reflection does not repeat the end pixels, so its periods are shorter, and those above start later.
    shared = int(border is Border.REFLECT)
    period, segments = length - shared, []
    low, high = lowest // period, (highest - shared) // period
    # Calls that stay near the operand share its three periods. A far box skips those that lie between.
    first, last = pick(low > 2, low - 1, least(low, -1)), pick(high < -2, high + 1, most(high, 1))
    # Any other period is settled by a guard, which a script that serves every size cannot do.
    periods = range(-1 if first == -1 else first, (1 if last == 1 else last) + 1)
    _check_count(periods.stop - periods.start)
    for number in periods:
        begin, end = number * period + shared * (number > 0), (number + 1) * period + shared * (number >= 0)
        if border is Border.WRAP or number % 2 == 0:
            segments.append(Segment(begin, end, 0, -number * period))
        else:
            segments.append(Segment(begin, end, 0, (number + 1) * period - 1 + shared, -1))
    return segments

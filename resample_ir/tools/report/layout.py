"""Placing a directed acyclic graph in layers, from the top down."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

BOX_WIDTH = 204
_BOX_GAP = 20
_LANE_WIDTH = 12


@dataclass(eq=False)
class Place:
    """A box, or a lane by which one box's edges pass through a layer. `x` is its centre."""

    layer: int
    width: float
    above: list["Place"]
    below: list["Place"] = field(default_factory=list)
    x: float = 0.0


def lay_out(operands: Sequence[Sequence[int]]) -> tuple[list[Place], list[list[Place]]]:
    """Each box's place, and the lanes below it. `operands` holds, for each box, the earlier ones it reads."""
    boxes = [Place(layer, BOX_WIDTH + _BOX_GAP, []) for layer in _layers(operands)]
    lanes: list[list[Place]] = [[] for _ in boxes]
    for box, sources in zip(boxes, operands, strict=True):
        for source in sources:
            passing, gap = lanes[source], box.layer - boxes[source].layer - 1
            while len(passing) < gap:
                last = passing[-1] if passing else boxes[source]
                passing.append(Place(last.layer + 1, _LANE_WIDTH, [last]))
            box.above.append(passing[gap - 1] if gap else boxes[source])
    places = [*boxes, *(lane for passing in lanes for lane in passing)]
    rows: list[list[Place]] = [[] for _ in range(max((x.layer for x in boxes), default=-1) + 1)]
    for place in places:
        rows[place.layer].append(place)
        for upper in place.above:
            upper.below.append(place)
    for downward in (True, False, True):
        for row in rows if downward else reversed(rows):
            _arrange(row, downward)
    left = min((x.x - x.width / 2 for x in places), default=0)
    for place in places:
        place.x -= left
    return boxes, lanes


def _layers(operands: Sequence[Sequence[int]]) -> list[int]:
    """As early as can be, except that a box which reads nothing waits for its first reader."""
    layers: list[int] = []
    for sources in operands:
        layers.append(max((layers[x] + 1 for x in sources), default=0))
    first_read: dict[int, int] = {}
    for layer, sources in zip(layers, operands, strict=True):
        for source in sources:
            first_read[source] = min(first_read.get(source, layer), layer)
    return [layer if operands[n] else first_read.get(n, 1) - 1 for n, layer in enumerate(layers)]


def _arrange(row: list[Place], downward: bool) -> None:
    """Put each place as near to its neighbours in the layer before as it can be without overlapping."""

    def wish(place: Place) -> float:
        neighbours = place.above if downward else place.below
        # Boxes follow boxes, so that the main path stays straight and the lanes go round it.
        alike = [x for x in neighbours if x.width == place.width] or neighbours
        return fmean(x.x for x in alike) if alike else place.x

    wishes = {place: wish(place) for place in row}
    row.sort(key=wishes.__getitem__)
    offsets = list(accumulate(((a.width + b.width) / 2 for a, b in pairwise(row)), initial=0.0))
    # Places that would overlap move as one run, to the mean of their wishes. Lanes give way to boxes.
    runs: list[tuple[float, float, int]] = []  # start, weight, length
    for place, offset in zip(row, offsets, strict=False):
        start, weight, length = wishes[place] - offset, place.width**3, 1
        while runs and runs[-1][0] > start:
            other_start, other_weight, other_length = runs.pop()
            start = (start * weight + other_start * other_weight) / (weight + other_weight)
            weight, length = weight + other_weight, length + other_length
        runs.append((start, weight, length))
    starts = (start for start, _, length in runs for _ in range(length))
    for place, offset, start in zip(row, offsets, starts, strict=False):
        place.x = start + offset

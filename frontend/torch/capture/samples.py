"""Many lengths for a graph's symbols, among which to look for those that take a branch.

Nothing is proved this way. A side that no sample takes is not traced, and so is refused.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from resample_ir.ir.expr import FUNCTIONS, Call, Expr, variables
from resample_ir.ir.types import Shape

Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]  # an entry for each sample

_EVERY_LENGTH = np.arange(2, 2049)  # export would fix a length of 0 or 1
_LONGEST = 16384
_LADDER = np.unique(np.geomspace(2, _LONGEST, 96).round())
_MOST_ELEMENTS = 2**27  # in the inputs, which are made and run
_MOST_LANDMARKS = 48
_MULTIPLES = np.arange(2, 7)
_MOST_SAMPLES = 2**18
_ON_ARRAYS: dict[str, Any] = {name: meaning for name, (_, meaning) in FUNCTIONS.items()} | {
    "or": np.logical_or,
    "and": np.logical_and,
    "/": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "broadcast": lambda a, b: np.where(a == 1, b, a),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "round": np.rint,
    "f32": lambda x: np.float64(np.float32(x)),
    "f64": np.float64,
    "sqrt": np.sqrt,
    "select": np.where,
}


class Samples:
    """They lie around the numbers in `conditions`, and those that are most like `example` come first."""

    def __init__(self, example: Mapping[Expr, int], shapes: Sequence[Shape], conditions: Sequence[Any]):
        self._example = example
        self._symbols = [x for x in example if any(x in variables(that) for that in conditions)]
        origin = np.array([example[x] for x in self._symbols], np.float64)
        points = np.concatenate([origin[None], *_points(origin, _landmarks(conditions))])
        self._hold(points)
        elements = sum(reduce(np.multiply, map(self.values, shape), 1.0) for shape in shapes)
        points = points[np.broadcast_to(elements <= max(_MOST_ELEMENTS, np.ravel(elements)[0]), len(points))]
        # Export may make something of lengths that happen to be equal.
        ties = sum(a == b for a, b in combinations(points.T, 2))
        self._hold(points[np.argsort(np.square(np.log(points / origin)).sum(1) + ties, kind="stable")])

    def _hold(self, points: Any) -> None:
        self._points = points
        self._known: dict[Expr, Any] = {**self._example, **dict(zip(self._symbols, points.T, strict=True))}

    def lengths(self, number: int) -> dict[Expr, int]:
        return {**self._example, **dict(zip(self._symbols, map(int, self._points[number]), strict=True))}

    def smallest(self, conditions: Iterable[Any], fixed: Mapping[Expr, int]) -> dict[Expr, int] | None:
        """The least lengths that meet `conditions`, but for those that are `fixed`."""
        found = np.flatnonzero(self.where(conditions))
        return {**self.lengths(found[self._points[found].sum(1).argmin()]), **fixed} if len(found) else None

    def where(self, conditions: Iterable[Any]) -> Mask:
        return reduce(np.logical_and, map(self.values, conditions), np.ones(len(self._points), bool))

    def values(self, expression: Any) -> Any:
        if not isinstance(expression, Expr):
            return float(expression)
        if expression not in self._known:
            assert isinstance(expression, Call)
            with np.errstate(all="ignore"):
                operands = (np.asarray(self.values(x)) for x in expression.arguments)
                self._known[expression] = _ON_ARRAYS[expression.function](*operands)
        return self._known[expression]


def _landmarks(conditions: Sequence[Any]) -> list[int]:
    """The numbers that are mentioned, and then their neighbours."""
    pending, numbers = list(dict.fromkeys(conditions)), [2]
    seen = set(pending)
    for x in pending:
        if isinstance(x, Call):
            pending += (new := [y for y in x.arguments if y not in seen])
            seen.update(new)
        elif not isinstance(x, Expr) and 1 <= abs(x) < _MOST_ELEMENTS:
            numbers.append(int(abs(x)))
    nearby = (x + step for step in (0, 1, -1) for x in numbers)
    return [x for x in dict.fromkeys(nearby) if x > 1][:_MOST_LANDMARKS]


def _points(origin: Any, landmarks: Sequence[int]) -> Iterator[Any]:
    """For each pair of symbols: a coarse grid, its diagonal, and every length beside each landmark."""
    multiples = np.outer(landmarks[: _MOST_LANDMARKS // 3], _MULTIPLES)  # which a rounding leaves as they are
    coarse = np.union1d(_LADDER, [*landmarks, *multiples[multiples <= _LONGEST]])
    fine = np.union1d(_EVERY_LENGTH, coarse)
    if not len(origin):
        return
    yield np.repeat(fine[:, None], len(origin), 1)
    pairs = list(combinations(range(len(origin)), 2))
    for pair in pairs:
        across = np.union1d(landmarks, origin[list(pair)])
        along = fine if 2 * len(pairs) * len(across) * len(fine) <= _MOST_SAMPLES else coarse
        for lengths in ((coarse, coarse), (across, along), (along, across)):
            points = np.tile(origin, (len(lengths[0]) * len(lengths[1]), 1))
            points[:, pair] = np.stack(np.meshgrid(*lengths), -1).reshape(-1, 2)
            yield points
    if len(origin) > 2:
        choices = np.concatenate([coarse, np.repeat([*landmarks, *origin], 4)])
        yield np.random.default_rng(0).choice(choices, (_MOST_SAMPLES // 4, len(origin)))

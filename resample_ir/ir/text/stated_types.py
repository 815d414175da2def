"""Whether the type that a line states is the one that its op gives.

The graph takes the op's, so the stated one only catches a slip. It may spell a length in any way, as a person
or a release with another normal form does, and so the two are compared by value at a few sizes.

Format 1 was written without simplifying. Where two lengths must be equal, it may state the one that varies
though the other is now known to be fixed. What it states of the lengths that vary cannot be compared from
there on, since they may be made of that one.
"""

import random
from contextlib import suppress
from dataclasses import replace

from resample_ir.ir.expr import Dim, Expr, substitute, variables
from resample_ir.ir.types import TensorType
from resample_ir.support.errors import ResampleError

_LARGEST_LENGTHS = (3, 3, 10, 10, 100, 100, 1000, 1000, 10_000, 10_000)


class StatedTypes:
    """Judges the lines of one text, in order."""

    def __init__(self, version: int) -> None:
        self._is_unsimplified, self._has_parted = version == 1, False

    def agree(self, stated: TensorType, given: TensorType) -> bool:
        return stated == given or (
            stated.rank == given.rank
            and replace(stated, shape=given.shape) == given
            and all(map(self._lengths_agree, stated.shape, given.shape))
        )

    def _lengths_agree(self, stated: Dim, given: Dim) -> bool:
        if self._is_unsimplified and isinstance(stated, Expr):
            self._has_parted |= isinstance(given, int)
            if self._has_parted:
                return True
        return stated == given or _are_equal_at_samples(stated, given)


def _are_equal_at_samples(a: Dim, b: Dim) -> bool:
    unknowns: list[Expr] = list(dict.fromkeys([*variables(a), *variables(b)]))
    chance, outcomes = random.Random(0), []
    for largest in _LARGEST_LENGTHS:
        sizes = {x: chance.randint(1, largest) for x in unknowns}
        with suppress(ResampleError):  # no call gets by with these sizes
            outcomes.append(substitute(a, sizes) == substitute(b, sizes))
    return bool(outcomes) and all(outcomes)

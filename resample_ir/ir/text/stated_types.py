"""Whether the type that a line states is the one that its op gives.

The graph takes the op's, so the stated one only catches a slip. It may spell a length in any way, as a person
or a release with another normal form does, and so the two are compared by value at a few sizes.

Format 1 was written without simplifying. Where two lengths must be equal, it may state the one that varies
though the other is now known to be fixed, so only its numbers are compared.
"""

import random
from contextlib import suppress
from dataclasses import replace

from resample_ir.ir.expr import Dim, Expr, substitute, variables
from resample_ir.ir.types import TensorType
from resample_ir.support.errors import ResampleError

_LARGEST_LENGTHS = (3, 3, 10, 10, 100, 100, 1000, 1000, 10_000, 10_000)


def agrees(stated: TensorType, given: TensorType, version: int) -> bool:
    def are_equal(a: Dim, b: Dim) -> bool:
        return a == b or (version == 1 and isinstance(a, Expr)) or _are_equal_at_samples(a, b)

    return stated == given or (
        stated.rank == given.rank
        and replace(stated, shape=given.shape) == given
        and all(map(are_equal, stated.shape, given.shape))
    )


def _are_equal_at_samples(a: Dim, b: Dim) -> bool:
    unknowns: list[Expr] = list(dict.fromkeys([*variables(a), *variables(b)]))
    chance, outcomes = random.Random(0), []
    for largest in _LARGEST_LENGTHS:
        sizes = {x: chance.randint(1, largest) for x in unknowns}
        with suppress(ResampleError):  # no call gets by with these sizes
            outcomes.append(substitute(a, sizes) == substitute(b, sizes))
    return bool(outcomes) and all(outcomes)

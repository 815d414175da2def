"""How well attempts explain an image, judged by their ideal pixels so that no processor's luck counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from resample_ir.frontend.presets.resize import Request
from resample_ir.ir.types import Array, DType
from resample_ir.tools.compare import tolerance
from resample_ir.tools.identify.attempts import Attempt
from resample_ir.tools.identify.candidates import FEW_VALUES
from resample_ir.tools.identify.ideal import Ideal
from resample_ir.tools.identify.screening import distances

JPEG_LEFT = 0.7  # saving as JPEG explains an error if it leaves less than this share of it
_TIE = 1.1  # mean errors within this factor are luck in rounding
_F32_NOISE = 2**-21  # of the largest pixel: how far the order of a sum in float32 moves it


@dataclass(frozen=True)
class Fit:
    attempt: Attempt
    mean_error: float
    unexplained: float  # the share of values that it gives in no order of summing
    close: bool
    certain: bool  # whether it gives every value, in any order of summing


def fits(attempts: Sequence[Attempt], before: Array, after: Array, allowed: float) -> Iterator[Fit]:
    """`allowed` is the largest error of a close one."""
    extremes, whole = np.array([before.min(), before.max()]), before.dtype.kind == "u"
    # Only between integers does a last bit become a whole level. Floats need room for the ideal's own.
    noise = _F32_NOISE * float(extremes[1]) if whole else tolerance(DType.F64, extremes)

    @lru_cache(maxsize=2)
    def resized(request: Request, dtype: np.dtype[Any]) -> tuple[Ideal, Array]:
        ideal = Ideal(before, request, dtype)
        return ideal, ideal.pixels()

    for attempt in attempts:
        ideal, floats = resized(attempt.request, attempt.route.resized_as)
        unsaved = attempt.from_ideal(floats)
        errors = distances(attempt.saved(unsaved), after)
        mean, unexplained = float(errors.mean(dtype=np.float64)), errors > 0
        in_doubt = ideal.rounded_in_f32(8 * before.itemsize if whole and not attempt.route.normalized else 32)
        if attempt.jpeg:
            # JPEG magnifies a difference of one level, so the measure is how much of its noise is explained.
            close = mean == 0 or mean < distances(unsaved, after).mean() * JPEG_LEFT
        else:
            if in_doubt.any():
                low, high = (attempt.from_ideal(floats + side * noise * in_doubt) for side in (-1, 1))
                # The ends are out of order where an overshoot wraps.
                unexplained &= (after != low) & (after != high) & ~((low < after) & (after < high))
            close = errors.max(initial=0, where=unexplained) <= allowed
        yield Fit(attempt, mean, float(unexplained.mean()), bool(close), mean == 0 and not in_doubt.any())


def leading(fits: Sequence[Fit]) -> list[Fit]:
    """The close ones that the image cannot tell apart, the plainest first."""
    close = sorted((x for x in fits if x.close), key=lambda x: x.attempt.detours)
    if certain := [x for x in close if x.certain]:
        return certain
    few = [x for x in close if x.unexplained < FEW_VALUES]
    if any(x.unexplained == 0 for x in few):
        # OpenCV picks its own arithmetic by the processor, so a few values are no evidence against it.
        return [x for x in few if x.unexplained == 0 or x.attempt.preset.like == "opencv"]
    least = min((x.mean_error for x in close), default=0)
    return [x for x in close if x in few or x.mean_error <= least * _TIE]

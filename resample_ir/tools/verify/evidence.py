"""Whether a result that is within tolerance has been shown to agree.

It has not where the tolerance would have let a wrong one pass too.
"""

import ml_dtypes
import numpy as np

from resample_ir.ir.types import Array, DType
from resample_ir.tools.compare import distance
from resample_ir.tools.verify.expectations import Expectation

_MOST_UNCHECKED = 0.5  # of an output's values, for all causes together
_MOST_EXCUSED = 0.02
_FEWEST_TO_MENTION = 0.01
_WIDE = 0.5  # of the signal: a tolerance from here up tells no picture from another
_NEGLIGIBLE = 0.01  # of the signal: an error up to here needs no tolerance


class Evidence:
    """For a `result` that `expected` fits and has passed."""

    def __init__(self, result: Array, expected: Expectation) -> None:
        self._size, errors = result.size, expected.errors(result)
        slack = np.broadcast_to(expected.slack, result.shape)
        void = expected.void | ~np.isfinite(expected.value)
        unbounded = np.isinf(slack) & (not expected.choices)
        # A framework may put more noise on a flat result than we do, and that noise is no signal.
        signal = _signal(result if _is_flat(result) else expected.value)
        wide = (slack >= signal * _WIDE) | (errors > slack)  # a value beyond its slack has passed as a stray
        excused = wide & (errors > np.maximum(signal * _NEGLIGIBLE, _last_place(expected.value)))
        self._excused = np.count_nonzero(excused)
        # Each value has one cause: the first that applies.
        self._unchecked = {
            "it is NaN or infinite, or is decided by such values": np.count_nonzero(void),
            "rounding could give it any value": np.count_nonzero(unbounded & ~void),
            "it is off, at near ties or within a tolerance as large as the signal": np.count_nonzero(
                excused & ~unbounded & ~void
            ),
        }

    def __bool__(self) -> bool:
        few_excused = self._excused <= max(_MOST_EXCUSED * self._size, 1)
        return bool(few_excused and sum(self._unchecked.values()) <= _MOST_UNCHECKED * self._size)

    @property
    def remarks(self) -> list[str]:
        return [
            f"{count / self._size:.0%} of it is unchecked: on these inputs, {cause}"
            for cause, count in self._unchecked.items()
            if count > _FEWEST_TO_MENTION * self._size
        ]


def _signal(values: Array) -> Array:
    """How far each value is from the median, and at least as far as most are. An outlier moves neither.

    Where all are one value but for rounding, that value is the signal.
    """
    wide = values.astype(np.float64)
    finite = np.isfinite(wide)
    centre = np.median(wide[finite]) if finite.any() else 0
    deviations = np.where(finite, distance(wide, np.asarray(centre)), 0)
    usual = abs(centre) if _is_flat(values) else np.median(deviations[deviations > 0])
    return np.asarray(np.maximum(deviations, usual))


def _is_flat(values: Array) -> bool:
    finite = values[np.isfinite(values)]
    return not finite.size or bool(np.ptp(finite.astype(np.float64)) <= 4 * _last_place(finite).max())


def _last_place(values: Array) -> Array:
    """No two programs can be asked to come closer."""
    if not DType.of(values.dtype).is_float:
        return np.zeros(())
    limits = ml_dtypes.finfo(values.dtype)  # type: ignore[no-untyped-call]
    return np.asarray(np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0) * float(limits.eps))

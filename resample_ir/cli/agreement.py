"""Whether a peer's results are ours, for a model of which only the inputs and results are known."""

from collections.abc import Sequence

import numpy as np

from resample_ir.compare import compare, tolerance
from resample_ir.ir.types import Array, DType

# An argmax, comparison or cast may fall either way where its operand is within rounding of a boundary.
MOST_FLIPPED = 1e-4


def check_agreement(
    ours: Sequence[Array], theirs: Sequence[Array], inputs: Sequence[Array]
) -> tuple[bool, str]:
    """The verdict, and its grounds. In those, what is "expected" is the peer's."""
    if len(ours) != len(theirs):
        return False, f"the number of outputs is {len(theirs)}, not {len(ours)}"
    # Which axes are resized is not known here, so all those of the largest input count.
    lengths = max(inputs, key=np.size).shape if inputs else ()
    grounds = []
    for number, (result, reference) in enumerate(zip(ours, theirs, strict=True)):
        agrees, ground = _check_result(result, reference, lengths)
        grounds.append(f"output {number}: {ground}" if len(ours) > 1 else ground)
        if not agrees:
            return False, grounds[-1]
    return True, "; ".join(grounds)


def _check_result(result: Array, reference: Array, lengths: tuple[int, ...]) -> tuple[bool, str]:
    dtype = DType.of(result.dtype)
    # The scale is the result's, since the model may normalize what it resizes.
    report = compare(result, reference, tolerance(dtype, result, other_coordinates=lengths, onnxruntime=True))
    if not report and not dtype.is_float and np.isfinite(report.largest_error):
        flipped = np.count_nonzero(result != reference)
        if flipped <= MOST_FLIPPED * result.size:
            return True, f"all but {flipped} of {result.size} values are equal"
    return bool(report), str(report)

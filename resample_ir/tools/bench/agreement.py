"""Whether a peer's results are ours, by the rules of `verify` but without its cost where they plainly are."""

from collections.abc import Sequence

import numpy as np

from resample_ir.ir.graph import Graph
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.tools.compare import flipped_by_chance, last_digits
from resample_ir.tools.verify.expectations import Expectation
from resample_ir.tools.verify.peers import Peer, Verdict
from resample_ir.tools.verify.slack import Rival
from resample_ir.tools.verify.verification import Comparison, compared, expected_outputs, with_answers


def check_agreement(
    graph: Graph, arrays: Sequence[Array], results: Sequence[Array], peer: Peer, answers: Sequence[Array]
) -> tuple[Verdict, str]:
    """The verdict, and its grounds. In those, what is "expected" is the peer's."""
    plain = None
    if len(answers) == len(results):
        plain = compared(peer.name, graph, results, list(map(_within_last_digits, answers)))
    agreed = plain if plain and plain.verdict is Verdict.AGREES else None
    if agreed and not any(map(_may_hide_nan, results)):
        return agreed.verdict, _grounds(agreed)
    try:
        ours = compared("interpreter", graph, results, expected_outputs(graph, arrays, Rival.OURS))
        if agreed and not any(x.expected.void.any() for x in ours.outcomes):
            return agreed.verdict, _grounds(agreed)
        comparison = with_answers(graph, arrays, ours.outcomes, peer, answers)
    except (ResampleError, MemoryError) as error:  # the interpreter stores what the kernels never do
        return Verdict.INCONCLUSIVE, f"the interpreter could not judge them: {error}"
    return comparison.verdict, _grounds(comparison)


def _within_last_digits(answer: Array) -> Expectation:
    return Expectation(answer, last_digits(answer), strays=flipped_by_chance(answer))


def _may_hide_nan(result: Array) -> bool:
    """A cast or an argmax makes one number of them all, which most values then are."""
    if DType.of(result.dtype).is_float or not result.size:
        return False
    return bool(np.mean(result == np.median(result)) > 0.5)


def _grounds(comparison: Comparison) -> str:
    several = len(comparison.outcomes) > 1
    grounds = [
        f"output {number}: " * several + "; ".join([x.finding, *x.remarks])
        for number, x in enumerate(comparison.outcomes)
        if x.verdict is comparison.verdict
    ]
    return "; ".join(grounds) or comparison.remark

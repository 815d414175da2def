"""Comparing a compiled model with the interpreter, and with the framework that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from resample_ir.ir.graph import Graph
from resample_ir.ir.types import Array, DType
from resample_ir.runtime.arguments import as_tuple
from resample_ir.support.cores import default_threads
from resample_ir.tools.compare import Report, distance
from resample_ir.tools.models import Model, checked_tensors, output_names
from resample_ir.tools.verify import divergence
from resample_ir.tools.verify.evidence import Evidence
from resample_ir.tools.verify.expectations import Expectation, expectations
from resample_ir.tools.verify.peers import NO_PEER, Peer, Verdict, failure, find_peer
from resample_ir.tools.verify.slack import EXACT, Rival


@dataclass(frozen=True)
class Outcome:
    """Of one output."""

    name: str
    result: Array
    expected: Expectation
    report: Report
    vacuous: bool  # whether it is empty, unless it always is and other outputs are not

    @property
    def rounding(self) -> Array:
        """As much of each error as is allowed."""
        fits = self.expected.fits(self.result)
        return np.minimum(distance(self.result, self.expected.value), self.expected.slack) if fits else EXACT

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self.result, self.expected)

    @property
    def verdict(self) -> Verdict:
        if not self.report:
            return Verdict.DIFFERS
        return Verdict.AGREES if self._evidence and not self.vacuous else Verdict.INCONCLUSIVE

    @property
    def remarks(self) -> list[str]:
        """What was left unchecked."""
        if not self.report:
            return []
        return ["it is empty, so no value is checked"] if self.vacuous else self._evidence.remarks

    @property
    def finding(self) -> str:
        report, result, expected = self.report, self.result, self.expected
        if not expected.fits(result):
            return str(report)
        if not report:
            return f"the largest error is {report.largest_error:.3g}; {report}"
        if report.largest_error == 0:
            return "equal"
        errors = distance(result, expected.value)
        free = (errors > expected.slack) | (np.isinf(expected.slack) & (errors > 0))
        parts = [f"the largest error is {report.largest_error:.3g}"]
        if not free.any():
            parts = [str(report)]
        elif errors[~free].any():
            parts.append(f"but for near ties it is {errors[~free].max():.3g}, within {report.tolerance:.3g}")
        if free.any():
            parts.append(f"{np.count_nonzero(free)} of {result.size} values fall the other way at a near tie")
        elif not DType.of(result.dtype).is_float:
            parts.append(f"{np.count_nonzero(errors)} of {result.size} values are not equal")
        return "; ".join(parts)


@dataclass(frozen=True)
class Comparison:
    reference: str
    verdict: Verdict
    outcomes: Sequence[Outcome] = ()
    remark: str = ""  # where they part, or why there are no outcomes


def verify_model(
    model: Model, inputs: Mapping[str, Array], peer_model: Path
) -> tuple[Comparison, Comparison]:
    """With the interpreter, and with the framework. `inputs` are in the graph's order."""
    arrays = list(inputs.values())
    results = checked_tensors(model.graph, as_tuple(model.compile()(*arrays)))
    ours = compared("interpreter", model.graph, results, expected_outputs(model.graph, arrays, Rival.OURS))
    for output, outcome in zip(model.graph.outputs, ours.outcomes, strict=True):
        if not outcome.report:
            found = divergence.in_compiled_code(model, arrays, output)
            ours = replace(ours, remark=_remark(found, "the output agrees when it is compiled alone"))
            break
    return ours, _with_framework(model, inputs, ours.outcomes, peer_model)


def _with_framework(
    model: Model, inputs: Mapping[str, Array], ours: Sequence[Outcome], path: Path
) -> Comparison:
    if (peer := find_peer(path)) is None:
        return Comparison("framework", Verdict.NONE, remark=NO_PEER)
    # PyTorch picks some kernels by memory layout, and its answer for C order is the one that we follow.
    inputs = {name: np.asarray(array, order="C") for name, array in inputs.items()}
    arrays, threads = list(inputs.values()), model.threads or default_threads()
    try:
        answers = list(map(np.asarray, peer.prepare(path, inputs, threads)()))
    except Exception as error:  # each framework fails in its own way
        verdict, cause = failure(peer, error)
        return Comparison(peer.name, verdict, remark=cause)
    comparison = with_answers(model.graph, arrays, ours, peer, answers)
    if comparison.verdict is not Verdict.DIFFERS or not comparison.outcomes:
        return comparison
    try:
        theirs = peer.node_results(path, inputs)
    except Exception as error:
        return replace(
            comparison, remark=_remark(None, f"it gave no node's value: {failure(peer, error)[1]}")
        )
    found = divergence.in_framework(model.graph, arrays, peer.rival, theirs)
    return replace(
        comparison, remark=_remark(found, "it agrees with the interpreter at each node that both name")
    )


def with_answers(
    graph: Graph, arrays: Sequence[Array], ours: Sequence[Outcome], peer: Peer, answers: Sequence[Array]
) -> Comparison:
    """Compare the peer's `answers` with the results that were compared with the interpreter in `ours`."""
    if len(answers) != len(ours):
        counts = f"the number of outputs is {len(answers)}, not {len(ours)}"
        return Comparison(peer.name, Verdict.DIFFERS, remark=counts)
    expected = list(map(_about_answer, expected_outputs(graph, arrays, peer.rival), ours, answers))
    return compared(peer.name, graph, [x.result for x in ours], expected)


def _about_answer(theirs: Expectation, ours: Outcome, answer: Array) -> Expectation:
    """`theirs` is the interpreter's value under the framework's rounding."""
    about = theirs.about(answer)
    if not (theirs.fits(answer) and ours.expected.fits(answer)):
        return about
    as_foreseen = distance(answer, theirs.value) <= about.slack
    return replace(
        about,
        slack=about.slack + ours.rounding,  # the two may lie on opposite sides of the interpreter's value
        choices=about.choices and [*about.choices, *ours.expected.choices, ours.expected.value],
        departure=np.where(as_foreseen, distance(theirs.value, ours.expected.value), 0),
    )


def expected_outputs(graph: Graph, arrays: Sequence[Array], rival: Rival) -> list[Expectation]:
    known = expectations(graph, arrays, rival, ())
    return [known[output] for output in graph.outputs]


def compared(
    reference: str, graph: Graph, results: Sequence[Array], expected: Sequence[Expectation]
) -> Comparison:
    any_values = any(x.size for x in results)
    outcomes = [
        Outcome(name, x, wanted, wanted.check(x), not x.size and not (0 in output.shape and any_values))
        for name, output, x, wanted in zip(output_names(graph), graph.outputs, results, expected, strict=True)
    ]
    verdicts = {x.verdict for x in outcomes}
    worst = next((x for x in (Verdict.DIFFERS, Verdict.INCONCLUSIVE) if x in verdicts), Verdict.AGREES)
    return Comparison(reference, worst, outcomes)


def _remark(found: divergence.Divergence | None, otherwise: str) -> str:
    if found is None:
        return f"no one node diverges: {otherwise}"
    return f"first to diverge: {found.place}: {found.report}"

"""Comparing a compiled model with the interpreter, and with the framework that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from resample_ir.cli.models import Model
from resample_ir.cli.outputs import output_names
from resample_ir.cli.peers import NO_PEER, Verdict, failure, find_peer
from resample_ir.cli.verifying import divergence
from resample_ir.cli.verifying.expectations import Expectation, expectations
from resample_ir.cli.verifying.slack import EXACT, Rival
from resample_ir.compare import Report, distance
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.threads import default_threads


@dataclass(frozen=True)
class Outcome:
    """Of one output."""

    name: str
    result: Array
    expected: Expectation
    report: Report

    @property
    def rounding(self) -> Array:
        """As much of each error as is allowed."""
        fits = self.expected.fits(self.result)
        return np.minimum(distance(self.result, self.expected.value), self.expected.slack) if fits else EXACT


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
    results = as_tuple(model.compile()(*arrays))
    ours = _compared("interpreter", model, results, _expected(model, arrays, Rival.OURS))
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
    results = [outcome.result for outcome in ours]
    if len(answers) != len(results):
        counts = f"the number of outputs is {len(answers)}, not {len(results)}"
        return Comparison(peer.name, Verdict.DIFFERS, remark=counts)
    rows = zip(_expected(model, arrays, peer.rival), ours, answers, strict=True)
    # The two may lie on opposite sides of the interpreter's value.
    expected = [replace(x, slack=x.slack + our.rounding).about(answer) for x, our, answer in rows]
    comparison = _compared(peer.name, model, results, expected)
    if comparison.verdict is Verdict.AGREES:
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


def _expected(model: Model, arrays: Sequence[Array], rival: Rival) -> list[Expectation]:
    known = expectations(model.graph, arrays, rival, ())
    return [known[output] for output in model.graph.outputs]


def _compared(
    reference: str, model: Model, results: Sequence[Array], expected: Sequence[Expectation]
) -> Comparison:
    rows = zip(output_names(model.graph), results, expected, strict=True)
    outcomes = [Outcome(name, result, wanted, wanted.check(result)) for name, result, wanted in rows]
    return Comparison(
        reference, Verdict.AGREES if all(x.report for x in outcomes) else Verdict.DIFFERS, outcomes
    )


def _remark(found: divergence.Divergence | None, otherwise: str) -> str:
    if found is None:
        return f"no one node diverges: {otherwise}"
    return f"first to diverge: {found.place}: {found.report}"

"""What must hold of every graph. The reference is the interpreter, which runs the graph as it was written."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pytest
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.ir.ops.sample import SampleBins
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare
from tests.support.graphs import ARCHITECTURES, as_tuple
from tests.support.guard_pages import guard_buffers, guarded
from tests.support.random_graphs import RandomGraph

# Of the largest value, or of 1. Each op in a chain may double a value and its error.
CHAIN_TOLERANCES = {DType.F32: 2e-5, DType.F64: 1e-12}
_STEP = 1e-7  # of a finite difference in f64


@dataclass(repr=False)
class Case:
    """A small graph, its calls and their right answers, and how to compile it."""

    graph: rir.Graph
    calls: list
    exact: bool
    arch: str | None
    at_end: bool  # the side on which its memory meets a guard page

    @staticmethod
    def drawn(rng, sizes=None):
        """With `sizes`, the graph is dynamic and has that many calls."""
        exact, arch = rng.random() < 0.5, rng.choice([None, *ARCHITECTURES])
        options = {
            "dynamic": sizes - 1 if sizes else rng.random() < 0.3,
            "wild": rng.random() < 0.2,
            "most_moves": rng.choice([2, 3, 4, 8]),
        }
        drawn, at_end = RandomGraph(rng, exact, most_elements=3000, **options), rng.random() < 0.5
        calls = [[guarded(x, at_end, writeable=False) for x in call] for call in drawn.calls]
        return Case(drawn.graph, calls, exact, arch, at_end)

    def __repr__(self):
        calls = (", ".join(f"{x.shape} with strides {x.strides}" for x in call) for call in self.calls)
        return "\n".join([str(self.graph), f"arch {self.arch}", *(f"called on {call}" for call in calls)])

    @cached_property
    def module(self):
        return rir.compile(self.graph, arch=self.arch)

    @cached_property
    def fused(self):
        """The text of that stage, and what it parses to."""
        printed = self.module.dump("fuse")
        return printed, rir.parse(printed)

    @cached_property
    def references(self):
        return [rir.evaluate(self.graph, *call) for call in self.calls]

    @cached_property
    def backward(self):
        """The case of its gradient, if that has rules and is computed from finite f32 and f64 alone."""
        graph, noise = self.graph, np.random.default_rng(0)
        values = [*graph.inputs, *(x for node in graph.nodes for x in node.results)]
        if (
            not any(x.dtype.is_float for x in graph.inputs)
            or any(x.dtype.computed_as is not x.dtype for x in values)
            or any(isinstance(node.op, SampleBins) for node in graph.nodes)
            or not all(np.isfinite(x).all() for call in self.calls for x in call)
        ):
            return None

        def cotangent(result):
            return guarded(noise.uniform(-1, 1, result.shape).astype(result.dtype), self.at_end)

        pairs = zip(self.calls, self.references, strict=True)
        calls = [[*call, *map(cotangent, as_tuple(results))] for call, results in pairs]
        return replace(self, graph=rir.vjp(graph), calls=calls, exact=False)

    def assert_right(self, run, references=None):
        for call, expected in zip(self.calls, references or self.references, strict=True):
            for result, reference in zip(as_tuple(run(*call)), as_tuple(expected), strict=True):
                report = compare(result, reference, 0 if self.exact else _tolerance(reference))
                assert report, str(report)


def _tolerance(reference):
    if DType.of(reference.dtype) not in CHAIN_TOLERANCES:
        return 0
    largest = np.abs(reference[np.isfinite(reference)]).max(initial=1)
    return CHAIN_TOLERANCES[DType.of(reference.dtype)] * float(largest)


cases = st.randoms(use_true_random=False).map(
    Case.drawn
)  # every choice is Hypothesis's, so a failure shrinks


def text(case):
    """parse(print(g)) = g, before and after fusion: the same ops on the same types, and the same text."""
    parsed, (fused_text, fused) = rir.parse(str(case.graph)), case.fused
    assert parsed == case.graph and str(fused) == fused_text
    for old, new in zip(case.graph.nodes, parsed.nodes, strict=True):
        assert (old.op, [x.type for x in old.results]) == (new.op, [x.type for x in new.results])


def passes(case):
    """The interpreter gives the same for the simplified and fused graph."""
    case.assert_right(lambda *call: rir.evaluate(case.fused[1], *call))


def cpu(case):
    """The fused machine code is right, and stays inside its memory, all of which lies against guard pages."""
    with pytest.MonkeyPatch.context() as patch:
        guard_buffers(patch, case.at_end)
        case.assert_right(case.module)


def history(case):
    """A result has the same bits whichever sizes came before, and with any count of threads."""
    late = rir.compile(case.graph, arch=case.arch, threads=3)
    for call in case.calls:
        late(*call)
    for call in reversed(case.calls):
        fresh = rir.compile(case.graph, arch=case.arch, threads=1)
        for a, b in zip(as_tuple(late(*call)), as_tuple(fresh(*call)), strict=True):
            assert (a.strides, a.tobytes()) == (b.strides, b.tobytes())


def gpu(case):
    """So is the PTX. It runs on whichever driver is installed, such as the stand-in."""
    case.assert_right(rir.compile(case.graph, target="cuda"))


def unfused(case):
    """So is the machine code of each op by itself: a value that is an output is never inlined."""
    computed = (x for node in case.graph.nodes if not isinstance(node.op, Constant) for x in node.results)
    graph = replace(case.graph, outputs=(*case.graph.inputs[:1], *computed))
    case.assert_right(rir.compile(graph, arch=case.arch), [rir.evaluate(graph, *call) for call in case.calls])


def gradient(case):
    """The text, the passes and both targets are right for the backward pass too."""
    for check in (text, passes, cpu, gpu) if case.backward else ():
        check(case.backward)


def derivative(case):
    """In f64, a continuous graph's gradient is what a finite difference along a random direction gives."""
    if case.exact or case.graph.inputs[0].dtype is not DType.F64 or not case.backward:
        return
    noise = np.random.default_rng(1)
    for call, both, gradients in zip(case.calls, case.backward.calls, case.backward.references, strict=True):
        if not any(x.size for x in as_tuple(gradients)):
            continue  # nothing can vary, and a mean of nothing is NaN on both sides
        directions = {n: noise.uniform(-1, 1, x.shape) for n, x in enumerate(call) if x.dtype.kind == "f"}
        before, after = (
            as_tuple(
                rir.evaluate(
                    case.graph,
                    *(x + step * directions[n] if n in directions else x for n, x in enumerate(call)),
                )
            )
            for step in (-_STEP, _STEP)
        )
        slopes = [(b - a) / (2 * _STEP) for a, b in zip(before, after, strict=True)]
        expected = sum(map(np.vdot, slopes, both[len(call) :]))
        found = sum(map(np.vdot, directions.values(), as_tuple(gradients)))
        assert found == pytest.approx(expected, rel=1e-5, abs=1e-5)


PROPERTIES = {
    check.__name__: check for check in (text, passes, cpu, history, gpu, unfused, gradient, derivative)
}

"""What must hold of every graph. The reference is the interpreter, which runs the graph as it was written."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pytest
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.compare import compare
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.types import DType
from tests.compiler.guard_pages import guard_buffers, guarded
from tests.compiler.helpers import ARCHITECTURES, as_tuple
from tests.compiler.random_graphs import RandomGraph

# Of the largest value, or of 1. Each op in a chain may double a value and its error.
CHAIN_TOLERANCES = {DType.F32: 2e-5, DType.F64: 1e-12}


class Case:
    """A small graph, its calls and their right answers, and how to compile it."""

    def __init__(self, rng):
        self.exact, self.arch = rng.random() < 0.5, rng.choice([None, *ARCHITECTURES])
        options = {
            "dynamic": rng.random() < 0.3,
            "wild": rng.random() < 0.2,
            "most_moves": rng.choice([2, 3, 4, 8]),
        }
        drawn = RandomGraph(rng, self.exact, most_elements=3000, **options)
        self.graph, self.at_end = drawn.graph, rng.random() < 0.5
        self.calls = [[guarded(x, self.at_end, writeable=False) for x in call] for call in drawn.calls]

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


cases = st.randoms(use_true_random=False).map(Case)  # every choice is Hypothesis's, so a failure shrinks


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


def gpu(case):
    """So is the PTX. It runs on whichever driver is installed, such as the stand-in."""
    case.assert_right(rir.compile(case.graph, target="cuda"))


def unfused(case):
    """So is the machine code of each op by itself: a value that is an output is never inlined."""
    computed = (x for node in case.graph.nodes if not isinstance(node.op, Constant) for x in node.results)
    graph = replace(case.graph, outputs=(*case.graph.inputs[:1], *computed))
    case.assert_right(rir.compile(graph, arch=case.arch), [rir.evaluate(graph, *call) for call in case.calls])


PROPERTIES = {check.__name__: check for check in (text, passes, cpu, gpu, unfused)}

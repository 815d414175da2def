"""Dropping the requirements that no call can be the first to fail.

require {that = 2 <= h}                require {that = 2 <= h}
require {that = 0 < (h + 1) // 2}  =>
require {that = 0 <= h * w}
"""

from dataclasses import replace
from typing import Any

from resample_ir.ir.attributes import expressions
from resample_ir.ir.cases import cases_of
from resample_ir.ir.expr import Call, is_total
from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.inequalities import Facts
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Require


def without_idle_requirements(graph: Graph) -> Graph:
    """Only earlier ones count as known, so a refusal keeps its message."""
    facts, evaluated = Facts(), set[Call]()
    for node in () if cases_of(graph) else graph.nodes:  # a call works out only one case
        if not isinstance(node.op, Require | Extern):
            for x in expressions(node.op):
                _note_evaluated(x, evaluated)

    def is_needed(node: Node) -> bool:
        if not isinstance(node.op, Require):
            return True
        if _cannot_fail_alone(that := node.op.that, evaluated) and facts.imply(that):
            return False
        facts.add(that)
        _note_evaluated(that, evaluated)
        return True

    return replace(graph, nodes=tuple(filter(is_needed, graph.nodes)))


def _note_evaluated(x: Any, evaluated: set[Call]) -> None:
    """The parts of `x` that may have no value, and that every call works out."""
    if not is_total(x) and x not in evaluated:
        evaluated.add(x)
        for argument in x.arguments[:1] if x.function == "select" else x.arguments:
            _note_evaluated(argument, evaluated)


def _cannot_fail_alone(x: Any, evaluated: set[Call]) -> bool:
    """Whether a call in which `x` has no value, as after dividing by zero, is refused without it."""
    if is_total(x) or x in evaluated:
        return True
    return not x.fails_itself and all(_cannot_fail_alone(argument, evaluated) for argument in x.arguments)

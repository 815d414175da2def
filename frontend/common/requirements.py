"""Dropping the requirements that no call can be the first to fail.

require {that = 2 <= h}                require {that = 2 <= h}
require {that = 0 < (h + 1) // 2}  =>
require {that = 0 <= h * w}
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from resample_ir.ir.attributes import expressions
from resample_ir.ir.cases import cases_of
from resample_ir.ir.expr import DIVISIONS, Call, is_total
from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.inequalities import Facts
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Require


def without_idle_requirements(graph: Graph) -> Graph:
    """Only earlier ones count as known, so a refusal keeps its message."""
    facts, evaluated = Facts(), set[Hashable]()
    for x in _always_evaluated(graph):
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


def _always_evaluated(graph: Graph) -> Sequence[Any]:
    if cases := cases_of(graph):  # a call works out only one case, and the conditions up to it
        return cases.when[:1]
    ops = (node.op for node in graph.nodes if not isinstance(node.op, Require | Extern))
    return [x for op in ops for x in expressions(op)]


def _hazard(x: Call) -> Hashable:
    """Equal for two expressions that fail at the same sizes, though their operands have values."""
    return ("division by", x.arguments[1]) if x.function in DIVISIONS else x


def _note_evaluated(x: Any, evaluated: set[Hashable]) -> None:
    """The parts of `x` that may have no value, and that every call works out."""
    if not is_total(x) and x not in evaluated:
        evaluated.update((x, _hazard(x)))
        for argument in x.arguments[:1] if x.function == "select" else x.arguments:
            _note_evaluated(argument, evaluated)


def _cannot_fail_alone(x: Any, evaluated: set[Hashable]) -> bool:
    """Whether a call in which `x` has no value, as after dividing by zero, is refused without it."""
    if is_total(x) or x in evaluated:
        return True
    is_covered = not x.fails_itself or _hazard(x) in evaluated
    return is_covered and all(_cannot_fail_alone(argument, evaluated) for argument in x.arguments)

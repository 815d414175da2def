"""The interpreter's value of each node, with how far from it a right answer may be."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from resample_ir.api import graphs as api
from resample_ir.ir.attributes import substituted
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Builder, Graph, Node, Op, Value
from resample_ir.ir.interpreter import run_op
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.pointwise import Cast, Less, LessEqual, Pointwise
from resample_ir.ir.ops.reductions import Extremum
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import View
from resample_ir.ir.specialize import bind, shape_elements
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.runtime.arguments import as_tuple
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.compare import Report, compare, distance, flipped_by_chance, tolerance
from resample_ir.tools.models import is_tensor
from resample_ir.tools.verify.slack import (
    EXACT,
    Estimate,
    Rival,
    as_computed_by,
    carried_slack,
    contenders,
    own_slack,
)


@dataclass(frozen=True)
class Expectation(Estimate):
    """Nothing bounds an error through a framework's operator. So what follows one has a `shadow`: its value
    in a second run, in which every result is off by its whole tolerance, up or down at random."""

    shadow: Array | None = None
    strays: int = 0  # how many values a near tie within those operators may move freely
    choices: Sequence[Array] = ()  # after an argmax, the only values that its near ties can give
    void: Array = field(default_factory=lambda: np.zeros((), bool))  # the values that a NaN has decided
    departure: Array = field(default_factory=lambda: EXACT)  # how far a framework is off by its own rules

    def fits(self, result: Array) -> bool:
        return (result.dtype, result.shape) == (self.value.dtype, self.value.shape)

    def about(self, answer: Array) -> "Expectation":
        """As much room, around a framework's value in place of the interpreter's."""
        if not self.fits(answer):
            return Expectation(answer, EXACT)
        return replace(self, value=answer, slack=self.room(answer), shadow=None)

    def room(self, result: Array) -> Array:
        """The slack, but none for a value that no near tie can give."""
        if not self.choices:
            return np.broadcast_to(self.slack, result.shape)
        return np.where(np.any([x == result for x in self.choices], axis=0), self.slack, 0)

    def errors(self, result: Array) -> Array:
        """As much of each as the framework's own rules leave to explain."""
        errors = distance(result, self.value)
        return np.subtract(errors, self.departure, out=np.zeros(errors.shape), where=errors > self.departure)

    def check(self, result: Array) -> Report:
        """The tolerance in the report is that of the element that is most off."""
        exactly = compare(result, self.value)
        if not self.fits(result) or not result.size:
            return exactly
        errors, slack = self.errors(result), self.room(result)
        beyond = errors > slack
        if np.count_nonzero(beyond) <= self.strays:
            worst = np.where(beyond | np.isinf(slack), -1, errors).argmax()
            return Report(exactly.largest_error, float(slack.flat[worst]))
        report = compare(np.where(beyond, result, self.value), self.value, float(slack[beyond].min()))
        return Report(exactly.largest_error, report.tolerance, report.problem)


def expectations(
    graph: Graph, arrays: Sequence[Array], rival: Rival, wanted: Container[Value]
) -> dict[Value, Expectation]:
    """Of at least the `wanted` values."""
    with np.errstate(all="ignore"):
        return _Interpreter(graph, arrays, rival).run(graph, [Expectation(x, EXACT) for x in arrays], wanted)


class _Interpreter:
    def __init__(self, graph: Graph, arrays: Sequence[Array], rival: Rival) -> None:
        self._bindings = dict(bind(graph.inputs, shape_elements(graph), arrays))
        self._rival, self._random = rival, np.random.default_rng(0)
        filters = (
            x for x in graph.walk() if isinstance(x.op, Interpolate) and x.op.filter is not Filter.NEAREST
        )
        # It truncates integers that it has filtered, and rounds them between passes.
        self._rounded_otherwise = {x.origin for x in filters if x.origin and rival is Rival.ONNXRUNTIME}

    def run(
        self, graph: Graph, inputs: Sequence[Expectation], wanted: Container[Value]
    ) -> dict[Value, Expectation]:
        known: dict[Value, Expectation] = dict(zip(graph.inputs, inputs, strict=True))
        uses = graph.use_counts()
        for node in graph.nodes:
            with located(node.place):
                results = self._results(node, [known[operand] for operand in node.operands])
            known.update(zip(node.results, results, strict=True))
            for operand in node.operands:
                uses[operand] -= 1
                if not uses[operand] and operand not in wanted:
                    del known[operand]
        return known

    def _results(self, node: Node, operands: Sequence[Expectation]) -> Sequence[Expectation]:
        if isinstance(node.op, Kernel):
            known = self.run(node.op.body, operands, ())
            return [known[output] for output in node.op.body.outputs]
        op = node.op if isinstance(node.op, Param) else substituted(node.op, self._bindings)
        op, values = as_computed_by(self._rival, op), [x.value for x in operands]
        results, found = _evaluated(op, values, node.operands), []
        shadows = self._shadows(op, operands, results, node.operands)
        for declared, result, shadow in zip(node.results, results, shadows, strict=True):
            if not is_tensor(result):  # such as a sequence, which only another extern reads
                found.append(Expectation(result, EXACT, shadow=shadow))
                continue
            for dim, length in zip(declared.shape, result.shape, strict=False):
                if isinstance(dim, Symbol):  # an extern's result may have a length that depends on the data
                    self._bindings.setdefault(dim, length)
            own = own_slack(op, values, result, self._rival)
            if isinstance(op, Extern):
                slack = own + _drift(values, result, shadow)
            else:
                slack = own + carried_slack(op, operands, result)
            if isinstance(op, Cast) and op.to.numpy.kind in "iu" and node.origin in self._rounded_otherwise:
                own = np.asarray(tolerance(DType.U8, result, other_coordinates=result.shape), np.float64)
                slack = np.maximum(slack, own) if own.any() else slack
            slack = np.where(np.isnan(slack), np.inf, slack)
            choices = _choices(op, operands, result) if slack.any() else ()
            expected = Expectation(result, slack, choices=choices, void=_void(op, operands))
            if shadow is not None:
                strays = int(np.count_nonzero(distance(shadow, result) > slack)) + flipped_by_chance(result)
                expected = replace(expected, shadow=self._shaken(shadow, own), strays=strays)
            found.append(expected)
        return found

    def _shadows(
        self, op: Op, operands: Sequence[Expectation], results: Sequence[Array], declared: Sequence[Value]
    ) -> Sequence[Array | None]:
        if not isinstance(op, Extern) and all(x.shadow is None for x in operands):
            return [None] * len(results)
        shaken = [self._shaken(x.value, x.slack) if x.shadow is None else x.shadow for x in operands]
        try:
            shadows = _evaluated(op, shaken, declared)
        except ResampleError:  # the noise has put an index out of range, so it starts afresh from here
            return results
        pairs = zip(shadows, results, strict=True)
        return [result if is_tensor(x) and x.shape != result.shape else x for x, result in pairs]

    def _shaken(self, value: Array, slack: Array) -> Array:
        if not is_tensor(value):
            return value
        signs = self._random.integers(0, 2, value.shape, np.int8) * 2 - 1 if slack.any() else 0
        return Estimate(value, np.where(np.isinf(slack), 0, slack)).moved(signs)


def _drift(operands: Sequence[Array], result: Array, shadow: Array | None) -> float:
    """The shadow's largest error, except in a decision on floats, where that would let anything pass."""
    assert shadow is not None
    if not DType.of(result.dtype).is_float and any(
        DType.of(x.dtype).is_float for x in filter(is_tensor, operands)
    ):
        return 0
    errors = distance(shadow, result)
    return float(errors.max(initial=0, where=np.isfinite(errors)))


def _choices(op: Op, operands: Sequence[Expectation], result: Array) -> Sequence[Array]:
    match op:
        case Extremum(position=True):
            return contenders(op, operands[0], result)
        case View() | Cast():
            return [run_op(op, [choice])[0] for choice in operands[0].choices]
    return ()


def _void(op: Op, operands: Sequence[Expectation]) -> Array:
    """An argmax, a cast or a comparison makes an ordinary value of a NaN."""
    voids = [x.void for x in operands]
    match op:
        case Extremum(position=True):
            return np.asarray((voids[0] | np.isnan(operands[0].value)).any(op.axis, keepdims=True))
        case View() if voids[0].any():
            return run_op(op, [np.broadcast_to(voids[0], operands[0].value.shape)])[0]
        case Cast():
            voids.append(~np.isfinite(operands[0].value))
        case Less() | LessEqual():
            voids += [np.isnan(x.value) for x in operands]
    return np.asarray(reduce(np.logical_or, voids) if isinstance(op, Pointwise) else False)


def _evaluated(op: Op, operands: Sequence[Array], declared: Sequence[Value]) -> Sequence[Array]:
    if not isinstance(op, Extern):
        return [np.asarray(result) for result in run_op(op, operands)]
    builder = Builder()
    pairs = zip(operands, declared, strict=True)
    types = (value.type if value.is_opaque else TensorType(DType.of(x.dtype), x.shape) for x, value in pairs)
    inputs = (builder.input(f"x{n}", type) for n, type in enumerate(types))
    results = builder.add_node(op, *inputs).results
    return as_tuple(api.evaluate(builder.finish(op.operator, results), *operands))

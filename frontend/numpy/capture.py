"""One trace of a function: a run for each way through its branches, joined into one graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from resample_ir.frontend.common.pruning import without_dead_nodes
from resample_ir.frontend.common.requirements import without_idle_requirements
from resample_ir.frontend.numpy.forms import NestedForm, fixed_values
from resample_ir.frontend.numpy.interface import Inputs, result_form
from resample_ir.frontend.numpy.runs import Runner
from resample_ir.frontend.numpy.tracer import Decision, NeedsValues, Pin, Tracer
from resample_ir.frontend.tracing.branches import Case, branched, one_graph, requiring
from resample_ir.frontend.tracing.guard import compiled
from resample_ir.frontend.tracing.holders import Tally
from resample_ir.ir.expr import Expr, negation
from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

MOST_RUNS = 32  # for one trace. A call that takes a further way gets a trace of its own
_MOST_ROUNDS = 8  # of one line's branches, whose conditions grow with each
_RUNS_TO_EXPOSE_CHANCE = 32
_SOURCES_OF_CHANCE = frozenset({"random", "default_rng", "RandomState", "urandom", "secrets", "uuid4"})
_CLOCKS = frozenset({"time", "time_ns", "monotonic", "perf_counter", "now", "today", "next"})


class Trace(NamedTuple):
    graph: Graph
    results: Any  # their form
    fits: Callable[[Sequence[Array]], bool]  # whether all that it assumes holds for a call's arrays
    threads: int | None


class NotTraced(Exception):  # noqa: N818 (the error is its cause)
    """The run for the example has raised. A real call may raise too, and if not, this says where."""


class _Run(NamedTuple):
    decisions: Sequence[Decision]
    graph: Graph | None
    results: Any = None
    failure: str = ""


def capture(function: Callable[..., Any], form: NestedForm, arrays: Sequence[Array]) -> Trace:
    return _Capture(function, form, arrays).trace()


class _Capture:
    def __init__(self, function: Callable[..., Any], form: NestedForm, arrays: Sequence[Array]) -> None:
        self._name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self._inputs = Inputs(function, form, arrays)
        self._new_runner = partial(Runner, function, list(fixed_values(form)))
        self._pinned: set[Expr] = set()
        self._threads: list[int] = []

    def trace(self) -> Trace:
        cases = self._explored()
        self._refuse_changing_results()
        if self._runner.has_written:
            # Its side effects are now those of one call. What it has set up once is state like any other.
            self._kept_run()
            cases = self._explored()
        state = self._runner.reach.conditions(self._runner.written)
        fits = compiled([*self._inputs.conditions(self._pinned), *state])
        return Trace(one_graph(cases), self._first.results, fits, min(self._threads, default=None))

    def _explored(self) -> list[Case]:
        self._runner = self._new_runner()
        while True:
            try:
                self._runs, self._first = 1, self._undone_run(())
                return cast(list[Case], self._cases(self._first, 0))
            except Pin as pin:
                self._pinned.update(pin.pinned)

    def _cases(self, run: _Run, depth: int) -> list[Case] | str:
        """For all ways that share the run's first `depth` decisions. A string says why there are none."""
        cases = [Case(True, run.graph)] if run.graph else run.failure
        for number in reversed(range(depth, len(run.decisions))):
            condition, outcome, place = run.decisions[number]
            other: list[Case] | str = f"the function has over {MOST_RUNS} ways through its branches"
            if sum(x.place == place for x in run.decisions[:number]) >= _MOST_ROUNDS:
                other = f"its loop goes round over {_MOST_ROUNDS} times"
            elif self._runs < MOST_RUNS:
                self._runs += 1
                forced = [*(x.outcome for x in run.decisions[:number]), not outcome]
                other = self._cases(self._undone_run(forced), number + 1)
            if_true, if_false = (cases, other) if outcome else (other, cases)
            if isinstance(if_true, str) and isinstance(if_false, str):
                continue
            if isinstance(if_false, str):
                cases = requiring(condition, _refusal(place, if_false), if_true)  # type: ignore[arg-type]
            elif isinstance(if_true, str):
                cases = requiring(negation(condition), _refusal(place, if_true), if_false)
            else:
                cases = branched(condition, if_true, if_false)
        return cases

    def _undone_run(self, forced: Sequence[bool]) -> _Run:
        try:
            return self._run(forced)
        finally:
            self._runner.undo()

    def _run(self, forced: Sequence[bool]) -> _Run:
        """Only the example's own way raises."""
        runner, outputs = self._runner, list[Value]()
        tracer = Tracer(self._inputs.example, self._pinned, forced, runner.is_users, runner.needs_real_bools)
        positional, named = self._inputs.traced(tracer, self._pinned)
        runner.failed_at = ""
        try:
            try:
                returned = runner.run(tracer, positional, named)
            finally:
                if runner.needs_real_bools and not tracer.has_real_bools:
                    raise Pin(())
            results = result_form(tracer, returned, outputs)
        except Exception as error:
            if isinstance(error, NeedsValues) and self._runner.find_more_tables():
                self._runner.undo()
                return self._run(forced)
            cause = str(error) if isinstance(error, ResampleError) else _foreign(error)
            failure = f"{self._runner.failed_at}: {cause}" if self._runner.failed_at else cause
            if not forced:
                raise NotTraced(failure) from error
            return _Run(tracer.decisions, None, failure=f"{type(error).__name__}: {error}".partition("\n")[0])
        if not outputs:
            raise ResampleError("it returns no array and no number")
        if forced and results != self._first.results:
            return _Run(tracer.decisions, None, failure="its results are of other types or ranks")
        self._threads += tracer.threads
        graph = without_dead_nodes(tracer.emit.finish(self._name, outputs))
        return _Run(tracer.decisions, without_idle_requirements(graph), results)

    def _refuse_changing_results(self) -> None:
        runner, reach = self._runner, self._runner.reach
        may_draw = reach.ran_random or not _SOURCES_OF_CHANCE.isdisjoint(reach.names)
        if not (may_draw or runner.has_written or not _CLOCKS.isdisjoint(reach.names)):
            return
        counters = [x for x in runner.written if type(x.before) in (int, float)]
        try:
            runs = [self._kept_run() for _ in range(_RUNS_TO_EXPOSE_CHANCE if may_draw else 2)]
            for slot in counters:  # one may bear only on a much later call
                slot.holder.put(slot.key, Tally())
            is_steady = all(x.graph == self._first.graph for x in (*runs, self._kept_run()))
        except NotTraced:
            is_steady = False
        finally:
            runner.undo()
        if not is_steady:
            places = ", ".join(sorted(x.path for x in runner.written)[:3])
            cause = f"keeps state in {places}" if places else "depends on chance or time"
            raise ResampleError(
                f"one call differs from the next, so it {cause}; pass what changes as an argument"
            )

    def _kept_run(self) -> _Run:
        run = self._run(())
        self._runner.drop_stand_ins()
        return run


def _foreign(error: Exception) -> str:
    cause = f"{type(error).__name__}: {error}"
    return f"this line cannot take a traced value, as no other library's function can: {cause}"


def _refusal(place: str, cause: str) -> str:
    return f"the other side of the branch at {place} was not traced: {cause}"

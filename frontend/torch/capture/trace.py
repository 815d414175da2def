"""One trace of a live model: rehearsed, exported, imported, and checked against the rehearsal."""

import contextlib
from collections import deque
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from resample_ir.frontend.torch.capture import guard
from resample_ir.frontend.torch.capture.accesses import Accesses
from resample_ir.frontend.torch.capture.caches import Caches
from resample_ir.frontend.torch.capture.example import Example, plain, subclass_of, varied
from resample_ir.frontend.torch.capture.export import Caller, Exported, export_function, logs_silenced
from resample_ir.frontend.torch.capture.generators import torch_draws_undone
from resample_ir.frontend.torch.capture.inputs import Senses
from resample_ir.frontend.torch.capture.live import describe
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.reach import ModelReach
from resample_ir.frontend.torch.capture.rehearsal import EagerError, Rehearsal
from resample_ir.frontend.torch.capture.results import difference, flattened
from resample_ir.frontend.torch.capture.symbolic import (
    NarrowedByBranch,
    export_interface,
    export_symbolically,
)
from resample_ir.frontend.torch.capture.tensors import Tensors
from resample_ir.frontend.torch.capture.tiny import Lengths, Probing, dynamic_but_for, lengths_in
from resample_ir.frontend.torch.capture.ways import Way, Ways, on_inputs_of
from resample_ir.frontend.torch.program import import_program
from resample_ir.frontend.tracing.guard import Condition
from resample_ir.frontend.tracing.holders import ABSENT, Slot
from resample_ir.frontend.tracing.memos import Memos
from resample_ir.ir import interpreter
from resample_ir.ir.attributes import substituted
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import Extern, has_externs
from resample_ir.ir.specialize import bind, specialize
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import to_numpy

_HOOKED_LAYER = "the model has a backward hook, which tracing cannot follow"
_TRACED_WITHOUT_GRAD = "the model asks about autograd, and was traced without it; import it with grad enabled"


@dataclass(frozen=True)
class Captured:
    graph: Graph
    conditions: tuple[Condition, ...]  # on the model and on PyTorch's modes
    senses: Senses
    result_classes: tuple[type | None, ...]
    folded: frozenset[str]  # the paths of the tensors that are constants
    reach: ModelReach


def capture(
    function: Callable[..., Any], example: Example, dynamic_shapes: Any, changing: Container[str]
) -> Captured:
    """Of the model as it stands, in the current modes."""
    modes = Modes.current()
    with modes.set_aside():
        return _Capture(function, modes, changing).captured(example, dynamic_shapes)


class _Capture:
    def __init__(self, function: Callable[..., Any], modes: Modes, changing: Container[str]) -> None:
        self._function, self._modes, self._changing = function, modes, changing
        self._rehearsal = Rehearsal(function, modes)
        self._depends_on_layout = False

    def captured(self, example: Example, dynamic_shapes: Any) -> Captured:
        rehearsal = self._rehearsal
        try:
            example, expected = _rehearsed(rehearsal, example)
        except EagerError as failure:  # export or a converter may be able to name the cause better
            graph = import_program(describe(self._exported(example, dynamic_shapes)))
            raise _explained(failure, graph, example, rehearsal.accesses.last_operator) from failure.__cause__
        graph = self._graph(example, dynamic_shapes, expected)
        tensors = Tensors(self._function, rehearsal, self._changing)
        conditions = [*guard.on_modes(self._modes, rehearsal.asks_about_grad), *tensors.conditions()]
        if caches := {x for x in rehearsal.written - rehearsal.scratch if _can_be_emptied(x)}:
            subject = ", ".join(sorted(slot.path for slot in caches)[:3])
            conditions.append(Condition(subject, "{0}()", (Caches(self._function, example, caches),)))
        senses = Senses(rehearsal.asks_about_grad, self._depends_on_layout)
        return Captured(
            graph, tuple(conditions), senses, _result_classes(expected), tensors.folded, rehearsal.reach
        )

    def _graph(self, example: Example, dynamic_shapes: Any, expected: list[Any]) -> Graph:
        """A network is traced only on the example's way, since a graph with cases cannot hold externs."""
        first = None
        with contextlib.suppress(NarrowedByBranch):
            exported = self._exported(example, dynamic_shapes)
            first = self._way(exported, example, expected)
            if not exported.decisions.made or exported.has_plain_numbers or has_externs(first.graph):
                return first.probed(first.graph, lambda probe: probe)
        interface = import_program(describe(export_interface(self._function, example, dynamic_shapes)))

        def rebased(way: Way) -> Way:
            return way._replace(graph=on_inputs_of(interface, way.graph))

        def way_on(other: Example, results: list[Any]) -> Way:
            return self._way(self._exported(other, dynamic_but_for((), interface, other)), other, results)

        def way_at(lengths: Lengths) -> Way:
            other = example.resized([substituted(x.type, lengths).sizes for x in interface.inputs])
            try:
                return rebased(way_on(other, self._rehearsal.steady_results(other)))
            except EagerError as error:
                raise EagerError(str(error).replace("on the example", f"at {other.shapes}")) from None

        first = rebased(first or way_on(example, expected))
        if has_externs(first.graph):
            graph = first.probed(first.graph, lambda probe: probe)
            return replace(graph, nodes=(*(x for x in interface.nodes if not x.results), *graph.nodes))
        with logs_silenced():  # a library may warn of sizes that the user has never passed
            return Ways(interface, lengths_in(interface, example), first, way_at).graph()

    def _way(self, exported: Exported, example: Example, expected: list[Any]) -> Way:
        graph, program, rehearsal = import_program(describe(exported)), exported.program, self._rehearsal

        def differs_on(probe: Example) -> bool:
            try:
                return bool(_departure(program, probe, rehearsal.results(probe), rehearsal))
            except EagerError:
                return False

        def same_branch_on(probe: Example, shapes: Any) -> Graph | None:
            other = self._exported(probe, shapes)
            with contextlib.suppress(EagerError):
                # Two programs draw alike, and weights that are still all zero must not hide a branch.
                ours, theirs = (_results(x, probe, telling=True) for x in (program, other.program))
                if not difference(ours, theirs):
                    return import_program(describe(other))
            return None

        if problem := _departure(program, example, expected, rehearsal):
            raise ResampleError(
                f"the trace differs from the model on the example ({problem}), so the model can tell that "
                "it is being traced, or keeps state where a trace cannot follow"
            )
        self._depends_on_layout |= exported.depends_on_layout
        tested = _axes_with(exported.decisions.tested_for_one, program)
        return Way(graph, Probing(example, differs_on, same_branch_on, tested).refusing_lost_branches)

    def _exported(self, example: Example, dynamic_shapes: Any) -> Exported:
        rehearsal = self._rehearsal
        live, heeds_grad = Tensors(self._function, rehearsal, self._changing).live, rehearsal.asks_about_grad
        # Otherwise autograd is on, whatever the caller's mode, so that the model's own `no_grad` blocks show.
        modes = self._modes if heeds_grad else self._modes._replace(grad=True, inference=False)

        def export(arguments: Any, caller: Caller) -> Exported:
            with rehearsal.undone(), Memos(rehearsal.reach.memoized):
                return export_function(self._function, arguments, dynamic_shapes, modes, live, caller)

        modules = rehearsal.reach.modules_run if dynamic_shapes or rehearsal.accesses.reads_numbers else set()
        exported = export_symbolically(export, example, heeds_grad, modules)
        if any(map(_has_backward_hooks, rehearsal.reach.layers_run)):
            return replace(exported, gradient_refusal=_HOOKED_LAYER)
        return exported if modes.grad else replace(exported, gradient_refusal=_TRACED_WITHOUT_GRAD)


def _can_be_emptied(slot: Slot) -> bool:
    """An item that the model adds to a list or a set is no setting."""
    return slot.before is not ABSENT or not isinstance(slot.holder.container, list | deque | set)


def _result_classes(results: list[Any]) -> tuple[type | None, ...]:
    """The attributes of a subclass would be those of the example, so only one without any is kept."""
    return tuple(subclass_of(x) if subclass_of(x) and not vars(x) else None for x in results)


def _rehearsed(rehearsal: Rehearsal, example: Example) -> tuple[Example, list[Any]]:
    telling = example.telling()
    if any(a is not b for a, b in zip(telling.tensors, example.tensors, strict=True)):
        with contextlib.suppress(EagerError):
            return telling, rehearsal.steady_results(telling)
    return example, rehearsal.steady_results(example)


def _axes_with(symbols: set[Any], program: ExportedProgram) -> set[tuple[int, int]]:
    """Each as the number of an input and of its axis."""
    names = program.graph_signature.user_inputs
    values = (x.meta.get("val") for x in program.graph.find_nodes(op="placeholder") if x.name in names)
    return {
        (number, axis)
        for number, tensor in enumerate(x for x in values if isinstance(x, torch.Tensor))
        for axis, length in enumerate(tensor.shape)
        if isinstance(length, torch.SymInt) and length.node.expr in symbols
    }


def _has_backward_hooks(layer: Any) -> bool:
    return any((*layer._get_backward_hooks(), layer._get_backward_pre_hooks()))


def _departure(program: ExportedProgram, example: Example, expected: list[Any], rehearsal: Rehearsal) -> str:
    """How the program, as PyTorch runs it, differs from the model. Empty if it does not."""
    try:
        return difference(_results(program, example), expected, in_values=not rehearsal.accesses.is_random)
    except EagerError as error:
        return str(error)


def _results(program: ExportedProgram, example: Example, telling: bool = False) -> list[Any]:
    stored, given = {**program.state_dict, **program.constants}, iter(example.mapped(plain).leaves)
    stored |= {key: varied(x) for key, x in program.state_dict.items() if telling}
    specs = program.graph_signature.input_specs
    operands = [next(given) if x.kind is InputKind.USER_INPUT else stored[str(x.target)] for x in specs]
    try:
        with torch.no_grad(), torch_draws_undone(example.tensors), Accesses():
            return flattened(torch.fx.Interpreter(program.graph_module).run(*operands))
    except Exception as error:
        raise EagerError(
            f"it fails with {type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
        ) from error


def _explained(failure: EagerError, graph: Graph, example: Example, operator: str) -> EagerError:
    """With the node at which the model stopped, if a converter or the interpreter objects to it too."""
    externs = ((node, node.op) for node in graph.nodes if isinstance(node.op, Extern))
    # Eager may have stopped in a kernel with a longer name, as max_pool2d does in max_pool2d_with_indices.
    stopped = ((node, op) for node, op in externs if operator.startswith(op.operator.split(".")[-2]))
    causes = [f"{node.place}: {op.cause}" for node, op in stopped if op.cause]
    if not has_externs(graph):
        try:
            arrays = [to_numpy(plain(x)) for x in example.tensors]
            interpreter.run(specialize(graph, bind(graph.inputs, (), arrays)), arrays)
        except ResampleError as error:
            causes.append(str(error))
    return EagerError("\n".join([str(failure), *causes[:1]]))

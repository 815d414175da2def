"""`torch.compile(model, backend="resample_ir")`. An entry point registers it."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Interpreter, Node
from torch.fx.traceback import preserve_node_meta

from resample_ir.api import graphs as api
from resample_ir.frontend.common.payoff import is_resampling
from resample_ir.frontend.torch.capture.dynamo_graphs import Aliases, may_resample, refuse_lasting_effects
from resample_ir.frontend.torch.capture.example import copied, subclass_of
from resample_ir.frontend.torch.capture.export import export_function
from resample_ir.frontend.torch.capture.live import describe
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.description import Program, Role
from resample_ir.frontend.torch.program import import_program
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Detach
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.module import Module
from resample_ir.runtime.tracers import operator  # noqa: F401  # a saved trace may name it
from resample_ir.support.errors import ResampleError

_MOST_IMPORTS = 32  # of one graph. PyTorch runs the calls that none of them serves
_ANY_LENGTH = None  # stands for a whole number that is passed as the length of an empty tensor


def backend(
    traced: GraphModule,
    examples: Sequence[Any],
    options: dict[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """`options` are the `arch`, `threads` and `strict` of `compile`."""
    if mode not in (None, "default"):
        raise ResampleError(f'the resample_ir backend has no mode "{mode}"; give options')
    if unknown := set(options or ()) - {"arch", "threads", "strict"}:
        raise ResampleError(f"there is no option {', '.join(sorted(unknown))}; use arch, threads or strict")
    options = options or {}
    # A detector falls into dozens of graphs, most of which are not worth even the time to import them.
    return _Frame(traced, options) if options.get("strict") or may_resample(traced.graph) else traced.forward


class _Import(NamedTuple):
    module: Module | None  # None if PyTorch runs the graph, as it does one in which no resampling pays
    written: Sequence[int] = ()  # the tensors that the graph changes, as a batch norm does in training
    aliases: Aliases | None = None


class _Frame:
    """One of Dynamo's graphs. It is imported when first called, since export cannot run inside Dynamo."""

    def __init__(self, traced: GraphModule, options: dict[str, Any]) -> None:
        self._traced, self._options = traced, options
        placeholders = traced.graph.find_nodes(op="placeholder")
        examples = [node.meta.get("example_value") for node in placeholders]
        # Dynamo passes a float that may change as a tensor, which the graph unwraps.
        self._tensors = [
            number
            for number, (node, example) in enumerate(zip(placeholders, examples, strict=True))
            if isinstance(example, torch.Tensor) and not (node.users and all(map(_unwraps, node.users)))
        ]
        shapes = [() if (x := examples[number]).is_nested else x.shape for number in self._tensors]
        self._dynamic = [
            {axis: torch.export.Dim.AUTO for axis, n in enumerate(shape) if not isinstance(n, int)}
            for shape in shapes
        ]
        axes = {str(n): (k, axis) for k, shape in enumerate(shapes) for axis, n in enumerate(shape)}
        self._lengths = {
            number: axes[str(example)]
            for number, example in enumerate(examples)
            if isinstance(example, torch.SymInt) and str(example) in axes
        }
        self._numbers = [n for n in range(len(examples)) if n not in self._tensors and n not in self._lengths]
        self._imports: dict[tuple[Any, ...], list[_Import]] = {}  # by the numbers among the arguments

    def __call__(self, *arguments: Any) -> Any:
        tensors = [arguments[number] for number in self._tensors]
        numbers = tuple(x.item() if isinstance(x := arguments[n], torch.Tensor) else x for n in self._numbers)
        if not all(isinstance(number, int | float) for number in numbers):
            self._give_up(ResampleError("it takes an argument that is neither a tensor nor a number"))
            return self._traced(*arguments)
        # Export takes a length to be at least 2.
        key = tuple(_ANY_LENGTH if type(x) is int and x > 1 else x for x in numbers)
        carriers = (int(n) for n, kept in zip(numbers, key, strict=True) if kept is _ANY_LENGTH)
        tensors += [torch.empty((0, n), dtype=torch.bool) for n in carriers]
        for known in self._imports.get(key, ()):
            try:
                return self._run(known, arguments, tensors)
            except ResampleError:  # export may have fixed a size that Dynamo left open
                continue
        if sum(map(len, self._imports.values())) >= _MOST_IMPORTS and not self._options.get("strict"):
            return self._traced(*arguments)
        new = self._import(tensors, dict(zip(self._numbers, key, strict=True)))
        try:
            results = self._run(new, arguments, tensors)
        except ResampleError as error:  # it is these values or this memory, so PyTorch may not object
            self._give_up(error)
            return self._traced(*arguments)
        self._imports[key] = [new, *self._imports.get(key, [])[: _MOST_IMPORTS - 1]]
        return results

    def _run(self, imported: _Import, arguments: Sequence[Any], tensors: list[Any]) -> Any:
        module, written, aliases = imported
        if module is None or aliases is None:
            return self._traced(*arguments)
        if written and _shares_memory(tensors, written):
            self._give_up(ResampleError("it writes to an input that shares memory with another"))
            return self._traced(*arguments)
        # Copies, since autograd may keep what it is given.
        results = as_tuple(module(*(x.clone() if k in written else x for k, x in enumerate(tensors))))
        for k, result in zip(written, results, strict=False):
            tensors[k].copy_(result)
        return aliases.outputs(arguments, results[len(written) :])

    def _give_up(self, cause: ResampleError) -> None:
        if self._options.get("strict"):
            raise cause
        warnings.warn(f"PyTorch runs this graph, since it cannot be compiled here: {cause}", stacklevel=2)

    def _import(self, tensors: list[Any], numbers: dict[int, Any]) -> _Import:
        training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        try:
            for kind in filter(None, map(subclass_of, tensors)):
                raise ResampleError(f"it takes a {kind.__name__}, and a kernel gives only plain tensors")
            refuse_lasting_effects(self._traced.graph)
            aliases = Aliases(self._traced)
            graph, written = self._graph(aliases.producing, tensors, numbers)
            for op in (node.op for node in graph.nodes):
                if training and isinstance(op, Detach) and op.refusal:
                    raise ResampleError(op.refusal)
            resamples = any(is_resampling(x.op) or isinstance(x.op, Scatter) for x in graph.nodes)
            if not (resamples or self._options.get("strict")):
                return _Import(None)
            target = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
            return _Import(api.compile(graph, target, **self._options), written, aliases)
        except ResampleError as error:
            self._give_up(error)
        except (RuntimeError, TypeError) as error:  # Dynamo's graphs may hold anything, such as a `vmap`
            self._give_up(ResampleError(f"it cannot be read: {error}"))
        return _Import(None)

    def _graph(
        self, traced: torch.fx.Graph, tensors: list[Any], numbers: dict[int, Any]
    ) -> tuple[Graph, Sequence[int]]:
        """Its first outputs are the new values of the tensors that it writes to, which are numbered too."""
        graph = copy.deepcopy(traced)
        placeholders = graph.find_nodes(op="placeholder")
        for number in numbers:
            for user in list(filter(_unwraps, placeholders[number].users)):
                user.replace_all_uses_with(placeholders[number])
                graph.erase_node(user)
        interpreter, written = Interpreter(GraphModule(self._traced, graph)), list[int]()
        interpreter.extra_traceback = False

        def frame(inputs: list[Any]) -> Any:
            inputs = [x.clone() if k in written else x for k, x in enumerate(inputs)]
            carriers = iter(inputs[len(self._tensors) :])
            given = dict(zip(self._tensors, inputs, strict=False))
            given |= {k: next(carriers).shape[1] if x is _ANY_LENGTH else x for k, x in numbers.items()}
            given |= {number: inputs[k].shape[axis] for number, (k, axis) in self._lengths.items()}
            with preserve_node_meta():  # so that the new nodes have the lines that Dynamo has noted
                results = interpreter.run(*(given[number] for number in range(len(placeholders))))
            return *(inputs[k] for k in written), *results

        def exported() -> Program:
            # Copies, so that the graph does not depend on which of them share memory in this call.
            arguments = ([copied(x.detach()) for x in tensors],)
            dynamic = self._dynamic + [{1: torch.export.Dim.AUTO}] * (len(tensors) - len(self._tensors))
            return describe(export_function(frame, (arguments, {}), (dynamic,), modes))

        modes = Modes.current()._replace(grad=True, inference=False)
        with modes.set_aside():
            program = exported()
            if program.written:
                inputs = [source for source in program.sources if source.role is Role.INPUT]
                if not all(source in inputs for source in program.written):
                    raise ResampleError("it writes to a tensor that is not among its inputs")
                written += map(inputs.index, program.written)
                program = exported()
        return import_program(program), written


def _unwraps(node: Node) -> bool:
    return node.op == "call_method" and node.target == "item"


def _shares_memory(tensors: Sequence[Any], written: Sequence[int]) -> bool:
    """Dynamo does not guard against it. Two storages may lie over one NumPy array, so it goes by address."""
    storages = [x.untyped_storage() for x in tensors]
    spans = [(x.data_ptr(), x.data_ptr() + x.nbytes()) for x in storages]
    return any(
        other != k and start < spans[k][1] and spans[k][0] < stop
        for k in written
        for other, (start, stop) in enumerate(spans)
    )

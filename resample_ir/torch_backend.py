"""`torch.compile(model, backend="resample_ir")`. An entry point registers it."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule, Node

from resample_ir import api
from resample_ir.frontend.regions import is_resampling
from resample_ir.frontend.torch.description import Role
from resample_ir.frontend.torch.export import export_model
from resample_ir.frontend.torch.live import describe
from resample_ir.frontend.torch.program import import_program
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.views import Detach
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.module import Module
from resample_ir.runtime.recent import Recent

_MOST_IMPORTS = 32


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
    return _Frame(traced, options or {})


class _Import(NamedTuple):
    module: Module | None  # None if PyTorch runs the graph, as it does one in which nothing resamples
    written: Sequence[int] = ()  # the tensors that the graph changes, as a batch norm does in training


class _Frame:
    """One of Dynamo's graphs. It is imported when first called, since export cannot run inside Dynamo."""

    def __init__(self, traced: GraphModule, options: dict[str, Any]) -> None:
        self._traced, self._options = traced, options
        placeholders = traced.graph.find_nodes(op="placeholder")
        examples = [node.meta["example_value"] for node in placeholders]
        # Dynamo passes a float that may change as a tensor, which the graph unwraps.
        self._tensors = [
            number
            for number, (node, example) in enumerate(zip(placeholders, examples, strict=True))
            if isinstance(example, torch.Tensor) and not (node.users and all(map(_unwraps, node.users)))
        ]
        self._dynamic = [
            {
                axis: torch.export.Dim.AUTO
                for axis, n in enumerate(examples[number].shape)
                if not isinstance(n, int)
            }
            for number in self._tensors
        ]
        axes = {
            str(n): (k, axis) for k, i in enumerate(self._tensors) for axis, n in enumerate(examples[i].shape)
        }
        self._lengths = {
            number: axes[str(example)]
            for number, example in enumerate(examples)
            if isinstance(example, torch.SymInt) and str(example) in axes
        }
        self._numbers = [n for n in range(len(examples)) if n not in self._tensors and n not in self._lengths]
        outputs: Any = traced.graph.output_node().args[0]
        self._returns = [x.meta["example_value"] if isinstance(x, Node) else x for x in outputs]
        self._imports: Recent[list[_Import]] = Recent(_MOST_IMPORTS)  # by the numbers among the arguments

    def __call__(self, *arguments: Any) -> Any:
        tensors = [arguments[number] for number in self._tensors]
        numbers = tuple(x.item() if isinstance(x := arguments[n], torch.Tensor) else x for n in self._numbers)
        imports = self._imports.get(numbers) or self._imports.add(numbers, [])
        for known in imports:
            try:
                return self._run(known, arguments, tensors)
            except ResampleError:  # export may have fixed a size that Dynamo left open
                continue
        new = self._import(tensors, dict(zip(self._numbers, numbers, strict=True)))
        results = self._run(new, arguments, tensors)
        imports[:] = [new, *imports[: _MOST_IMPORTS - 1]]
        return results

    def _run(self, imported: _Import, arguments: Sequence[Any], tensors: list[Any]) -> Any:
        module, written = imported.module, imported.written
        if module is None:
            return self._traced(*arguments)
        # Copies, since autograd may keep what it is given.
        results = module(*(x.clone() if k in written else x for k, x in enumerate(tensors)))
        remaining = iter(as_tuple(results))
        for k in written:
            tensors[k].copy_(next(remaining))
        return tuple(
            None if x is None else next(remaining) if isinstance(x, torch.Tensor) else next(remaining).item()
            for x in self._returns
        )

    def _import(self, tensors: list[Any], numbers: dict[int, Any]) -> _Import:
        training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
        try:
            graph, written = self._graph(tensors, numbers)
            for op in (node.op for node in graph.nodes):
                if training and isinstance(op, Detach) and op.refusal:
                    raise ResampleError(op.refusal)
            resamples = any(is_resampling(x.op) or isinstance(x.op, Scatter) for x in graph.nodes)
            if not (resamples or self._options.get("strict")):
                return _Import(None)
            target = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
            return _Import(api.compile(graph, target, **self._options), written)
        except ResampleError as error:
            if not training or self._options.get("strict"):
                raise
            warnings.warn(f"PyTorch runs this graph, since it cannot be trained here: {error}", stacklevel=3)
            return _Import(None)

    def _graph(self, tensors: list[Any], numbers: dict[int, Any]) -> tuple[Graph, Sequence[int]]:
        """Its first outputs are the new values of the tensors that it writes to, which are numbered too."""
        graph = copy.deepcopy(self._traced.graph)
        placeholders = graph.find_nodes(op="placeholder")
        for number in numbers:
            for user in list(filter(_unwraps, placeholders[number].users)):
                user.replace_all_uses_with(placeholders[number])
                graph.erase_node(user)
        function, written = GraphModule(self._traced, graph), list[int]()

        def frame(inputs: list[Any]) -> Any:
            inputs = [x.clone() if k in written else x for k, x in enumerate(inputs)]
            given = dict(zip(self._tensors, inputs, strict=True)) | numbers
            given |= {number: inputs[k].shape[axis] for number, (k, axis) in self._lengths.items()}
            results = function(*(given[number] for number in range(len(placeholders))))
            return *(inputs[k] for k in written), *results

        program = describe(export_model(frame, (tensors,), (self._dynamic,)))
        if program.written:
            inputs = [source for source in program.sources if source.role is Role.INPUT]
            written += map(inputs.index, program.written)
            program = describe(export_model(frame, (tensors,), (self._dynamic,)))
        return import_program(program), written


def _unwraps(node: Node) -> bool:
    return node.op == "call_method" and node.target == "item"

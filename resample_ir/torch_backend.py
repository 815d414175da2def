"""`torch.compile(model, backend="resample_ir")`. An entry point registers it."""

import copy
import warnings
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.fx import GraphModule, Node

from resample_ir import api
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.runtime.module import Module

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
        self._modules: Callable[[Hashable], list[Module | None]] = lru_cache(_MOST_IMPORTS)(
            lambda numbers: []
        )

    def __call__(self, *arguments: Any) -> Any:
        tensors = [arguments[number] for number in self._tensors]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            warnings.warn(
                "gradients are wanted, so PyTorch runs this graph; use torch.no_grad()", stacklevel=2
            )
            return self._traced(*arguments)
        numbers = tuple(x.item() if isinstance(x := arguments[n], torch.Tensor) else x for n in self._numbers)
        modules = self._modules(numbers)
        for module in modules:
            try:
                return self._run(module, arguments, tensors)
            except ResampleError:  # export may have fixed a size that Dynamo left open
                continue
        module = self._import(tensors, dict(zip(self._numbers, numbers, strict=True)))
        results = self._run(module, arguments, tensors)
        modules[:] = [module, *modules[: _MOST_IMPORTS - 1]]
        return results

    def _run(self, module: Module | None, arguments: Sequence[Any], tensors: list[Any]) -> Any:
        if module is None:
            return self._traced(*arguments)
        results = module(*tensors)
        remaining = iter(results if isinstance(results, tuple) else (results,))
        return tuple(
            None if x is None else next(remaining) if isinstance(x, torch.Tensor) else next(remaining).item()
            for x in self._returns
        )

    def _import(self, tensors: list[Any], numbers: dict[int, Any]) -> Module | None:
        """None if nothing in the graph resamples, so that all of it would be PyTorch's anyway."""
        graph = copy.deepcopy(self._traced.graph)
        placeholders = graph.find_nodes(op="placeholder")
        for number in numbers:
            for user in list(filter(_unwraps, placeholders[number].users)):
                user.replace_all_uses_with(placeholders[number])
                graph.erase_node(user)
        function = GraphModule(self._traced, graph)

        def frame(inputs: list[Any]) -> Any:
            given = dict(zip(self._tensors, inputs, strict=True)) | numbers
            given |= {number: inputs[k].shape[axis] for number, (k, axis) in self._lengths.items()}
            return function(*(given[number] for number in range(len(placeholders))))

        imported = api.from_torch(frame, (tensors,), (self._dynamic,))
        resamples = any(isinstance(node.op, Separable | Sampler | Scatter) for node in imported.nodes)
        if not (resamples or self._options.get("strict")):
            return None
        target = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
        return api.compile(imported, target, **self._options)


def _unwraps(node: Node) -> bool:
    return node.op == "call_method" and node.target == "item"

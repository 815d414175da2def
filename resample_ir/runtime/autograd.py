"""A module as one step of torch's autograd. It is imported only once a gradient is wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch

from resample_ir.ir.caching import cached_property
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.graph import Graph
from resample_ir.ir.hosts import to_torch
from resample_ir.ir.names import quote
from resample_ir.ir.specialize import shape_elements
from resample_ir.passes.gradients import vjp
from resample_ir.passes.gradients.tape import varying_values
from resample_ir.runtime.arguments import as_tensors, params_as_inputs
from resample_ir.runtime.recent import Recent

_MOST_BACKWARDS = 16

Runner = Callable[..., Any]


class Gradients:
    """The backward passes of one graph. Each is made when it is first needed."""

    def __init__(self, graph: Graph, compile: Callable[[Graph], Runner]) -> None:
        self.graph, self.compile = params_as_inputs(graph), compile
        self.names, self.required = [x.name for x in self.graph.inputs], len(graph.inputs)
        self._passes: Recent[_Backward] = Recent(_MOST_BACKWARDS)
        self._varying: Recent[tuple[bool, ...]] = Recent(_MOST_BACKWARDS)

    def backward(self, wanted: tuple[bool, ...], given: tuple[bool, ...]) -> "_Backward":
        return self._passes.get((wanted, given)) or self._passes.add(
            (wanted, given), _Backward(self, wanted, given)
        )

    def varying(self, wanted: tuple[bool, ...]) -> tuple[bool, ...]:
        """Which outputs depend on the `wanted` inputs and params."""
        if (known := self._varying.get(wanted)) is None:
            values = varying_values(self.graph, compress(self.graph.inputs, wanted))
            known = self._varying.add(wanted, tuple(x in values for x in self.graph.outputs))
        return known

    def tracked(self, forward: Runner, values: Sequence[Any]) -> tuple[Any, ...]:
        """The results of `forward`, as tensors that autograd can follow. `values` end with the params."""
        results: tuple[Any, ...] = _Step.apply(self, forward, *values)  # type: ignore[no-untyped-call]
        return results


@dataclass
class _Backward:
    owner: Gradients
    wanted: tuple[bool, ...]  # for each input and param
    given: tuple[bool, ...]  # for each output

    @cached_property
    def graph(self) -> Graph:
        forward = self.owner.graph
        wanted = [x.name for x, asked in zip(forward.inputs, self.wanted, strict=True) if asked]
        with located(f"the gradient of {quote(forward.name)}"):
            return vjp(forward, wanted, [number for number, given in enumerate(self.given) if given])

    @cached_property
    def run(self) -> Runner:
        return self.owner.compile(self.graph)

    @cached_property
    def reads(self) -> list[bool]:
        """Whether it needs the values of each input and param, or only the shape."""
        try:
            uses, sizes = self.graph.use_counts(), {x.input for x in shape_elements(self.graph)}
        except ResampleError:  # only an error once backward is called, and then perhaps not for those outputs
            return [True] * len(self.wanted)
        return [x in uses or x.name in sizes for x in self.graph.inputs[: len(self.wanted)]]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gradients: Gradients, forward: Runner, *values: Any) -> tuple[Any, ...]:
        named = dict(zip(gradients.names[gradients.required :], values[gradients.required :], strict=True))
        results = as_tensors(forward(*values[: gradients.required], **named))
        ctx.gradients, varying = gradients, gradients.varying(ctx.needs_input_grad[2:])
        ctx.save_for_backward(
            *map(_saved, values, gradients.backward(ctx.needs_input_grad[2:], varying).reads)
        )
        ctx.mark_non_differentiable(*(x for x, varies in zip(results, varying, strict=True) if not varies))
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        """Under `create_graph` the module that it calls is tracked in its turn."""
        wanted, given = ctx.needs_input_grad[2:], tuple(x is not None for x in cotangents)
        run = ctx.gradients.backward(wanted, given).run
        found = iter(as_tensors(run(*ctx.saved_tensors, *(x for x in cotangents if x is not None))))
        pairs = zip(ctx.saved_tensors, wanted, strict=True)
        return None, None, *(next(found).to(x.device) if asked else None for x, asked in pairs)


def _saved(value: Any, is_read: bool) -> Any:
    """What is not read again may be freed or overwritten, as in eager."""
    tensor = value if isinstance(value, torch.Tensor) else to_torch(np.array(value))
    return tensor if is_read else tensor.new_empty(()).expand(tensor.shape)

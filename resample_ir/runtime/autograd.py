"""A module as one step of torch's autograd. It is imported only once a gradient is wanted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import torch

from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.views import Detach
from resample_ir.ir.specialize import shape_elements
from resample_ir.ir.text.names import quote
from resample_ir.passes.gradients import vjp
from resample_ir.passes.gradients.tape import contributing_values, varying_values
from resample_ir.runtime.arguments import as_tensors, params_as_inputs
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import has_tangent, requires_grad, to_torch
from resample_ir.support.recent import Recent

_MOST_BACKWARDS = 16

Runner = Callable[..., Any]


class Gradients:
    """The backward passes of one graph. Each is made when it is first needed."""

    def __init__(self, graph: Graph, compile: Callable[[Graph], Runner]) -> None:
        self.graph, self.compile = params_as_inputs(graph), compile
        self.names, self.required = [x.name for x in self.graph.inputs], len(graph.inputs)
        self._sizing = {element.input for element in shape_elements(self.graph)}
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
        results: tuple[Any, ...] = _Step.apply(self, forward, any(map(has_tangent, values)), *values)
        return results

    def remember(
        self, ctx: Any, values: Sequence[Any], results: Sequence[Any], wanted: tuple[bool, ...]
    ) -> None:
        """Keep in autograd's context what `pulled_back` needs."""
        ctx.gradients, ctx.wanted, varying = self, wanted, self.varying(wanted)
        # An array that sets shapes stays one: a tracer of the backward pass could not follow a tensor there.
        ctx.sizing_arrays = {
            number: value.copy()
            for number, value in enumerate(values)
            if isinstance(value, np.ndarray) and self.names[number] in self._sizing
        }
        saved = enumerate(map(_saved, values, self.backward(wanted, varying).reads))
        ctx.save_for_backward(*(None if number in ctx.sizing_arrays else x for number, x in saved))
        if not getattr(ctx, "has_tangents", False):
            ctx.mark_non_differentiable(
                *(x for x, varies in zip(results, varying, strict=True) if not varies)
            )
        ctx.set_materialize_grads(False)

    def pulled_back(self, ctx: Any, cotangents: Sequence[Any]) -> list[Any]:
        """A gradient or None for each value. Under `create_graph` this call is tracked in its turn."""
        # A checkpoint lets the saved tensors be read only once.
        saved = [ctx.sizing_arrays.get(number, x) for number, x in enumerate(ctx.saved_tensors)]
        backward = self.backward(ctx.wanted, tuple(x is not None for x in cotangents))
        if not any(backward.reached):
            return [None] * len(saved)
        found = iter(as_tensors(backward.run(*saved, *(x for x in cotangents if x is not None))))
        return [
            next(found).to(x.device) if reached else None
            for x, reached in zip(saved, backward.reached, strict=True)
        ]

    def pushed_forward(
        self, values: Sequence[Any], results: Sequence[Any], tangents: Sequence[Any]
    ) -> list[Any]:
        """The backward pass is linear in its cotangents, so differentiating it by them gives the tangents."""
        for op in (node.op for node in self.graph.nodes if isinstance(node.op, Detach)):
            cause = (
                op.refusal
                or "the model stops a gradient, and detach stops a tangent too but no_grad does not"
            )
            raise ResampleError(
                f"a forward-mode tangent cannot be followed through {quote(self.graph.name)}: {cause}"
            )
        moving = tuple(x is not None for x in tangents)
        varying = self.varying(moving)
        backward = self.backward(moving, varying)
        zeros = [x.new_zeros(()).expand(x.shape) for x in results]
        if any(varying):
            wanted = (False,) * len(values) + (True,) * sum(varying)
            run = backward.gradients.backward(wanted, (True,) * sum(backward.reached)).run
            found = iter(
                as_tensors(run(*values, *compress(zeros, varying), *compress(tangents, backward.reached)))
            )
        return [
            next(found) if varies else zero.clone() if zero.is_floating_point() else None
            for zero, varies in zip(zeros, varying, strict=True)
        ]


@dataclass
class _Backward:
    owner: Gradients
    wanted: tuple[bool, ...]  # for each input and param
    given: tuple[bool, ...]  # for each output

    @cached_property
    def reached(self) -> tuple[bool, ...]:
        """Which of the wanted get a gradient. The others get none, since an optimizer would act on zeros."""
        forward = self.owner.graph
        values = contributing_values(forward, compress(forward.outputs, self.given))
        return tuple(asked and x in values for x, asked in zip(forward.inputs, self.wanted, strict=True))

    @cached_property
    def graph(self) -> Graph:
        forward = self.owner.graph
        wanted = [x.name for x in compress(forward.inputs, self.reached)]
        with located(f"the gradient of {quote(forward.name)}"):
            return vjp(forward, wanted, [number for number, given in enumerate(self.given) if given])

    @cached_property
    def run(self) -> Runner:
        return self.owner.compile(self.graph)

    @cached_property
    def gradients(self) -> Gradients:
        return Gradients(self.graph, self.owner.compile)

    @cached_property
    def reads(self) -> list[bool]:
        """Whether it needs the values of each input and param, or only the shape."""
        if not any(self.reached):
            return [False] * len(self.wanted)
        try:
            uses, sizes = self.graph.use_counts(), {x.input for x in shape_elements(self.graph)}
        except ResampleError:  # only an error once backward is called, and then perhaps not for those outputs
            return [True] * len(self.wanted)
        return [x in uses or x.name in sizes for x in self.graph.inputs[: len(self.wanted)]]


class _Step(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, gradients: Gradients, forward: Runner, has_tangents: bool, *values: Any
    ) -> tuple[Any, ...]:
        named = dict(zip(gradients.names[gradients.required :], values[gradients.required :], strict=True))
        results = as_tensors(forward(*values[: gradients.required], **named))
        ctx.has_tangents = has_tangents
        if has_tangents:
            ctx.save_for_forward(*(_saved(value, is_read=True) for value in values), *results)
        gradients.remember(ctx, values, results, tuple(map(requires_grad, values)))
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.compiler.is_dynamo_compiling():  # as when a compiled function calls `backward`
            from resample_ir.runtime.tracers.dynamo import between_graphs

            return None, None, None, *between_graphs(ctx.gradients.pulled_back, ctx, cotangents)
        return None, None, None, *ctx.gradients.pulled_back(ctx, cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        saved, count = ctx.saved_tensors, len(ctx.wanted)
        return tuple(ctx.gradients.pushed_forward(saved[:count], saved[count:], tangents[-count:]))


def _saved(value: Any, is_read: bool) -> Any:
    """What is not read again may be freed or overwritten, as in eager."""
    tensor = value if isinstance(value, torch.Tensor) else to_torch(np.array(value))
    return tensor if is_read else tensor.new_empty(()).expand(tensor.shape)

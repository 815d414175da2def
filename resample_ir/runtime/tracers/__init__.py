"""Calls under PyTorch's tracers, which see only operators: they would take a kernel's result for a constant.

`operator` and `dynamo` import torch, so they are imported only once a tracer is at work.
"""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from resample_ir.support.errors import ResampleError

Function = TypeVar("Function", bound=Callable[..., Any])


def refuse_traced_out(out: Any) -> None:
    if out is not None:
        raise ResampleError("a tracer cannot follow a result that is written to out; drop out=")


def one_step_for_dynamo(function: Function) -> Function:
    """For a public function of an array `x`, into whose Python `torch.compile` would otherwise go."""
    name = function.__name__

    @wraps(function)
    def call(x: Any, *arguments: Any, **named: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not torch.compiler.is_dynamo_compiling():
            return function(x, *arguments, **named)
        from resample_ir.runtime.tracers import dynamo

        if named.get("out") is not None:  # as with a module, the write happens between two graphs
            if not dynamo.may_break_graph():
                refuse_traced_out(named["out"])
        elif isinstance(x, torch.Tensor) and dynamo.are_operands(name, [*arguments, *named.values()]):
            return dynamo.public_function(name, x, *arguments, **named)
        return dynamo.between_graphs(function, x, *arguments, **named)

    return cast(Function, call)

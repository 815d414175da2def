"""A symbol for each length that a model rounds, such as `int(256 * w / h)`.

Export reasons about every shape with SymPy, which takes minutes over a few nested quotients and roots. It
need not see them: the graph's nodes still compute the length, and `spelled_out` restores it in a guard.
"""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import sympy
import torch
from torch import _refs
from torch._dynamo.source import EphemeralSource
from torch._prims_common import (
    extract_shape_from_varargs,
    infer_size,
    is_contiguous_or_false,
    make_contiguous_strides_for,
)
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv, ValueRangesSLoc
from torch.utils._sympy.functions import CeilToInt, FloorToInt, Max, Min, RoundToInt, TruncToInt
from torch.utils._sympy.value_ranges import bound_sympy

from resample_ir.frontend.torch.capture.patches import attribute_replaced
from resample_ir.frontend.torch.capture.places import is_models, stack_from, torch_function_in

ROUNDING_METHODS = ("_trunc", "_floor", "_ceil", "_round", "_sym_max", "_sym_min")
_numbers = itertools.count()  # SymPy has one symbol for each name


class Rounded(sympy.Symbol):  # type: ignore[misc]
    definition: Any
    bounds: Any


def spelled_out(expression: Any) -> Any:
    return expression.xreplace({x: x.definition for x in expression.atoms(Rounded)})


@contextlib.contextmanager
def roundings_as_symbols() -> Iterator[None]:
    symbols: dict[tuple[Any, Any], Rounded] = {}
    produce_guards = ShapeEnv.produce_guards_verbose

    def naming(rounding: Callable[..., Any]) -> Callable[..., Any]:
        def rounded(operand: SymNode, *others: Any) -> Any:
            node = rounding(operand, *others)
            # The tracer calls this again, with itself turned off, for the value of the node that it records.
            if get_proxy_mode() or type(node.hint) is not int:
                return node
            factor, rest = _factored(node.expr)
            if (key := (node.shape_env, rest)) not in symbols:
                if rest is None or not _is_models_own():
                    return node
                symbols[key] = _new_symbol(node.shape_env, rest, node.hint // factor)
            return SymNode(factor * symbols[key], node.shape_env, int, node.hint)

        return rounded

    def guards_on_inputs(environment: ShapeEnv, *arguments: Any, **options: Any) -> Any:
        """Export can word a guard only in terms of the inputs' lengths."""
        guards = options.pop("guards", None) or environment.guards
        options["guards"] = [x for x in guards if not x.expr.has(Rounded)]
        return produce_guards(environment, *arguments, **options)

    with contextlib.ExitStack() as patches:
        patches.enter_context(attribute_replaced(ShapeEnv, "produce_guards_verbose", guards_on_inputs))
        views = _with_plain_views(_refs._reshape_view_helper)
        patches.enter_context(attribute_replaced(_refs, "_reshape_view_helper", views))
        for name in ROUNDING_METHODS:
            patches.enter_context(attribute_replaced(SymNode, name, naming(getattr(SymNode, name))))
        yield


def _is_models_own() -> bool:
    """Rather than part of an operator's shape inference."""
    # This frame stays out. A cycle would keep an operator's result alive, which PyTorch then copies unseen.
    frames = (frame for frame, _ in stack_from(sys._getframe(1)))
    caller = next((x for x in frames if is_models(x) or _runs_operator(x)), None)
    return caller is not None and is_models(caller)


def _runs_operator(frame: FrameType) -> bool:
    function = torch_function_in(frame)
    return bool(function) and not function.startswith("sym_")


def _with_plain_views(general: Callable[..., Any]) -> Callable[..., Any]:
    """Any reshape of a contiguous tensor is contiguous, and the graph itself checks the count of elements."""

    def view(x: torch.Tensor, *lengths: Any, allow_copy: bool) -> Any:
        shape = extract_shape_from_varargs(lengths, validate=False)
        has_roundings = any(isinstance(n, torch.SymInt) and n.node.expr.has(Rounded) for n in shape)
        if not (has_roundings and is_contiguous_or_false(x)):
            return general(x, *lengths, allow_copy=allow_copy)
        shape = infer_size(shape, x.numel()) if any(type(n) is int and n == -1 for n in shape) else shape
        return x.as_strided(shape, make_contiguous_strides_for(shape))

    return view


def _factored(length: Any) -> tuple[int, Any]:
    """`max(28, 28 * r)` is 28 times `max(1, r)`. The second is None if there is nothing to hide."""
    if isinstance(length, Max | Min) and length.has(Rounded):
        factor = math.gcd(*(int(x.as_content_primitive()[0]) for x in length.args)) or 1
        return factor, length.func(*(x / factor for x in length.args))
    return 1, length if isinstance(length, TruncToInt | FloorToInt | CeilToInt | RoundToInt) else None


def _new_symbol(environment: Any, length: Any, hint: int) -> Rounded:
    known = {x: x.bounds for x in length.atoms(Rounded)}
    bounds = bound_sympy(length, known)  # without export's belief that lengths are at least 2
    signs = {"positive": True} if bounds.lower > 0 else {"nonnegative": True} if bounds.lower == 0 else {}
    symbol = Rounded(f"s{next(_numbers)}_rounded", integer=True, **signs)
    symbol.definition, symbol.bounds = spelled_out(length), bounds
    environment.add_backed_var_to_val(symbol, hint)
    environment.var_to_range[symbol] = bounds
    environment.var_to_range_sloc[symbol] = ValueRangesSLoc(environment._get_sloc(), environment._get_sloc())
    # Of two lengths that prove equal, export then drops this one, and not an input's.
    environment.var_to_sources[symbol] = [EphemeralSource()]
    return symbol

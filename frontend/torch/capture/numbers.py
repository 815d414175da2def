"""What a model finds under `int`, `float`, `isinstance` and `math`, so that its sizes stay symbolic."""

import math
from typing import Any

import torch

from resample_ir.frontend.tracing.stand_ins import module_stand_in, type_stand_in

_EXAMPLES = {torch.SymInt: 0, torch.SymFloat: 0.0}


def _may_vary(x: Any) -> bool:
    return type(x) in _EXAMPLES or isinstance(x, torch.Tensor)


def _number(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    # A symbolic bool cannot become a number without its value being known.
    return (x.long() if x.dtype is torch.bool else x).item()


def _as_int(x: Any) -> Any:
    return torch.sym_int(_number(x)) if _may_vary(x) else NotImplemented


def _as_float(x: Any) -> Any:
    return torch.sym_float(_number(x)) if _may_vary(x) else NotImplemented


def _is_instance(x: Any, kinds: Any) -> bool:
    return isinstance(x, kinds) or (type(x) in _EXAMPLES and isinstance(_EXAMPLES[type(x)], kinds))


def _square_root(x: Any) -> Any:
    return torch.sym_sqrt(torch.sym_float(x)) if type(x) in _EXAMPLES else math.sqrt(x)


# By the originals. Export itself replaces `min` and `max`.
STAND_INS: dict[Any, Any] = {
    int: type_stand_in(int, _as_int),
    float: type_stand_in(float, _as_float),
    isinstance: _is_instance,
    math: module_stand_in(math, {"sqrt": _square_root}),
    math.sqrt: _square_root,
}


def as_original(argument: Any) -> Any:
    """PyTorch takes the real `int` and `float` for dtypes."""
    return next((kind for kind in (int, float) if argument is STAND_INS[kind]), argument)

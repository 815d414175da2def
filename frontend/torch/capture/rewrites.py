"""The calls into PyTorch that export would refuse, or for which it would fix a length."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode

from resample_ir.frontend.torch.capture.constants import SYMBOLIC, evaluated, needs_values
from resample_ir.frontend.torch.capture.numbers import as_original
from resample_ir.frontend.tracing.authors import calls_seen_by


@torch.library.custom_op(
    "resample_ir::linspace_like", mutates_args=(), schema="(Tensor like, Scalar start, Scalar end) -> Tensor"
)
def _linspace_like(like: torch.Tensor, start: Any, end: Any) -> torch.Tensor:
    """The schema of aten's own takes no symbolic number of steps."""
    return torch.linspace(start, end, len(like), dtype=like.dtype, device=like.device)


_linspace_like.register_fake(lambda like, start, end: torch.empty_like(like))


def _linspace(start: Any, end: Any, steps: Any, **options: Any) -> Any:
    ends_are_tensors = isinstance(start, torch.Tensor) or isinstance(end, torch.Tensor)
    if ends_are_tensors or "out" in options or not any(isinstance(x, SYMBOLIC) for x in (start, end, steps)):
        return NotImplemented
    return _linspace_like(torch.empty(steps, **options), start, end)


def _as_strided(input: torch.Tensor, size: Any, stride: Any, storage_offset: Any = None) -> Any:
    """One that changes only the strides of axes of length 1 leaves every element where it is."""
    if storage_offset is not None or not input.ndim == len(size) == len(stride):
        return NotImplemented
    steps = (pair for length, *pair in zip(size, input.stride(), stride, strict=True) if not _same(length, 1))
    is_idle = all(map(_same, input.shape, size)) and all(_same(*pair) for pair in steps)
    return torch.ops.aten.alias(input) if is_idle else NotImplemented


def _same(a: Any, b: Any) -> bool:
    return statically_known_true(a == b)


_REWRITES: dict[Any, Any] = {
    torch.linspace: _linspace,
    torch.as_strided: _as_strided,
    torch.Tensor.as_strided: _as_strided,
}


class Rewrites(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tuple(map(as_original, args)), {k: as_original(x) for k, x in (kwargs or {}).items()}
        with calls_seen_by(None):  # the Python behind an operator is no part of the model
            result = NotImplemented
            if func in _REWRITES:
                result = _REWRITES[func](*args, **kwargs)
            elif needs_values(getattr(func, "__name__", "__")):
                result = evaluated(func, args, kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result

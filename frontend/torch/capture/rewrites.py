"""The calls into PyTorch that export would refuse, or for which it would fix a length."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode

from resample_ir.frontend.torch.capture.constants import SYMBOLIC, evaluated, needs_values
from resample_ir.frontend.torch.capture.numbers import as_original
from resample_ir.frontend.tracing.authors import calls_seen_by

# By the mode, the number of resized axes, and whether it antialiases.
_UPSAMPLERS = {
    **{("nearest", count, False): f"upsample_nearest{count}d" for count in (1, 2, 3)},
    **{("nearest-exact", count, False): f"_upsample_nearest_exact{count}d" for count in (1, 2, 3)},
    **{
        (mode, n, False): f"upsample_{mode}{n}d"
        for n, mode in enumerate(["linear", "bilinear", "trilinear"], 1)
    },
    ("bicubic", 2, False): "upsample_bicubic2d",
    **{(mode, 2, True): f"_upsample_{mode}2d_aa" for mode in ("bilinear", "bicubic", "lanczos")},
}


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


@torch.library.custom_op(
    "resample_ir::upsample_by",
    mutates_args=(),
    schema="(Tensor x, str name, SymInt[] sizes, bool? corners, Scalar a, Scalar? b, Scalar? c) -> Tensor",
)
def _upsample_by(x: torch.Tensor, name: str, sizes: Any, corners: Any, a: Any, b: Any, c: Any) -> Any:
    """The schemas of aten's own take no symbolic factor."""
    options = [] if corners is None else [corners]
    return getattr(torch.ops.aten, name).vec(x, None, *options, [a, b, c][: len(sizes)])


_upsample_by.register_fake(lambda x, name, sizes, *rest: x.new_empty((*x.shape[:2], *sizes)))


def _interpolate(input: torch.Tensor, **options: Any) -> Any:
    given, count = options["scale_factor"], input.ndim - 2
    factors = list(given) if isinstance(given, list | tuple) else [given] * count
    name = _UPSAMPLERS.get((options["mode"], count, bool(options["antialias"])))
    is_computed = len(factors) == count and any(isinstance(x, SYMBOLIC) for x in factors)
    if not (is_computed and name) or options["size"] is not None or options["recompute_scale_factor"]:
        return NotImplemented
    factors = list(map(torch.sym_float, factors))
    sizes = [torch.sym_int(length * x) for length, x in zip(input.shape[2:], factors, strict=True)]
    corners = None if "nearest" in name else bool(options["align_corners"])
    return _upsample_by(input, name, sizes, corners, *factors, *[None] * (3 - count))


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
    torch.nn.functional.interpolate: _interpolate,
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

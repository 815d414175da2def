"""Whether two runs of a model in PyTorch gave the same."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from resample_ir.frontend.torch.capture.example import plain
from resample_ir.frontend.torch.capture.tracing import with_plain_mappings

# Of the largest magnitude. Both runs use PyTorch's kernels, but a layer may fuse them in eager alone.
_FLOAT_ERROR, _HALF_ERROR = 1e-4, 5e-2
_SHARE_OF_NEAR_TIES = 1e-3  # the integers that such an error may change, as it does an argmax


def flattened(results: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(with_plain_mappings(results)) if leaf is not None]


def difference(results: Sequence[Any], expected: Sequence[Any], in_values: bool = True) -> str:
    """Empty if there is none."""
    if len(results) != len(expected):
        return f"expected {len(expected)} results, got {len(results)}"
    for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if problem := _problem(result, wanted, in_values):
            return f"result {number}: {problem}"
    return ""


def _problem(result: Any, wanted: Any, in_values: bool) -> str:
    if not all(isinstance(x, torch.Tensor | int | float) for x in (result, wanted)):
        return ""  # importing refuses such a result
    result, wanted = (plain(torch.as_tensor(x)).detach() for x in (result, wanted))
    if (result.dtype, result.shape) != (wanted.dtype, wanted.shape):
        return f"expected {wanted.dtype} {list(wanted.shape)}, got {result.dtype} {list(result.shape)}"
    has_numbers = not (wanted.is_meta or wanted.is_complex()) and wanted.layout is torch.strided
    if not (in_values and has_numbers) or torch.equal(result, wanted):
        return ""
    return _problem_in_values(result.cpu(), wanted.cpu())


def _problem_in_values(result: torch.Tensor, wanted: torch.Tensor) -> str:
    if wanted.is_floating_point():
        share = _FLOAT_ERROR if wanted.itemsize > 2 else _HALF_ERROR
        allowed, most_off = share * float(wanted.double().nan_to_num(0, 0, 0).abs().max()), 0.0
        off = ~torch.isclose(result.double(), wanted.double(), rtol=0, atol=allowed, equal_nan=True)
    else:
        allowed, most_off, off = 0, _SHARE_OF_NEAR_TIES * wanted.numel(), result != wanted
    if (count := int(off.sum())) <= most_off:
        return ""
    first = tuple(off.nonzero()[0].tolist())
    return (
        f"{count} of {off.numel()} values are off by more than {allowed:.3g}; "
        f"at {list(first)} expected {wanted[first].item()}, got {result[first].item()}"
    )

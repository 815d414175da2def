"""Whether two runs of a model in PyTorch gave the same."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from resample_ir.frontend.torch.capture.example import plain
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.compare import compare, distance

# Of the largest magnitude. Both runs use PyTorch's kernels, but a layer may fuse them in eager alone.
_FLOAT_ERROR, _HALF_ERROR = 1e-4, 5e-2
_SHARE_OF_NEAR_TIES = 1e-3  # the integers that such an error may change, as it does an argmax


def flattened(results: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(results) if leaf is not None]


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
    got, reference = to_numpy(result.resolve_neg()), to_numpy(wanted.resolve_neg())
    if not wanted.is_floating_point():
        is_rare = np.count_nonzero(distance(got, reference)) <= _SHARE_OF_NEAR_TIES * reference.size
        return "" if is_rare else str(compare(got, reference))
    magnitude = float(wanted.nan_to_num(0, 0, 0).abs().max())
    return (
        compare(got, reference, magnitude * (_FLOAT_ERROR if wanted.itemsize > 2 else _HALF_ERROR)).problem
        or ""
    )

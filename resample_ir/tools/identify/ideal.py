"""A preset's pixels, from its tap tables and in float64. They are the same on every processor.

A kernel's are not: it sums in float32, in the order that suits its vectors.
"""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from resample_ir.frontend.presets.resize import Request
from resample_ir.ir.ops.separable import combined
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array
from resample_ir.tools.compare import fraction_bits
from resample_ir.tools.identify.steps import Steps

Patch: TypeAlias = tuple[slice, slice]

_BLOCK = 32  # the outputs of one matrix product
_F32_BITS = 24


class Ideal:
    """The resize that `request` means for pixels of `dtype`, applied to `image`."""

    def __init__(self, image: Array, request: Request, dtype: np.dtype[Any]) -> None:
        self._image, self._steps = image, Steps(request, dtype, image.shape)

    def pixels(self, patch: Patch = (slice(None), slice(None))) -> Array:
        window, parts = list(patch), {}
        for axis, table in self._steps.tables.items():
            parts[axis] = part = table.rows(np.arange(len(table))[patch[axis]])
            window[axis] = slice(part.indices.min(), part.indices.max() + 1)
        x = self._steps.before_passes(self._image[tuple(window)])
        for axis, part in parts.items():
            x = self._steps.after_pass(np.moveaxis(_filtered(np.moveaxis(x, axis, 0), part), 0, axis), part)
        return self._steps.after_passes(x).astype(np.float64, copy=False)

    def rounded_in_f32(self, pixel_bits: int) -> Array:
        """Which pixels of the result a kernel may round, where the source's have `pixel_bits`."""
        bits = np.zeros(self._steps.shape[:2], np.int8)
        for axis, table in self._steps.tables.items():
            bits += np.expand_dims(fraction_bits(table.weights, _F32_BITS).max(axis=1), 1 - axis)
        rounded = (bits > 0) & (bits >= _F32_BITS - pixel_bits)
        return rounded.reshape(bits.shape + (1,) * (len(self._steps.shape) - 2))


def _filtered(x: Array, table: TapTable) -> Array:
    """Along the first axis, which starts at the table's first tap.

    Each block is a product with a dense matrix, which is quick however many taps there are.
    """
    result, origin = np.empty((len(table), *x.shape[1:])), table.indices.min()
    if table.narrowing is not Narrowing.ROUND:  # two taps, whose products are cut short one by one
        return np.moveaxis(
            combined(np.moveaxis(x, 0, -1), replace(table, indices=table.indices - origin), Combine.SUM),
            -1,
            0,
        )
    for start in range(0, len(table), _BLOCK):
        block = slice(start, start + _BLOCK)
        indices = table.indices[block] - origin
        first, stop = indices.min(), indices.max() + 1
        matrix = np.zeros((len(indices), stop - first))
        slots = np.arange(len(indices))[:, None], indices - first
        np.add.at(matrix, slots, table.weights[block] / 2**table.shift)
        result[block] = np.tensordot(matrix, x[first:stop].astype(np.float64, copy=False), 1)
    result[table.outside] = 0  # the one fill that a preset has
    return result

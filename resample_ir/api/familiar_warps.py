"""Short cuts for the usual warps, with options that have been checked before."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from resample_ir.frontend.common.channels_last import looks_channels_last
from resample_ir.frontend.presets.warp import FARTHEST_IN_F32
from resample_ir.ir.types import Array
from resample_ir.runtime.module import Module, executable_of, planner_of
from resample_ir.support.errors import ResampleError

_FILL = 3  # its place among the graph's inputs
_is_near = partial(operator.ge, float(FARTHEST_IN_F32))  # which NaN is not


class FamiliarWarp:
    """Of a NumPy array by one matrix.

    `module` is the one for positions that stay near the origin, and `inputs` are its inputs after `x`.
    """

    def __init__(self, module: Module, axes: Sequence[int] | None, inputs: Sequence[Array]) -> None:
        matrix, *self._others = inputs
        self._module, self._precision = module, matrix.dtype
        # One number is part of the plan, but a colour is an array that the kernel reads.
        self._fill = (inputs[2].item(),) if _FILL in planner_of(module).shape_inputs else ()
        self._axes, self._has_default_axes = tuple(axes or (-2, -1)), axes is None

    def run(self, x: Array, matrix: Array, size: Any) -> Array | None:
        """None if the shape, the size or a far position needs the full checks."""
        if (lengths := self.lengths(x, matrix, size)) is None:
            return None
        arrays = x, np.ascontiguousarray(matrix, self._precision), *self._others  # no kernel reads the size
        try:
            results = executable_of(self._module).entry(arrays, lengths + self._fill)
        except ResampleError:  # the full checks say where it arises
            return None
        return results[0] if type(results) is tuple else None

    def lengths(self, x: Array, matrix: Array, size: Any) -> tuple[int, ...] | None:
        """The result's, if the module suits the call."""
        shape = x.shape
        source = tuple([shape[axis] for axis in self._axes])
        if size is None:
            size = source
        elif type(size) not in (tuple, list) or len(size) != len(source):
            return None
        for length in (*size, *source):
            if type(length) is not int or not 0 < length <= FARTHEST_IN_F32:
                return None
        if self._has_default_axes and looks_channels_last(shape):
            return None
        factors = (*size[::-1], 1) * len(matrix)  # the most that each entry is multiplied by
        is_near = all(map(_is_near, map(abs, map(operator.mul, matrix.ravel().tolist(), factors))))
        return tuple(size) if is_near else None


class FamiliarCudaWarp(FamiliarWarp):
    """Of a CUDA tensor of one shape to one size, by a transform on its card or by one matrix on the host."""

    def run(self, x: Any, transform: Any, size: Any) -> Any:
        if type(transform) is np.ndarray:
            if self.lengths(x, transform, size) is None:
                return None
            transform = np.ascontiguousarray(transform, self._precision)
        try:
            return self._module(x, transform, *self._others)
        except ResampleError:
            return None

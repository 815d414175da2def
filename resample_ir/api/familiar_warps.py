"""A short cut for the usual warp: a NumPy array by one matrix, with options that have been checked before."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from resample_ir.api.spelling import spelled
from resample_ir.frontend.common.channels_last import looks_channels_last
from resample_ir.frontend.presets.warp import FARTHEST_IN_F32
from resample_ir.ir.types import Array
from resample_ir.runtime.cpu.executable import Executable
from resample_ir.runtime.module import Module, new_executable
from resample_ir.support.recent import Recent

_MOST_SIZES = 16
_is_near = partial(operator.ge, float(FARTHEST_IN_F32))  # which NaN is not


class _Sized(NamedTuple):
    executable: Executable
    factors: Sequence[int]  # the most that each entry of the matrix is multiplied by
    other_inputs: Sequence[Array]


class FamiliarWarp:
    """`module` is the one for positions that stay near the origin. `fill` has its last input, if any."""

    def __init__(
        self, module: Module, axes: Sequence[int] | None, precision: Any, fill: Sequence[Array]
    ) -> None:
        self._module, self._precision, self._fill = module, precision, fill
        self._axes, self._has_default_axes = tuple(axes or (-2, -1)), axes is None
        self._sizes: Recent[_Sized] = Recent(_MOST_SIZES)

    def run(self, x: Array, matrix: Array, size: Any) -> Array | None:
        """None if the shape, the size or a far position needs the full checks."""
        key = x.shape, x.strides, size if size is None else spelled(size) or False
        if not (sized := self._sizes.get(key)):
            if (lengths := self._lengths(x.shape, size)) is None:
                return None
            others = np.array(lengths), *self._fill
            executable = new_executable(self._module, [x, np.empty(matrix.shape, self._precision), *others])
            sized = self._sizes.add(key, _Sized(executable, _factors(lengths, matrix), others))
        if not _stays_near(matrix, sized.factors):
            return None
        return sized.executable.result(
            (x, np.ascontiguousarray(matrix, self._precision), *sized.other_inputs)
        )

    def serves(self, x: Array, matrix: Array, size: Any) -> bool:
        lengths = self._lengths(x.shape, size)
        return lengths is not None and _stays_near(matrix, _factors(lengths, matrix))

    def _lengths(self, shape: tuple[int, ...], size: Any) -> Sequence[int] | None:
        """The result's."""
        source = [shape[axis] for axis in self._axes]
        size = source if size is None else size
        if type(size) not in (tuple, list) or len(size) != len(source):
            return None
        for length in (*size, *source):
            if type(length) is not int or not 0 < length <= FARTHEST_IN_F32:
                return None
        return None if self._has_default_axes and looks_channels_last(shape) else tuple(size)


def _factors(lengths: Sequence[int], matrix: Array) -> Sequence[int]:
    return (*lengths[::-1], 1) * len(matrix)


def _stays_near(matrix: Array, factors: Sequence[int]) -> bool:
    return all(map(_is_near, map(abs, map(operator.mul, matrix.ravel().tolist(), factors))))

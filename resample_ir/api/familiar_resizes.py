"""A short cut for a resize whose options have been checked. Its plan checks each size, scale or box."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from resample_ir.api.spelling import spelled
from resample_ir.frontend.common.alpha import ALPHA_CHANNELS
from resample_ir.frontend.common.channels_last import looks_channels_last
from resample_ir.ir.types import Array
from resample_ir.runtime.module import Module, executable_of
from resample_ir.support.errors import ResampleError

_LISTS, _WITH_ALPHA = (tuple, list), [(count,) for count in ALPHA_CHANNELS]
_REALS = frozenset({int, np.int32, np.int64, np.float32, np.float64})  # that a box is often made of


def form_of(x: Any, options: tuple[Any, ...], size: Any, scale: Any, box: Any) -> tuple[Any, ...] | None:
    """All that decides which module a call gets. None if the default axes have to be checked."""
    shape = x.shape
    given: Any = size if scale is None else scale
    if options[0] is None and (looks_channels_last(shape, True) or looks_channels_last(shape, False)):
        return None
    numbers = size is None, scale is None, box is None, type(given) in _LISTS and len(given)
    return type(x), x.dtype, len(shape), shape[-1:] in _WITH_ALPHA, spelled(options), numbers


class FamiliarResize:
    """For an array on the host. `inputs` are the module's after `x`. No kernel reads them."""

    def __init__(self, module: Module, inputs: Sequence[Array]) -> None:
        self._module, self._inputs = module, inputs
        self._count, self._are_scales = len(inputs[0]), inputs[0].dtype.kind == "f"

    def run(self, x: Any, given: Any, box: Any) -> Any:
        """None if the call needs the full checks."""
        if type(given) is not tuple:
            given = tuple(given) if type(given) is list else (given,) * self._count
        if self._are_scales:
            given = _as_floats(given)
        if box is not None:
            if type(box := box.tolist() if type(box) is np.ndarray else box) not in _LISTS:
                return None
            given += _as_floats(box)
        try:
            return self._resized(x, given)
        except ResampleError:  # the full checks say where it arises
            return None

    def _resized(self, x: Any, numbers: tuple[Any, ...]) -> Any:
        results = executable_of(self._module).entry((x, *self._inputs), numbers)
        return results[0] if type(results) is tuple else None


class FamiliarCudaResize(FamiliarResize):
    def __init__(self, module: Module, inputs: Sequence[Array]) -> None:
        super().__init__(module, inputs)
        self._types = [type(number) for array in inputs for number in array.tolist()]

    def _resized(self, x: Any, numbers: tuple[Any, ...]) -> Any:
        if list(map(type, numbers)) != self._types or not all(abs(n) < 2**62 for n in numbers):
            return None
        parts = numbers[: self._count], numbers[self._count :]
        return self._module(x, *[np.array(part) for part in parts if part])


def _as_floats(numbers: Sequence[Any]) -> tuple[Any, ...]:
    """Anything else stays as it is, and is turned down."""
    return tuple([float(n) if type(n) in _REALS and -(2**53) < n < 2**53 else n for n in numbers])

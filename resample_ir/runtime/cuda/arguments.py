"""The arrays of one call, and the device and the library that they choose."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from resample_ir.ir.text.names import quote
from resample_ir.runtime.arguments import Signature, as_outs
from resample_ir.runtime.cuda.arrays import AnyArray, DeviceArray, described, is_aligned, span
from resample_ir.runtime.cuda.device import find_device
from resample_ir.runtime.cuda.libraries import Library
from resample_ir.runtime.results import check_count, check_writable, memory_order
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import in_native_order

_GAPS_WORTH_COPYING = 64 << 10  # bytes, beyond as many as the array holds


class Arguments:
    """`arrays` has the inputs and then the params, as `signature` numbers them."""

    def __init__(
        self, signature: Signature, positional: Sequence[Any], named: Mapping[str, Any], outs: Sequence[Any]
    ) -> None:
        self._names = signature.names
        values = signature.values(positional, named)
        # Params that cannot change are uploaded with the plan.
        self.fixed: list[int] = []
        for key, param in signature.params.items():
            if key in named:
                values.append(named[key])
            elif param.live:
                values.append(param.live())
            else:
                self.fixed.append(len(values))
                values.append(param.evaluate())
        self.arrays = [self._input(number, value) for number, value in enumerate(values)]
        self.outs = _given_results(outs, self.arrays) if outs else []
        self.on_device = [x for x in (*self.arrays, *self.outs) if isinstance(x, DeviceArray)]
        self.on_host = {n: x for n, x in enumerate(self.arrays) if not isinstance(x, DeviceArray)}
        self.device = find_device(self._ordinal())
        self.library = next((x.library for x in self.on_device if x.library), None)
        self.result_library = None if outs else self._result_library(self.arrays[: signature.required])

    def place(self, number: int) -> str:
        return f"input {quote(self._names[number])}" if number < len(self._names) else "out"

    def refuse_overlap(self, written: Sequence[Any]) -> None:
        """`written` are what the other items of a batch write to."""
        with located("out"):
            overlaps = any(_overlap(described(x), array) for x in written for array in self.arrays)
            check_writable(writeable=True, dense=True, overlaps=overlaps)

    def _input(self, number: int, value: Any) -> AnyArray:
        try:
            array = described(value)
        except ResampleError as error:
            raise ResampleError(f"{self.place(number)}: {error}") from None
        if isinstance(array, DeviceArray):
            return array
        array = in_native_order(array)
        # A host array travels with its gaps, unless there is a lot of them.
        is_compact = len(span(array)) <= 2 * array.nbytes + _GAPS_WORTH_COPYING
        return array if is_compact and is_aligned(array) else np.array(array, order="K")

    def _ordinal(self) -> int | None:
        ordinals = {array.ordinal for array in self.on_device} - {None}
        if len(ordinals) > 1:
            raise ResampleError(f"{' and '.join(self._whereabouts())}; move them to one device")
        return ordinals.pop() if ordinals else None

    def _whereabouts(self) -> Iterator[str]:
        seen: set[int | None] = {None}
        for number, array in enumerate((*self.arrays, *self.outs)):
            if isinstance(array, DeviceArray) and array.ordinal not in seen:
                seen.add(array.ordinal)
                yield f"{self.place(number)} is on cuda:{array.ordinal}"

    def _result_library(self, inputs: Sequence[AnyArray]) -> Library | None:
        """None for results on the host."""
        for array in inputs:
            if isinstance(array, DeviceArray) and array.library:
                return array.library
        for number, array in enumerate(inputs):
            if isinstance(array, DeviceArray):
                raise ResampleError(
                    f"{self.place(number)}: a result cannot be made as a {type(array.owner).__name__}; "
                    "give out=, or wrap the input with cupy.asarray or torch.as_tensor"
                )
        return None


def listed_outs(out: Any, count: int) -> Sequence[Any]:
    if out is None:
        return ()
    outs = as_outs(out)
    with located("out"):
        check_count(outs, count)
    return outs


def _given_results(outs: Sequence[Any], inputs: Sequence[AnyArray]) -> list[AnyArray]:
    with located("out"):
        arrays = list(map(described, outs))
        for number, array in enumerate(arrays):
            check_writable(
                array.writeable if isinstance(array, DeviceArray) else array.flags.writeable,
                dense=_is_dense(array),
                overlaps=any(_overlap(array, other) for other in (*inputs, *arrays[:number])),
            )
    return arrays


def _is_dense(array: AnyArray) -> bool:
    order = memory_order(array)
    return 0 in array.shape or all(
        array.shape[axis] == 1
        or array.strides[axis] == array.dtype.itemsize * math.prod(array.shape[x] for x in order[depth + 1 :])
        for depth, axis in enumerate(order)
    )


def _overlap(a: AnyArray, b: AnyArray) -> bool:
    """The host and the devices share one address space, so their arrays can be compared."""
    first, second = span(a), span(b)
    return max(first.start, second.start) < min(first.stop, second.stop)

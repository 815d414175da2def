"""Reading and writing `x[key]`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from resample_ir.frontend.common import gathers, scatters
from resample_ir.frontend.numpy.arrays import TracedArray
from resample_ir.frontend.numpy.numbers import kind_of
from resample_ir.frontend.numpy.operands import as_array, cast, integer, is_sequence
from resample_ir.frontend.numpy.tracer import Tracer
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Expr, equal, minimum, negation, select
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import Where
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


class _Key(NamedTuple):
    """An index, taken apart. Its steps apply in the order of these fields."""

    windows: list[Slice]
    dropped: list[int]
    added: list[int]
    arrays: dict[int, Value]  # by axis, once those steps are taken
    at: int  # where the arrays' shape stands among the other axes

    def view(self, emit: Emitter, x: Value) -> Value:
        for window in self.windows:
            x = emit.add(window, x)
        return emit.unsqueeze(emit.squeeze(x, self.dropped), self.added)

    def written(self, emit: Emitter, x: Value, view: Value) -> Value:
        return _overwritten(
            emit, x, emit.unsqueeze(emit.squeeze(view, self.added), self.dropped), self.windows
        )


def read(x: TracedArray, key: Any) -> TracedArray:
    emit, items = x.tracer.emit, _items(x.tracer, key)
    if any(map(_is_mask, items)):
        raise ResampleError("the number of elements that a mask picks depends on its values; use np.where")
    parts = _taken_apart(x, items)
    view = x.viewed(lambda base: parts.view(emit, base), lambda base, new: parts.written(emit, base, new))
    if parts.arrays:
        gathered = gathers.index(emit, view.value, parts.arrays, parts.at)
        # By one integer, even one from pixels, NumPy gives a view.
        is_view = not any(index.rank for index in parts.arrays.values())
        view = view.viewed(lambda _: gathered, None) if is_view else x.holding(gathered)
    if view.ndim == 0 and not any(item is ... for item in items):
        return TracedArray(x.tracer, view.value, x.dtype, is_scalar=True)
    return view


def write(x: TracedArray, key: Any, given: Any) -> None:
    tracer, emit, items = x.tracer, x.tracer.emit, _items(x.tracer, key)
    if x.is_scalar:
        raise TypeError("a NumPy scalar does not support item assignment")
    new = cast(tracer, given if kind_of(given) else as_array(tracer, given, x.dtype), x.dtype)
    if items[1:] and _is_mask(items[0]) and not any(isinstance(item, Value) for item in items[1:]):
        write(x[(*[slice(None)] * items[0].rank, *key[1:])], key[0], given)
        return
    if any(map(_is_mask, items)):
        x.assign(_masked(emit, x.value, items, new))
        return
    parts = _taken_apart(x, items)
    view = parts.view(emit, x.value)
    if parts.arrays:
        view = scatters.put(emit, view, parts.arrays, parts.at, new)
    else:
        view = emit.expand(emit.squeeze(new, range(new.rank - view.rank)), view.shape)
    x.assign(parts.written(emit, x.value, view))


def _items(tracer: Tracer, key: Any) -> list[Any]:
    """Each is None, an ellipsis, a slice, a length, or a value."""

    def converted(item: Any) -> Any:
        if item is None or item is ... or isinstance(item, slice):
            return item
        if not (is_sequence(item) or isinstance(item, bool | np.bool_)):
            with suppress(ResampleError):  # it may come from pixels
                return integer(item, "an index")
        is_empty = isinstance(item, list) and not item
        return as_array(tracer, item, np.intp if is_empty else None).value

    return list(map(converted, key if isinstance(key, tuple) else [key]))


def _is_mask(item: Any) -> bool:
    return isinstance(item, Value) and item.dtype is DType.BOOL


def _taken_apart(x: TracedArray, items: list[Any]) -> _Key:
    emit, value = x.tracer.emit, x.value
    spare = value.rank - sum(item is not None and item is not ... for item in items)
    if spare < 0 or sum(item is ... for item in items) > 1:
        raise IndexError(f"too many indices for an array of {value.rank} axes")
    has_arrays = any(isinstance(item, Value) for item in items)
    places = [n for n, item in enumerate(items) if isinstance(item, Value | Expr | int)]
    key, axis, position, at = _Key([], [], [], {}, 0), 0, 0, None
    for item in items:
        if has_arrays and at is None and isinstance(item, Value | Expr | int):
            at = position
        if item is None:
            key.added.append(position)
        elif isinstance(item, slice):
            key.windows.extend(_window(emit, value, axis, item))
        elif isinstance(item, Value):
            key.arrays[position] = item
        elif item is not ...:
            key.windows.append(Slice(axis, 1, select(item < 0, item + value.shape[axis], item)))
            key.dropped.append(axis)
        axis += spare if item is ... else item is not None
        position += spare if item is ... else not isinstance(item, Expr | int)
    # Beside an array an integer counts as one, and any gap between them sends their shape to the front.
    return key._replace(at=at) if at and places[-1] - places[0] < len(places) else key


def _window(emit: Emitter, x: Value, axis: int, item: slice) -> list[Slice]:
    bounds = item.start, item.stop, 1 if item.step is None else item.step
    start, stop, step = (None if bound is None else integer(bound, "a slice's bound") for bound in bounds)
    emit.require(negation(equal(step, 0)), "the step of a slice cannot be zero")  # type: ignore[arg-type]
    is_flip = (start, stop, step) == (None, None, -1)  # whose length is then seen to stay the same
    sliced = emit.flip(x, axis) if is_flip else emit.slice(x, axis, start, stop, step)  # type: ignore[arg-type]
    return [] if sliced is x else [emit.producers[sliced].op]  # type: ignore[list-item]


def _overwritten(emit: Emitter, x: Value, new: Value, windows: Sequence[Slice]) -> Value:
    """By concatenation where it can be, so that a resize writes straight into its place on a canvas."""
    if not windows:
        return new
    window, *inner = windows
    axis, length = window.axis, x.shape[window.axis]
    new = _overwritten(emit, emit.add(window, x), new, inner)
    if isinstance(window.step, Expr):
        raise ResampleError("a slice that is written needs a step that is the same in every call")
    start: Dim = window.start
    if window.step < 0:
        new, start = emit.flip(new, axis), window.start + window.step * (window.size - 1)
    start = select(equal(window.size, 0), minimum(length, 0), start)
    if abs(window.step) > 1:
        return scatters.overwritten(emit, x, new, [Slice(axis, window.size, start, abs(window.step))])
    stop = start + window.size
    parts = [emit.add(Slice(axis, start), x), new, emit.add(Slice(axis, length - stop, stop), x)]
    return emit.expand(emit.concat([part for part in parts if part.shape[axis] != 0] or [new], axis), x.shape)


def _masked(emit: Emitter, x: Value, items: list[Any], new: Value) -> Value:
    """One mask, after whole axes, and values that are the same for all that it picks."""
    *before, mask = items
    are_whole = all(item is ... or item == slice(None) for item in before)
    first = x.rank - mask.rank if ... in before else len(before)
    trailing = x.rank - first - mask.rank if _is_mask(mask) else -1
    if not are_whole or trailing < 0 or new.rank > trailing:
        raise ResampleError("only one mask is traced, and only one number or pixel for it; use np.where")
    for axis, length in enumerate(mask.shape, first):
        emit.require(equal(length, x.shape[axis]), f"the mask does not have the length of axis {axis}")
    chosen = emit.add(Where(), emit.reshape(mask, (*mask.shape, *[1] * trailing)), new, x)
    return emit.expand(chosen, x.shape)

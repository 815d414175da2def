"""The check that a model is still as it was traced. It runs before every call, so it is one expression.

    not c0() and type(inputs[0]) in c1 and (c2[c3] is c4 or c5(c2[c3], c4)) and not len(c2[c6]) and ...

Every object and key is a variable, so no text of the model's becomes code.
"""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from types import CellType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.hooks import RemovableHandle

from resample_ir.frontend.torch.capture.authors import Author, author_of
from resample_ir.frontend.torch.capture.example import plain, subclass_of
from resample_ir.frontend.torch.capture.holders import ABSENT, Attributes, Holder, Namespace, Slot
from resample_ir.frontend.torch.capture.modes import Modes, autocast_types
from resample_ir.frontend.torch.capture.reach import ATOMS, HOOK_TABLES, Reach
from resample_ir.support.hosts import host_view

# Up to here, comparing a tensor's values costs about what reading its version does.
MOST_COMPARED_BYTES = 4096
_MOST_FILTER_TAPS = 4096


class Condition(NamedTuple):
    subject: str  # what has changed when it fails
    template: str  # Python, in which `{n}` is object `n`
    objects: tuple[Any, ...]
    is_guess: bool = False  # whether it is about something that the model's code does not name


def compiled(conditions: Iterable[Condition]) -> Callable[[Sequence[Any]], bool]:
    variables: dict[int, tuple[str, Any]] = {}

    def variable(value: Any) -> str:
        return variables.setdefault(id(value), (f"c{len(variables)}", value))[0]

    test = " and ".join(f"({x.template.format(*map(variable, x.objects))})" for x in conditions) or "True"
    # What has been deleted, or replaced by a thing of another kind, raises.
    source = f"def holds(inputs):\n try: return {test}\n except Exception: return False"
    namespace = dict(variables.values())
    exec(source, namespace)
    holds: Callable[[Sequence[Any]], bool] = namespace["holds"]
    return holds


def on_modes(modes: Modes, with_grad: bool) -> Iterator[Condition]:
    if modes.autocast:
        yield Condition("autocast", "{0}() == {1}", (autocast_types, modes.autocast))
    else:
        yield Condition("autocast", "not {0}()", (torch._C._is_any_autocast_enabled,))
    yield Condition("the default dtype", "{0}() is {1}", (torch.get_default_dtype, modes.default_dtype))
    if with_grad:
        yield Condition("grad mode", "{0}() is {1}", (torch.is_grad_enabled, modes.grad))
        yield Condition("inference mode", "{0}() is {1}", (torch.is_inference_mode_enabled, modes.inference))


def on_state(reach: Reach, written: Collection[Slot], rebindable: Collection[Slot]) -> Iterator[Condition]:
    """Every slot that the model may have read and has not `written` holds the same, or a tensor like it."""
    filled = {slot.holder for slot in written}
    growing = {slot.holder for slot in written if slot.before is ABSENT}
    # A list of numbers, or an empty table, is compared by value through its slot, so an equal one will do.
    by_value = {id(x.container): x for x in reach.holders if x not in filled and _is_plain(x)}
    held = {id(slot.before) for slot in reach.slots() if slot not in written}
    hookless = []
    for holder in reach.holders:
        slots = [x for key in holder.used if (x := Slot(holder, key)) not in written]
        is_guess = not any(owner is None or reach.is_named(owner) for owner in holder.owners)
        if isinstance(holder, Namespace):
            yield from _on_new_names(holder, slots)
        elif id(holder.container) in by_value:
            if id(holder.container) not in held:
                objects = holder.container, copy.copy(holder.container)
                yield Condition(holder.path, "{0} == {1}", objects, is_guess)
            continue
        elif holder not in growing:
            yield _on_keys(holder)._replace(is_guess=is_guess)
        for slot in filter(_may_change, slots):
            if slot.key in HOOK_TABLES and not slot.before:
                hookless.append(slot.before)
            else:
                condition = _on_slot(slot, id(slot.before) in by_value, slot in rebindable)
                yield condition._replace(is_guess=not reach.is_named(slot))
    if hookless:
        yield Condition(
            "a hook", "{0}.next_id == {1}.hooks_made or {1}()", (RemovableHandle, _Hookless(hookless))
        )


class _Hookless:
    """Whether tables of hooks are still empty. They need a look only once PyTorch has made another hook."""

    def __init__(self, tables: Sequence[Any]) -> None:
        self._tables, self.hooks_made = tables, RemovableHandle.next_id

    def __call__(self) -> bool:
        hooks_made = RemovableHandle.next_id
        if any(self._tables):
            return False
        self.hooks_made = hooks_made
        return True


def _is_plain(holder: Holder) -> bool:
    """The names in a dict are checked one by one, since some may be no business of the model's."""
    if isinstance(holder, Namespace) or (holder.used and isinstance(holder.container, dict)):
        return False
    return not holder.used or all(isinstance(x, ATOMS) for x in holder.before.values())


def _may_change(slot: Slot) -> bool:
    """Nobody rebinds an imported module, or a method of a library's class."""
    container, value = slot.holder.container, slot.before
    if value is ABSENT or isinstance(value, ModuleType) or isinstance(container, set):
        return False
    is_method = isinstance(container, type) and hasattr(value, "__get__")
    return not is_method or author_of(container.__module__) is Author.USER


def _on_keys(holder: Holder) -> Condition:
    container = holder.container
    if isinstance(container, dict | set):
        return Condition(f"the keys of {holder.path}", "[*{0}] == {1}", (container, [*container]))
    return Condition(holder.path, "len({0}) == {1}", (container, len(container)))


def _on_new_names(holder: Namespace, slots: Sequence[Slot]) -> Iterator[Condition]:
    """A new attribute may hide that of the class, or be found by a `hasattr`. Globals have no path."""
    absent = frozenset(slot.key for slot in slots if slot.before is ABSENT)
    if absent and holder.path and not isinstance(holder, Attributes):
        objects = holder.container, len(holder.before), absent
        yield Condition(f"the attributes of {holder.path}", "len({0}) == {1} or {2}.isdisjoint({0})", objects)


def _on_slot(slot: Slot, is_plain: bool, is_rebindable: bool) -> Condition:
    container, value, read = slot.holder.container, slot.before, "{0}[{1}]"
    if isinstance(container, type):
        container = vars(container)
    elif isinstance(container, CellType):
        read = "{0}.cell_contents"
    elif isinstance(slot.holder, Attributes):
        read = "getattr({0}, {1})"
    if is_plain:
        return Condition(slot.path, f"{read} == {{2}}", (container, slot.key, copy.copy(value)))
    if is_rebindable or isinstance(value, (*ATOMS, tuple)):
        objects = container, slot.key, value, _has_the_type_of if is_rebindable else _equal
        return Condition(slot.path, f"{read} is {{2}} or {{3}}({read}, {{2}})", objects)
    return Condition(slot.path, f"{read} is {{2}}", (container, slot.key, value))


def _has_the_type_of(a: Any, b: torch.Tensor) -> bool:
    return subclass_of(a) is subclass_of(b) and a.dtype is b.dtype and a.shape == b.shape


def _equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_equal, a, b))
    return a is b or (isinstance(a, ATOMS) and repr(a) == repr(b))


def is_filter(tensor: torch.Tensor) -> bool:
    """Whether it is shaped like the filter of a blur, which is compiled only as a constant."""
    return tensor.ndim > 2 and tensor.shape[1] == 1 and tensor.shape[1:].numel() <= _MOST_FILTER_TAPS


def on_values(path: str, array: Any) -> Condition:
    """A tensor or a NumPy array that is folded into the graph has not changed.

    A write through `.data`, through NumPy or in inference mode leaves a tensor's version as it was.
    """
    if isinstance(array, np.ndarray):
        is_dense = array.flags.c_contiguous and array.nbytes > MOST_COMPARED_BYTES  # which spares a copy
        return Condition(
            path, "{1}.startswith({0})" if is_dense else "{0}.tobytes() == {1}", (array, array.tobytes())
        )
    same_memory = "{0}.data_ptr() == {1} and not {0}.requires_grad"
    is_cheap = array.nbytes <= MOST_COMPARED_BYTES or is_filter(array)
    if array.is_cpu and (is_cheap or array.is_inference()):
        view = (
            host_view(plain(array).detach().reshape(-1).view(torch.uint8)) if array.is_contiguous() else None
        )
        if view is not None:
            objects = array, array.data_ptr(), view, view.tobytes()
            return Condition(path, same_memory + " and {2}.tobytes() == {3}", objects)
    if array.is_inference():
        return Condition(path, same_memory + " and {0}.equal({2})", (array, array.data_ptr(), array.clone()))
    return Condition(
        path, same_memory + " and {0}._version == {2}", (array, array.data_ptr(), array._version)
    )

"""The check that a model is still as it was traced. It runs before every call, so it is one expression.

    not c0() and type(inputs[0]) in c1 and (c2[c3] is c4 or c5(c2[c3], c4)) and not len(c2[c6]) and ...

Every object and key is a variable, so no text of the model's becomes code.
"""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import CellType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from resample_ir.frontend.tracing.authors import Author, author_of
from resample_ir.frontend.tracing.holders import ABSENT, Attributes, Holder, Namespace, Slot
from resample_ir.frontend.tracing.reach import Reach

_MOST_COPIED_BYTES = 4096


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


def on_state(
    reach: Reach, written: Collection[Slot], likeness: Mapping[Slot, Callable[[Any, Any], bool] | None]
) -> Iterator[Condition]:
    """Every slot that the model may have read and has not `written` holds the same.

    `likeness` has the slots for which a like value will do, each with its test, or with None for no check.
    """
    filled = {slot.holder for slot in written}
    growing = {slot.holder for slot in written if slot.before is ABSENT}
    # A list of numbers, or an empty table, is compared by value through its slot, so an equal one will do.
    by_value = {id(x.container): x for x in reach.holders if x not in filled and _is_plain(x, reach.atoms)}
    held = {id(slot.before) for slot in reach.slots() if slot not in written}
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
            if (is_like := likeness.get(slot)) or slot not in likeness:
                if is_like is None and isinstance(slot.before, (*reach.atoms, tuple)):
                    is_like = partial(_equal, reach.atoms)
                condition = _on_slot(slot, id(slot.before) in by_value, is_like)
                yield condition._replace(is_guess=not reach.is_named(slot))


def _is_plain(holder: Holder, atoms: tuple[type, ...]) -> bool:
    """The names in a dict are checked one by one, since some may be no business of the model's."""
    if isinstance(holder, Namespace) or (holder.used and isinstance(holder.container, dict)):
        return False
    return not holder.used or all(isinstance(x, atoms) for x in holder.before.values())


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


def _on_slot(slot: Slot, is_plain: bool, is_like: Callable[[Any, Any], bool] | None) -> Condition:
    container, value, read = slot.holder.container, slot.before, "{0}[{1}]"
    if isinstance(container, type):
        container = vars(container)
    elif isinstance(container, CellType):
        read = "{0}.cell_contents"
    elif isinstance(slot.holder, Attributes):
        read = "getattr({0}, {1})"
    if is_plain:
        return Condition(slot.path, f"{read} == {{2}}", (container, slot.key, copy.copy(value)))
    if is_like:
        objects = container, slot.key, value, is_like
        return Condition(slot.path, f"{read} is {{2}} or {{3}}({read}, {{2}})", objects)
    return Condition(slot.path, f"{read} is {{2}}", (container, slot.key, value))


def _equal(atoms: tuple[type, ...], a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(partial(_equal, atoms), a, b))
    return a is b or (isinstance(a, atoms) and repr(a) == repr(b))


def on_array(path: str, array: np.ndarray[Any, Any]) -> Condition:
    """One that is folded into the graph has not changed."""
    is_dense = array.flags.c_contiguous and array.nbytes > _MOST_COPIED_BYTES  # which spares a copy
    template = "{1}.startswith({0})" if is_dense else "{0}.tobytes() == {1}"
    return Condition(path, template, (array, array.tobytes()))

"""The Python state that a model can reach: its attributes, closures and globals, and what those hold.

Only the names that its code mentions are followed, and only for code that runs. So a model that keeps its
trainer or a logger in an attribute is not tied to those. Each function is noted as it is entered, which is
before it can change anything.
"""

import argparse
import contextlib
import dataclasses
import enum
import functools
import random
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from resample_ir.frontend.tracing.authors import Author, author_of, calls_seen_by, names_in
from resample_ir.frontend.tracing.generators import GENERATOR_TYPES, Generator
from resample_ir.frontend.tracing.holders import ABSENT, Attributes, Holder, ModuleNamespace, Namespace, Slot
from resample_ir.support.hosts import is_torch

_MEMOIZED = type(functools.cache(len))
_RECORDS = (types.SimpleNamespace, argparse.Namespace)
_REFLECTION = frozenset({"getattr", "vars", "__dict__"})
_MOST_ITEMS_ENTERED = 1024  # a longer container is data, such as a list of files, and is compared as a whole
# The attributes through which a callable leads to others.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    types.BuiltinMethodType: ("__self__",),
    types.MethodWrapperType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    functools.cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    _MEMOIZED: ("__wrapped__",),
}


class Reach:
    atoms: tuple[type, ...] = (type(None), int, float, complex, str, bytes, range, enum.Enum, np.generic)
    generator_types: tuple[type, ...] = GENERATOR_TYPES
    layer_types: tuple[type, ...] = ()  # a framework's, whose attributes its own code reads
    most_copied_bytes: float = 1 << 20  # of an array, to tell whether it is written

    def __init__(self, model: Any) -> None:
        self.holders: list[Holder] = []
        self.arrays: dict[int, tuple[str, Any]] = {}  # by id, tensors and NumPy arrays with their paths
        self.memoized: list[Any] = []
        self.names: set[str] = set()  # all that the code which ran mentions, but for machinery
        self.ran_random = False
        self._own_generators: list[Generator] = []
        self._global_generators = [Generator("Python's random", random), Generator("numpy.random", np.random)]
        self._array_copies: list[tuple[Any, Any]] = []
        self._own_names: set[str] = set()  # without those of torch's layers
        self._seen: dict[int, Any] = {}
        self._ran: dict[types.CodeType, Author] = {}
        self._waiting: dict[types.CodeType, list[types.FunctionType]] = defaultdict(list)
        self._namespaces: list[tuple[Holder, set[str]]] = []  # each with the names that apply to it
        self._by_container: dict[int, Holder] = {}
        self._visit(model, "self", None)

    def author_of(self, module_name: str) -> Author:
        return author_of(module_name)

    @property
    def generators(self) -> list[Generator]:
        """The global ones only if the model may draw from them, since another thread may."""
        may_draw = self.ran_random or any("rand" in name for name in self.names)
        return [*self._global_generators * may_draw, *self._own_generators]

    def watching(self) -> contextlib.AbstractContextManager[None]:
        return calls_seen_by(self.enter)

    def restore(self) -> None:
        for holder in self.holders:
            if slots := self.changes(holder, holder.before):
                holder.restore(slots)
        for generator in self.generators:
            generator.restore()

    def has_written_arrays(self) -> bool:
        return any(array.tobytes() != values.tobytes() for array, values in self._array_copies)

    def restore_arrays(self) -> None:
        """NumPy's writes cannot be watched, so this is only for a model that is known to keep state."""
        for array, values in self._array_copies:
            np.copyto(array, values)

    def changes(self, holder: Holder, since: dict[Any, Any]) -> list[Slot]:
        """Those that the model may have made. What it does not name may be another thread's."""
        return [x for x in holder.changes(since) if self.is_named(x) or _is_set_without_a_name(x)]

    def written(self) -> list[Slot]:
        return [slot for holder in self.holders for slot in self.changes(holder, holder.before)]

    def slots(self) -> Iterator[Slot]:
        return (Slot(holder, key) for holder in self.holders for key in holder.used if key in holder.before)

    def is_named(self, slot: Slot, within: frozenset[Holder] = frozenset()) -> bool:
        """Whether the code spells out each name on some way to it. Otherwise it may well never be read."""
        holder, key = slot
        is_new_or_layer = slot.before is ABSENT or isinstance(slot.before, self.layer_types)
        if isinstance(key, str) and not (key in self.names or key == "cell_contents" or is_new_or_layer):
            return False
        ways = () if holder in within else holder.owners
        return any(owner is None or self.is_named(owner, within | {holder}) for owner in ways)

    def is_ever_loaded(self, name: str) -> bool:
        """Whether any of the code may read an attribute or a global of that name."""
        own = [code for code, author in self._ran.items() if author is not Author.MACHINERY]
        return any(name in names_in(x, "LOAD_") for x in own if name in (*x.co_names, *x.co_consts))

    def enter(self, frame: types.FrameType, *event: Any) -> None:
        code = frame.f_code
        if code not in self._ran:
            self._ran[code] = self.author_of(str(frame.f_globals.get("__name__")))
            self.ran_random |= frame.f_globals is vars(random)
            self._note(frame, self._ran[code])
            for function in self._waiting.pop(code, ()):
                self._visit_function(function)
        may_reflect = self._ran[code] in (Author.USER, Author.LIBRARY) or frame.f_globals is vars(dataclasses)
        if may_reflect and not _REFLECTION.isdisjoint(code.co_names):
            self._use_all_attributes(frame)

    def _note(self, frame: types.FrameType, author: Author) -> None:
        code = frame.f_code
        if author is Author.MACHINERY or code.co_name == "<module>":
            return
        constants = (x for value in code.co_consts for x in (value if type(value) is tuple else [value]))
        names = {code.co_name, *code.co_names, *(x for x in constants if isinstance(x, str))}
        self.names |= names
        if author is not Author.LAYERS:
            self._own_names |= names
        if author is Author.USER:
            self._use(self._globals(frame), names_in(code, "_GLOBAL"))
        elif author is Author.LIBRARY:
            self.memoized += (x for name in names if isinstance(x := frame.f_globals.get(name), _MEMOIZED))
        for holder, applying in list(self._namespaces):
            if names <= applying:
                self._use(holder, names)

    def _use_all_attributes(self, frame: types.FrameType) -> None:
        """Of whatever the function has at hand, since it computes the names that it reads."""
        names = frame.f_code.co_names
        values = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
        values += [attributes.get(name) for x in values if (attributes := namespace_of(x)) for name in names]
        for value in values:
            holder = self._by_container.get(id(namespace_of(value))) or self._by_container.get(id(value))
            if isinstance(holder, Namespace) and holder.path and not isinstance(value, type):
                self._use(holder, (key for key in holder.before if not key.startswith("_")))

    def _globals(self, frame: types.FrameType) -> Holder:
        return self._by_container.get(id(frame.f_globals)) or self._add(Namespace("", frame.f_globals), None)

    def _add(self, holder: Holder, owner: Slot | None) -> Holder:
        self.holders.append(holder)
        self._by_container[id(holder.container)] = holder
        holder.owners.append(owner)
        return holder

    def _use(self, holder: Holder, keys: Iterable[Any]) -> None:
        new = dict.fromkeys(key for key in keys if key not in holder.used)
        holder.used |= new
        for key, value in holder.before.items() if new else ():
            if key in new and not isinstance(value, self.atoms):
                self._visit(value, (slot := Slot(holder, key)).path, slot)

    def _add_namespace(self, holder: Holder, owner: Slot | None, is_torchs: bool) -> Holder:
        names = self.names if is_torchs else self._own_names
        holder = self._by_container.get(id(holder.container)) or self._add(holder, owner)
        self._namespaces.append((holder, names))
        self._use(holder, names)
        return holder

    def _visit(self, value: Any, path: str, owner: Slot | None) -> None:
        if isinstance(value, self.atoms):
            return
        if id(value) in self._seen:
            holder = self._by_container.get(id(value)) or self._by_container.get(id(namespace_of(value)))
            if holder and owner not in holder.owners:
                holder.owners.insert(0, owner)
            return
        self._seen[id(value)] = value
        if isinstance(value, np.ndarray) or is_torch(value):
            self.arrays[id(value)] = path, value
            if (
                isinstance(value, np.ndarray)
                and value.flags.writeable
                and value.nbytes <= self.most_copied_bytes
            ):
                self._array_copies.append((value, value.copy()))
        elif isinstance(value, self.generator_types) and not isinstance(value, random.SystemRandom):
            self._own_generators.append(Generator(path, value))
        elif isinstance(value, tuple | frozenset):
            for number, item in enumerate(value if len(value) <= _MOST_ITEMS_ENTERED else ()):
                self._visit(item, f"{path}.{number}", owner)
        elif isinstance(value, dict | list | deque | set):
            holder = self._by_container.get(id(value)) or self._add(Holder(path, value), owner)
            self._use(holder, holder.before if len(value) <= _MOST_ITEMS_ENTERED else ())
        elif isinstance(value, types.FunctionType):
            if value.__code__ in self._ran:
                self._visit_function(value)
            else:
                self._waiting[value.__code__].append(value)
        elif type(value) in _WRAPPERS:
            if isinstance(value, types.BuiltinMethodType):  # which the model may know by another name
                self.names.add(value.__name__)
            self.memoized += [value] if isinstance(value, _MEMOIZED) else []
            for attribute in _WRAPPERS[type(value)]:
                self._visit(getattr(value, attribute), path, owner)
        elif isinstance(value, types.ModuleType):
            if self.author_of(value.__name__) is Author.USER:
                self._add_namespace(Namespace(path, vars(value)), None, is_torchs=False)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_object(value, path, owner)

    def _visit_function(self, function: types.FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._by_container and name != "__class__":
                self._use(self._add(Attributes(name, cell, keys=("cell_contents",)), None), ["cell_contents"])
        self._visit(function.__defaults__, function.__name__, None)
        self._visit(function.__kwdefaults__, function.__name__, None)

    def _visit_class(self, kind: type) -> None:
        if self.author_of(kind.__module__) in (Author.USER, Author.LIBRARY):
            self._add_namespace(Attributes(kind.__name__, kind), None, issubclass(kind, self.layer_types))
            for base in kind.__bases__:
                self._visit(base, "", None)

    def _visit_object(self, value: Any, path: str, owner: Slot | None) -> None:
        kind, attributes = type(value), namespace_of(value)
        author = self.author_of(kind.__module__)
        self._visit(kind, "", None)
        if author is not Author.MACHINERY or kind in _RECORDS or dataclasses.is_dataclass(kind):
            if attributes is not None:
                self._add_namespace(Namespace(path, attributes), owner, author is Author.LAYERS)
            members = (x for base in kind.__mro__ for x in vars(base).values())
            if keys := tuple(x.__name__ for x in members if isinstance(x, types.MemberDescriptorType)):
                self._add_namespace(Attributes(path, value, keys=keys), owner, author is Author.LAYERS)


def _is_set_without_a_name(slot: Slot) -> bool:
    return isinstance(slot.holder, ModuleNamespace) or is_torch(slot.current)


def namespace_of(value: Any) -> dict[str, Any] | None:
    """Without asking a `__getattr__`, which is the user's code."""
    return vars(value) if type(value).__dictoffset__ and not isinstance(value, type) else None

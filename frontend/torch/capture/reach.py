"""The Python state that a model can reach: its attributes, closures and globals, and what those hold.

Only the names that its code mentions are followed, and only for code that runs. So a model that keeps its
trainer or a logger in an attribute is not tied to those. Each function is noted as it is entered, which is
before it can change anything.
"""

import argparse
import contextlib
import dis
import enum
import functools
import random
import sys
import sysconfig
import types
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from resample_ir.frontend.torch.capture.generators import GENERATOR_TYPES, Generator
from resample_ir.frontend.torch.capture.holders import Attributes, Holder, ModuleNamespace, Namespace, Slot
from resample_ir.frontend.traced import TracedGraph

ATOMS = (type(None), int, float, complex, str, bytes, range, enum.Enum, np.generic, torch.dtype, torch.device)
_MEMOIZED = type(functools.cache(len))
_MODULE_CALL = torch.nn.Module._call_impl.__code__
_GLOBAL_HOOKS = [name for name in _MODULE_CALL.co_names if name.startswith("_global_")]
HOOK_TABLES = {*_GLOBAL_HOOKS, *(name for name in vars(torch.nn.Module()) if "_hooks" in name)}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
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


class Author(enum.Enum):
    USER = enum.auto()
    LIBRARY = enum.auto()  # its globals are its own business
    LAYERS = enum.auto()  # torch's modules and functions, whose names are those of its own objects
    MACHINERY = enum.auto()  # the rest of torch, the standard library, and this package


@functools.cache
def author_of(module_name: str) -> Author:
    package, file = (
        module_name.partition(".")[0],
        getattr(sys.modules.get(module_name), "__file__", None) or "",
    )
    if package == "torch":
        return Author.LAYERS if module_name.startswith(("torch.nn.", "torch.ao.")) else Author.MACHINERY
    if package == "resample_ir":
        return Author.MACHINERY
    if {"site-packages", "dist-packages"} & set(Path(file).parts):
        return Author.LIBRARY
    is_standard = package in sys.builtin_module_names or file.startswith(_STANDARD_LIBRARY)
    return Author.MACHINERY if is_standard else Author.USER


@contextlib.contextmanager
def calls_seen_by(observer: Callable[..., None] | None) -> Iterator[None]:
    """In this thread. A debugger or a measure of coverage has to wait meanwhile."""
    previous = sys.gettrace()
    sys.settrace(observer)
    try:
        yield
    finally:
        sys.settrace(previous)


class Reach:
    def __init__(self, model: Any) -> None:
        self.holders: list[Holder] = []
        self.arrays: dict[int, tuple[str, Any]] = {}  # by id, tensors and NumPy arrays with their paths
        self.generators = [Generator("Python's random", random), Generator("numpy.random", np.random)]
        self.memoized: list[Any] = []
        self.layers_run: list[torch.nn.Module] = []
        self.names: set[str] = set()  # all that the code which ran mentions, but for machinery
        self.ran_random = False
        self._own_names: set[str] = set()  # without those of torch's layers
        self._seen: dict[int, Any] = {}
        self._ran: set[types.CodeType] = set()
        self._waiting: dict[types.CodeType, list[types.FunctionType]] = defaultdict(list)
        self._namespaces: list[tuple[Holder, set[str]]] = []  # each with the names that apply to it
        self._by_container: dict[int, Holder] = {}
        self._visit(model, "self")

    def watching(self) -> contextlib.AbstractContextManager[None]:
        return calls_seen_by(self._enter)

    def restore(self) -> None:
        for holder in self.holders:
            holder.restore()
        for generator in self.generators:
            generator.restore()

    def written(self) -> list[Slot]:
        return [slot for holder in self.holders for slot in holder.changes(holder.before)]

    def slots(self) -> Iterator[Slot]:
        return (Slot(holder, key) for holder in self.holders for key in holder.used if key in holder.before)

    def _enter(self, frame: types.FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if code is _MODULE_CALL:
            self.layers_run.append(layer := frame.f_locals["self"])
            self._visit(layer, type(layer).__name__)
            self._use(self._globals(frame), _GLOBAL_HOOKS)
        if code not in self._ran:
            self._ran.add(code)
            self.ran_random |= frame.f_globals is vars(random)
            self._note(frame, author_of(str(frame.f_globals.get("__name__"))))
            for function in self._waiting.pop(code, ()):
                self._visit_function(function)

    def _note(self, frame: types.FrameType, author: Author) -> None:
        code = frame.f_code
        if author is Author.MACHINERY or code.co_name == "<module>":
            return
        names = {code.co_name, *code.co_names, *(x for x in code.co_consts if isinstance(x, str))}
        self.names |= names
        if author is not Author.LAYERS:
            self._own_names |= names
        if author is Author.USER:
            used = (x.argval for x in dis.get_instructions(code) if x.opname.endswith("_GLOBAL"))
            self._use(self._globals(frame), used)
            if "getattr" in names and (
                owner := self._by_container.get(id(_namespace(frame.f_locals.get("self"))))
            ):
                self._use(owner, (key for key in owner.before if not key.startswith("_")))
        elif author is Author.LIBRARY:
            self.memoized += (x for name in names if isinstance(x := frame.f_globals.get(name), _MEMOIZED))
        for holder, applying in list(self._namespaces):
            if names <= applying:
                self._use(holder, names)

    def _globals(self, frame: types.FrameType) -> Holder:
        return self._by_container.get(id(frame.f_globals)) or self._add(Namespace("", frame.f_globals))

    def _add(self, holder: Holder) -> Holder:
        self.holders.append(holder)
        self._by_container[id(holder.container)] = holder
        return holder

    def _use(self, holder: Holder, keys: Iterable[Any]) -> None:
        new = dict.fromkeys(key for key in keys if key not in holder.used)
        holder.used |= new
        for key, value in holder.before.items() if new else ():
            if key in new and not isinstance(value, ATOMS):
                self._visit(value, Slot(holder, key).path)

    def _add_namespace(self, holder: Holder, is_torchs: bool) -> None:
        names = self.names if is_torchs else self._own_names
        holder = self._by_container.get(id(holder.container)) or self._add(holder)
        self._namespaces.append((holder, names))
        self._use(holder, names)

    def _visit(self, value: Any, path: str) -> None:
        if isinstance(value, ATOMS) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.Tensor | np.ndarray):
            self.arrays[id(value)] = path, value
        elif isinstance(value, GENERATOR_TYPES) and not isinstance(value, random.SystemRandom):
            self.generators.append(Generator(path, value))
        elif isinstance(value, tuple | frozenset):
            for number, item in enumerate(value):
                self._visit(item, f"{path}.{number}")
        elif isinstance(value, dict | list | deque | set):
            holder = self._by_container.get(id(value)) or self._add(Holder(path, value))
            self._use(holder, holder.before)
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
                self._visit(getattr(value, attribute), path)
        elif isinstance(value, types.ModuleType):
            if author_of(value.__name__) is Author.USER:
                self._add_namespace(Namespace(path, vars(value)), is_torchs=False)
        elif isinstance(value, type):
            self._visit_class(value)
        else:
            self._visit_object(value, path)

    def _visit_function(self, function: types.FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if id(cell) not in self._by_container and name != "__class__":
                self._use(self._add(Attributes(name, cell, keys=("cell_contents",))), ["cell_contents"])
        self._visit(function.__defaults__, function.__name__)
        self._visit(function.__kwdefaults__, function.__name__)

    def _visit_class(self, kind: type) -> None:
        if author_of(kind.__module__) in (Author.USER, Author.LIBRARY):
            self._add_namespace(Attributes(kind.__name__, kind), issubclass(kind, torch.nn.Module))
            for base in kind.__bases__:
                self._visit(base, "")

    def _visit_object(self, value: Any, path: str) -> None:
        kind, attributes = type(value), _namespace(value)
        self._visit(kind, "")
        if isinstance(value, torch.nn.Module):
            self._add_namespace(ModuleNamespace(path, attributes), is_torchs=True)
        elif attributes and isinstance(graph := attributes.get("_graph"), TracedGraph):
            self._visit(graph.model.function, path)  # a compiled module, which stands for its model
        elif author_of(kind.__module__) is not Author.MACHINERY or kind in (
            types.SimpleNamespace,
            argparse.Namespace,
        ):
            is_torchs = author_of(kind.__module__) is Author.LAYERS
            if attributes is not None:
                self._add_namespace(Namespace(path, attributes), is_torchs)
            members = (x for base in kind.__mro__ for x in vars(base).values())
            if keys := tuple(x.__name__ for x in members if isinstance(x, types.MemberDescriptorType)):
                self._add_namespace(Attributes(path, value, keys=keys), is_torchs)


def _namespace(value: Any) -> dict[str, Any] | None:
    """Without asking a `__getattr__`, which is the user's code."""
    return vars(value) if type(value).__dictoffset__ and not isinstance(value, type) else None

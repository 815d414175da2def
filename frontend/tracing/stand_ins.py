"""Stand-ins for the globals that would make a plain number of a symbolic one, such as `int`.

Python makes `int(x)` give a real integer whatever `x` says, so the name has to mean something else while
code is traced. Other threads may meet a stand-in meanwhile, so it treats plain values as the original does.
"""

import dis
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from resample_ir.frontend.tracing.authors import names_in
from resample_ir.frontend.tracing.holders import ABSENT
from resample_ir.support.forks import kept_across_forks

_one_at_a_time = kept_across_forks(threading.RLock())


class StandIns:
    """Within the block, `enter` is to be told of each frame before it runs.

    `table` goes by the originals, and `applies_to` by the name of a frame's module.
    """

    def __init__(self, table: Mapping[Any, Any], applies_to: Callable[[str], bool]) -> None:
        self._applies_to = applies_to
        self._by_id = {id(original): stand_in for original, stand_in in table.items()}
        self._entered: set[CodeType] = set()
        self._replaced: list[tuple[dict[str, Any], str, Any]] = []

    def __enter__(self) -> "StandIns":
        _one_at_a_time.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        for namespace, name, original in self._replaced:
            if original is ABSENT:
                del namespace[name]
            else:
                namespace[name] = original
        self._entered, self._replaced = set(), []
        _one_at_a_time.release()

    def enter(self, frame: FrameType, *event: Any) -> None:
        code, namespace = frame.f_code, frame.f_globals
        if code in self._entered:
            return
        self._entered.add(code)
        if not self._applies_to(str(namespace.get("__name__"))):
            return
        for name in dict.fromkeys(names_in(code, "LOAD_GLOBAL")):
            stand_in = self._by_id.get(id(namespace.get(name, frame.f_builtins.get(name))))
            if stand_in is None:
                continue
            if not any(_tests_identity(x, name, stand_in) for x in _code_in(namespace, code)):
                self._replaced.append((namespace, name, namespace.get(name, ABSENT)))
                namespace[name] = stand_in


def _code_in(namespace: dict[str, Any], entered: CodeType) -> Iterator[CodeType]:
    """That of a module's functions and methods."""
    values = list(namespace.values())
    values += [x for kind in values if issubclass(type(kind), type) for x in vars(kind).values()]
    functions = (x.__func__ if type(x) in (staticmethod, classmethod) else x for x in values)
    pending = [
        entered,
        *(x.__code__ for x in functions if type(x) is FunctionType and x.__globals__ is namespace),
    ]
    while pending:
        yield (code := pending.pop())
        pending += (x for x in code.co_consts if type(x) is CodeType)


@lru_cache(maxsize=2**14)
def _tests_identity(code: CodeType, name: str, stand_in: Any) -> bool:
    """As `type(x) is int` and `kind is np.uint8` do, which is the one test that a stand-in cannot pass."""
    steps = list(dis.get_instructions(code)) if name in code.co_names else []
    replaced = vars(stand_in) if isinstance(stand_in, ModuleType) else ()
    return any(
        (a.opname, a.argval) == ("LOAD_GLOBAL", name)
        and (
            b.opname == "IS_OP" or (b.opname == "LOAD_ATTR" and b.argval in replaced and c.opname == "IS_OP")
        )
        for a, b, c in zip(steps, steps[1:], steps[2:], strict=False)
    )


def module_stand_in(module: ModuleType, members: Mapping[str, Any]) -> ModuleType:
    """It has `members`, and takes all else from `module`."""
    stand_in = ModuleType(module.__name__)
    vars(stand_in).update(members, __getattr__=partial(getattr, module))
    return stand_in


def type_stand_in(kind: type, convert: Callable[..., Any]) -> type:
    """It passes for the number type `kind`. Calling it calls `convert`, which may give `NotImplemented`."""

    class StandIn(type):
        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            converted = convert(*arguments) if len(arguments) == 1 and not options else NotImplemented
            return kind(*arguments, **options) if converted is NotImplemented else converted

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, kind)

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(other, kind)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is kind

        def __hash__(cls) -> int:
            return hash(kind)

    members = {} if issubclass(kind, np.generic) else {"dtype": np.dtype(kind)}  # so that it names a dtype
    return StandIn(kind.__name__, (kind,), {"__module__": kind.__module__, **members})

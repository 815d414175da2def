"""Machine code in this process, by what it is made from. It is compiled only if the disk does not have it."""

import hashlib
import marshal
from collections.abc import Callable, Hashable
from dataclasses import field
from functools import lru_cache
from typing import Any

from resample_ir.backends.llvm.core.fingerprint import fingerprint
from resample_ir.backends.llvm.core.jit import Code, MappedObject
from resample_ir.backends.llvm.core.spelling import full_name, spell
from resample_ir.ir.loops.target import Target
from resample_ir.support import disk_cache
from resample_ir.support.records import record

Emit = Callable[[Any, Target], tuple[Any, Any]]

# It is taken on import, to describe the source that is running and not a later edit or upgrade.
_COMPILER = fingerprint()


@record()
class _Request:
    emit: Emit
    spelling: str
    target: Target
    subject: Hashable = field(compare=False)

    def key(self, compiler: bytes) -> bytes:
        text = f"{full_name(self.emit)} {spell(self.target)} {self.spelling}"
        return hashlib.sha256(compiler + text.encode()).digest()

    def compile(self) -> bytes:
        module, facts = self.emit(self.subject, self.target)
        assert spell(marshal.loads(marshal.dumps(facts))) == spell(facts), f"{facts} cannot be stored"
        return marshal.dumps((facts, Code(module, self.target).loadable_object()))

    def fetch_or_compile(self) -> bytes:
        if _COMPILER is None:
            return self.compile()
        key = self.key(_COMPILER)
        if (product := disk_cache.read(key)) is None:
            product = self.compile()
            # If the source has changed, a module that was imported late may have come from the new one.
            if fingerprint() == _COMPILER:
                disk_cache.write(key, product)
        return product


class Loaded:
    """The code that `emit(subject, target)` makes. It stays in memory as long as this object lives.

    `emit` gives an LLVM module, and `facts` about it as nested tuples of strings and integers. It is a
    function at the top of a module, and depends on nothing but its arguments.
    """

    def __init__(self, request: _Request) -> None:
        self.facts, object_file = marshal.loads(request.fetch_or_compile())
        self._code = MappedObject(object_file)

    def address(self, function: str) -> int:
        return self._code.address(function)


class _RecentlyLoaded:
    """`lru_cache`, but subjects are the same only if they are spelled the same: 0.0 is not -0.0."""

    def __init__(self) -> None:
        self._recent = lru_cache(maxsize=256)(Loaded)
        self.cache_info, self.cache_clear = self._recent.cache_info, self._recent.cache_clear

    def __call__(self, emit: Emit, subject: Hashable, target: Target) -> Loaded:
        return self._recent(_Request(emit, spell(subject), target, subject))

    def __wrapped__(self, emit: Emit, subject: Hashable, target: Target) -> Loaded:
        return Loaded(_Request(emit, spell(subject), target, subject))


loaded = _RecentlyLoaded()

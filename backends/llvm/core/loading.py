"""Machine code in this process, by what it is made from."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

from resample_ir.backends.llvm.core.jit import Code
from resample_ir.ir.loops.target import Target


class Loaded:
    """The code that `emit(subject, target)` makes. It stays in memory as long as this object lives.

    `emit` gives an LLVM module, and `facts` about it as nested tuples of strings and integers.
    """

    def __init__(
        self, emit: Callable[[Any, Target], tuple[Any, Any]], subject: Hashable, target: Target
    ) -> None:
        module, self.facts = emit(subject, target)
        self._code = Code(module, target)

    def address(self, function: str) -> int:
        return self._code.address(function)


loaded = lru_cache(maxsize=256)(Loaded)

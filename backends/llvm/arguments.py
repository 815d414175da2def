"""The block of 64-bit integers through which a kernel learns its sizes, strides and tables."""

from typing import TypeAlias

from resample_ir.backends.llvm.builder import Builder, Pointer, Val
from resample_ir.ir.types import DType

Key: TypeAlias = tuple[str | int, ...]


class Arguments:
    """Gives each argument that an emitter asks for a place in the block. `keys` is the resulting layout."""

    def __init__(self, b: Builder, block: Pointer, buffers: Pointer) -> None:
        self._b, self._block, self._buffers = b, block, buffers
        self._places: dict[Key, Pointer] = {}
        self._integers: dict[Key, Val] = {}

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(self._places)

    def _place(self, key: Key) -> Pointer:
        if key not in self._places:
            self._places[key] = self._block + 8 * len(self._places)
        return self._places[key]

    def __call__(self, *key: str | int) -> Val:
        if key not in self._integers:
            with self._b.at_entry():
                self._integers[key] = self._place(key).load(DType.I64)
            self._integers[key].raw.name = ".".join(map(str, key))
        return self._integers[key]

    def table(self, *key: str | int) -> Pointer:
        with self._b.at_entry():
            pointer = self._place(key).load_pointer(constant=True)
        pointer.raw.name = ".".join(map(str, key))
        return pointer

    def buffer(self, name: str, written: bool = False) -> Pointer:
        """The first element that the access `name` touches."""
        number, offset = self(name, "buffer"), self(name, "offset")
        with self._b.at_entry():
            return (self._buffers + number * 8).load_pointer(constant=not written) + offset

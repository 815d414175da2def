"""The integers and addresses through which a kernel learns its sizes, strides and tables."""

from collections.abc import Sequence
from typing import TypeAlias

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.kernel.rows import HalvedRow, Row, RowLoops
from resample_ir.ir.loops.program import Pattern
from resample_ir.ir.types import DType

Key: TypeAlias = tuple[str | int, ...]


def store_name(number: int) -> str:
    return f"store{number or ''}"


class Arguments:
    """Gives each argument that an emitter asks for 8 bytes of `block`. `keys` is the resulting layout.

    An access finds its memory by number in the table `buffers` or, without one, as an address in the block.
    """

    def __init__(self, b: Builder, block: Pointer, buffers: Pointer | None) -> None:
        self._b, self._block, self._buffers = b, block, buffers
        self._places: dict[Key, Pointer] = {}
        self._integers: dict[Key, Val] = {}
        self.addresses: set[Key] = set()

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
                self._integers[key] = self._place(key).load(DType.I64).to(self._b.index)
            self._integers[key].raw.name = ".".join(map(str, key))
        return self._integers[key]

    def number(self, dtype: DType, *key: str | int) -> Val:
        """One of any type. It is passed as a float64 if that is a float type, and otherwise as an integer."""
        with self._b.at_entry():
            return cast(self._place(key).load(DType.F64 if dtype.is_float else DType.I64), dtype)

    def table(self, *key: str | int, written: bool = False) -> Pointer:
        self.addresses.add(key)
        with self._b.at_entry():
            pointer = self._place(key).load_pointer(constant=not written)
        pointer.raw.name = ".".join(map(str, key))
        return pointer

    def buffer(self, name: str, written: bool = False) -> Pointer:
        """The first element that the access `name` touches."""
        if self._buffers is None:
            return self.table(name, "buffer", written=written)
        number, offset = self(name, "buffer"), self(name, "offset")
        with self._b.at_entry():
            return (self._buffers + number * 8).load_pointer(constant=not written) + offset

    def stored_rows(self, loops: RowLoops, patterns: Sequence[Pattern], outer: Sequence[Val]) -> list[Row]:
        return [self.row(loops, store_name(n), x, outer, written=True) for n, x in enumerate(patterns)]

    def row(
        self, loops: RowLoops, name: str, pattern: Pattern, outer: Sequence[Val], written: bool = False
    ) -> Row:
        """The row of the access `name` at a position on each outer axis."""
        origin, offset = self.buffer(name, written), self._b.integer(0)
        for axis, position in enumerate(outer):
            if pattern.halved:
                position = position + self(name, "phase", axis) >> self(name, "shift", axis)
            offset += position * self(name, "stride", axis)
        x_stride, c_stride = self(name, "stride", "x"), self(name, "stride", "c")
        ahead = None if self._b.target.is_gpu else self(name, "ahead")
        if not pattern.halved:
            return Row(loops, pattern, origin + offset, x_stride, c_stride, ahead=ahead)
        x, c = (
            self(name, "phase", role) if on else None for role, on in zip("xc", pattern.halved, strict=True)
        )
        return HalvedRow(loops, pattern, origin + offset, x_stride, c_stride, ahead=ahead, phases=(x, c))

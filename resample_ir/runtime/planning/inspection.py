"""A look at what the planner makes, at plain sizes, for profiles and for tests."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from resample_ir.backends.llvm.plan.rows import PADDING
from resample_ir.backends.llvm.plan.tables import NativeTable, native_tables, tables_of
from resample_ir.ir.late.numbers import peeked
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import Nest, Strides
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.tables.taps import TapTable, compacted
from resample_ir.ir.types import Array
from resample_ir.passes.lower.nests import lower
from resample_ir.runtime.planning.frames import FrameOptions
from resample_ir.runtime.planning.script import Script

Found = TypeVar("Found")


def inspected(look: Callable[[Recorder], Found]) -> Found:
    """What `look` gives while it is recorded. The tables that it makes are gone afterwards."""
    found: list[Found] = []
    Script(lambda recorder: found.append(look(recorder)), "", 0, FrameOptions()).plan(())
    return found[0]


def lowered(kernel: Kernel, operand_strides: Sequence[Strides]) -> list[tuple[Nest, dict[int, TapTable]]]:
    """Each nest, with a copy of its tables."""

    def with_tables(nest: Nest) -> tuple[Nest, dict[int, TapTable]]:
        tables = tables_of(nest.resampling) if nest.resampling else {}
        return nest, {axis: copied(table) for axis, table in tables.items()}

    return inspected(
        lambda recorder: list(
            map(with_tables, lower(kernel, operand_strides, partial(native_tables, recorder)))
        )
    )


def copied(table: NativeTable) -> TapTable:
    """While it is being recorded."""
    fields, size, weights, spacing, positions = map(peeked, table.at)
    padded = -(-size // PADDING) * PADDING
    firsts, entries = (_view(fields + padded * at, size, np.int64) for at in (0, 8))
    runs, counts = (_view(fields + padded * at, size, np.int32) for at in (16, 20))
    k = np.arange(runs.max(initial=1))
    places = (entries[:, None] + np.minimum(k, runs[:, None] - 1) * spacing) // 8
    words, shift = int(places.max(initial=0)) + 1, peeked(table.shift)
    indices = firsts[:, None] + k if positions is None else _view(positions, words, np.int64)[places]
    values = np.where(k < runs[:, None], _view(weights, words, np.float64)[places], 0)
    taps = compacted(indices, values.astype(np.int64) if shift else values)
    return TapTable(*taps, counts < 0, shift, table.narrowing)


def _view(address: int, count: int, dtype: Any) -> Array:
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype)

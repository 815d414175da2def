"""Collecting the values of the arguments that `Arguments` gives places to."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from resample_ir.backends.llvm.kernel.arguments import Key, store_name
from resample_ir.ir.late.maths import divided_up, largest, most, pick, rounded_up, surely
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import Access, Nest, SeparableSource
from resample_ir.ir.loops.program import Pattern
from resample_ir.ir.loops.schedule import Channels, Schedule
from resample_ir.ir.loops.target import CACHE_LINE
from resample_ir.ir.types import DType

Place: TypeAlias = tuple[int, int]  # a buffer's number, and a byte offset into it
Role: TypeAlias = str | int  # "x" for the row, "c" for its channels, and a number for an outer axis

PREFETCH_BYTES = 8192  # ahead of the accesses, so that memory has time to answer
_SMALLEST_PREFETCHED = 128 << 10


class Description(NamedTuple):
    """A scheduled nest, split into a variant, which is compiled, and arguments, which are not."""

    variant: Any  # of the target's own kind
    arguments: Mapping[Key, Any]
    tasks: int
    scratch_bytes: int  # for each thread


def aligned(size: int) -> int:
    return rounded_up(size, CACHE_LINE)


def prefetched_rows(stride: int) -> int:
    """How many rows ahead a prefetch must be in order to arrive in time."""
    return divided_up(PREFETCH_BYTES, most(abs(stride), 1))


class Packer:
    def __init__(
        self,
        recorder: Recorder,
        nest: Nest,
        places: Sequence[Place],
        outer: Sequence[int | None],
        row: int,
        channel: int | None,
    ) -> None:
        self.recorder, self.nest, self.places, self.outer = recorder, nest, places, outer
        self.axes: dict[Role, int | None] = {"x": row, "c": channel}
        self.axes.update(enumerate(outer))
        self.extents = {role: 1 if axis is None else nest.extents[axis] for role, axis in self.axes.items()}
        self.arguments: dict[Key, Any] = {("extent", role): n for role, n in self.extents.items()}
        self.scratch_bytes = 0
        self.accesses = {store_name(number): store for number, store in enumerate(nest.stores)}
        self.accesses.update({f"load{number}": load for number, load in enumerate(nest.loads)})
        for name, access in self.accesses.items():
            self.add_access(name, access)
        buffer, offset = places[nest.store.operand - 1]
        self.set("refusal", buffer=buffer, offset=offset)
        self.set_each("argument", values=nest.arguments)
        self.set_each("scatter", "length", values=[length for length, _ in nest.scatter])
        self.set_each("scatter", "stride", values=[stride for _, stride in nest.scatter])

    def set(self, *prefix: str, **values: int) -> None:
        self.arguments.update({(*prefix, name): value for name, value in values.items()})

    def set_each(self, *prefix: str, values: Sequence[float]) -> None:
        self.arguments.update({(*prefix, number): value for number, value in enumerate(values)})

    def reserve(self, size: int) -> int:
        """The offset of `size` more bytes of scratch memory."""
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + aligned(size)
        return offset

    def add_access(self, name: str, access: Access) -> None:
        buffer, offset = self.places[access.operand]
        self.set(name, buffer=buffer, offset=offset + access.offset)
        phases: dict[int | None, int] = dict(access.phases)
        for role, axis in self.axes.items():
            self.arguments[name, "stride", role] = 0 if axis is None else access.strides[axis]
            if phases:
                self.arguments[name, "phase", role] = phases.get(axis, 0)
                self.arguments[name, "shift", role] = int(axis in phases)

    def set_ahead(self, name: str, access: Access, distance: int, lengths: Mapping[int, int]) -> None:
        """`lengths` replace the nest's extents. A small operand is likely to be cached."""
        span = largest(
            abs(x) * lengths.get(axis, self.nest.extents[axis]) for axis, x in enumerate(access.strides)
        )
        self.set(name, ahead=pick(span >= _SMALLEST_PREFETCHED, distance, 0))

    def add_source(self, resampling: SeparableSource) -> None:
        for number, load in enumerate(resampling.loads):
            self.add_access(f"source{number}", load)
        # What a step along each axis adds to the position that an argmax reports.
        lengths = list(resampling.lengths.values())
        places: dict[int | None, int] = {
            axis: math.prod(lengths[number + 1 :]) for number, axis in enumerate(resampling.tables)
        }
        self.arguments.update({("place", role): places.get(axis, 0) for role, axis in self.axes.items()})

    def common_fields(self, schedule: Schedule, pattern: Callable[[Access], Pattern]) -> dict[str, Any]:
        """The fields that a variant has on any target, but for what it resamples and samples."""
        nest, depth = self.nest, self.extents["c"]
        has_channels = bool(depth != 0)  # if not, there may be nothing to load ahead of their loop
        return {
            "program": nest.program,
            "loads": tuple(
                x if has_channels else x._replace(per_channel=True) for x in map(pattern, nest.loads)
            ),
            "stores": tuple(map(pattern, nest.stores)),
            "results": nest.results,
            "outer_axes": len(self.outer),
            "lanes": schedule.lanes,
            "channels": Channels.UNROLLED if schedule.channel is None else schedule.channels,
            "bundle": nest.bundle(schedule),
            "stores_channels": nest.reduces is None or nest.stores_reduced,
            "weaves": nest.weaves(schedule),
            "positions": DType.I32 if surely(depth < 2**31) else DType.I64,
        }

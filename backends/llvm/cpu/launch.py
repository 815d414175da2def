"""Splitting a scheduled nest into a variant, which is compiled, and arguments, which are not."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from resample_ir.backends.llvm.cpu.launch_source import describe_source
from resample_ir.backends.llvm.kernel.arguments import Key
from resample_ir.backends.llvm.kernel.variant import CpuVariant
from resample_ir.backends.llvm.plan.images import describe_images
from resample_ir.backends.llvm.plan.packing import PREFETCH_BYTES, Packer, Place, aligned, prefetched_rows
from resample_ir.ir.loops.nest import Access, Nest, Pattern
from resample_ir.ir.loops.schedule import Channels, Schedule
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import Array, DType

_FEWEST_OUTER_AXES = 3  # so that a batch or a channel count of one needs no variant of its own


@dataclass
class Launch:
    variant: Any  # of the target's own kind
    arguments: dict[Key, Array | int] = field(repr=False)
    tasks: int
    scratch_bytes: int  # for each thread


def describe_launch(nest: Nest, schedule: Schedule, places: Sequence[Place], target: Target) -> Launch:
    """`places` has the kernel's operands, the byte that refuses a call, and the result."""
    outer = [*[None] * (_FEWEST_OUTER_AXES - len(schedule.outer)), *schedule.outer]
    packer = Packer(nest, places, outer, schedule.row, schedule.channel)
    *planes, height = (packer.extents[role] for role in range(len(outer)))
    tiles, strips = -(-packer.extents["x"] // schedule.tile), -(-height // schedule.strip)
    packer.set(tile=schedule.tile, strip=schedule.strip, tiles=tiles, strips=strips)
    for name, access in {"store": nest.store, **{f"load{i}": x for i, x in enumerate(nest.loads)}}.items():
        packer.set_ahead(name, access, _ahead(access, schedule, packer.extents["c"], tiles), {})
    variant = CpuVariant(
        **common_fields(packer, nest, schedule, lambda access: access.pattern_in(schedule)),
        stream=schedule.stream,
        source=describe_source(packer, nest.resampling, schedule, target) if nest.resampling else None,
        images=describe_images(packer, nest, schedule),
    )
    if schedule.stream:
        _add_stream(packer, nest, schedule)
    # The tasks of one plane of a scatter go to one thread, as one.
    chained = math.prod(
        nest.extents[x] for x in schedule.outer[:-1] if nest.scatter and not nest.store.strides[x]
    )
    packer.set(chained=chained)
    return Launch(
        variant, packer.arguments, math.prod(planes) * tiles * strips // chained, packer.scratch_bytes
    )


def common_fields(
    packer: Packer, nest: Nest, schedule: Schedule, pattern: Callable[[Access], Pattern]
) -> dict[str, Any]:
    """The fields that a variant has on any target, but for what it resamples and samples."""
    depth = packer.extents["c"]
    return {
        "program": nest.program,
        # Without channels there may be nothing to load ahead of their loop.
        "loads": tuple(x if depth else x._replace(per_channel=True) for x in map(pattern, nest.loads)),
        "store": pattern(nest.store),
        "outer_axes": len(packer.outer),
        "lanes": schedule.lanes,
        "channels": Channels.UNROLLED if schedule.channel is None else schedule.channels,
        "bundle": nest.bundle(schedule),
        "stores_channels": nest.reduces is None or nest.stores_reduced,
        "positions": DType.I32 if depth < 2**31 else DType.I64,
    }


def _ahead(access: Access, schedule: Schedule, depth: int, tiles: int) -> int:
    """A task goes on along its memory, unless it has only a tile of each row."""
    if tiles > 1 and schedule.outer and (stride := access.strides[schedule.outer[-1]]):
        return stride * prefetched_rows(stride)
    along = access.strides[schedule.row]
    planes = (
        depth if schedule.channel is not None and abs(access.strides[schedule.channel]) > abs(along) else 1
    )
    return (-1 if along < 0 else 1) * PREFETCH_BYTES // min(max(planes, 1), 8)


def _add_stream(packer: Packer, nest: Nest, schedule: Schedule) -> None:
    strides, runs = nest.store.strides, nest.stored_runs(schedule)
    assert runs is not None
    length = min(schedule.tile, packer.extents["x"]) * strides[schedule.row]
    whole_rows = schedule.tile >= packer.extents["x"] and length >= CACHE_LINE
    joined = whole_rows and any(strides[y] == length for y in schedule.outer[-1:])
    # Before a run lie the last row's unsent bytes, or what a short tile's vector steps back over.
    margin = aligned(schedule.row_step * strides[schedule.row])
    pitch = aligned(margin + length) | CACHE_LINE  # odd, so that runs do not compete for cache sets
    offset = packer.reserve(runs * pitch) + margin
    pitch = pitch if runs > 1 else nest.store.dtype.itemsize
    packer.set("stream", offset=offset, runs=runs, pitch=pitch, joined=joined)

"""Splitting a scheduled nest into a variant, which is compiled, and arguments, which are not."""

import math
from collections.abc import Sequence

from resample_ir.backends.llvm.cpu.launch_source import describe_source
from resample_ir.backends.llvm.cpu.located import describe_located
from resample_ir.backends.llvm.cpu.streaming import stream_name
from resample_ir.backends.llvm.kernel.variant import CpuVariant
from resample_ir.backends.llvm.plan.images import describe_images
from resample_ir.backends.llvm.plan.packing import (
    PREFETCH_BYTES,
    Description,
    Packer,
    Place,
    aligned,
    prefetched_rows,
)
from resample_ir.ir.late.maths import any_of, clamped, divided_up, least, pick
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.nest import Access, Nest
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.loops.target import CACHE_LINE, Target

_FEWEST_OUTER_AXES = 3  # so that a batch or a channel count of one needs no variant of its own


def describe_launch(
    recorder: Recorder, nest: Nest, schedule: Schedule, places: Sequence[Place], target: Target
) -> Description:
    """`places` has the kernel's operands, the byte that refuses a call, and the results."""
    outer = [*[None] * (_FEWEST_OUTER_AXES - len(schedule.outer)), *schedule.outer]
    packer = Packer(recorder, nest, places, outer, schedule.row, schedule.channel)
    *planes, height = (packer.extents[role] for role in range(len(outer)))
    tiles, strips = divided_up(packer.extents["x"], schedule.tile), divided_up(height, schedule.strip)
    packer.set(tile=schedule.tile, strip=schedule.strip, tiles=tiles, strips=strips)
    for name, access in packer.accesses.items():
        packer.set_ahead(name, access, _ahead(access, schedule, packer.extents["c"], tiles), {})
    variant = CpuVariant(
        **packer.common_fields(schedule, lambda access: access.pattern_in(schedule)),
        stream=schedule.stream,
        locates=nest.locates(schedule),
        source=describe_source(packer, nest.resampling, schedule, target) if nest.resampling else None,
        images=describe_images(packer, nest, schedule),
    )
    if variant.locates:
        describe_located(packer, schedule)
    for number in range(len(nest.stores) if schedule.stream else 0):
        _add_stream(packer, number, schedule)
    # The tasks of one plane of a scatter go to one thread, as one.
    chained = math.prod(
        nest.extents[x] for x in schedule.outer[:-1] if nest.scatter and not nest.store.moves_along(x)
    )
    packer.set(chained=chained)
    return Description(
        variant, packer.arguments, math.prod(planes) * tiles * strips // chained, packer.scratch_bytes
    )


def _ahead(access: Access, schedule: Schedule, depth: int, tiles: int) -> int:
    """A task goes on along its memory, unless it has only a tile of each row."""
    along, planes = access.strides[schedule.row], 1
    if schedule.channel is not None:
        planes = pick(abs(access.strides[schedule.channel]) > abs(along), clamped(depth, 1, 8), 1)
    distance: int = pick(along < 0, -PREFETCH_BYTES, PREFETCH_BYTES) // planes
    if schedule.outer and access.moves_along(schedule.outer[-1]):
        stride = access.strides[schedule.outer[-1]]
        distance = pick(tiles > 1, stride * prefetched_rows(stride), distance)
    return distance


def _add_stream(packer: Packer, number: int, schedule: Schedule) -> None:
    store = packer.nest.stores[number]
    strides, runs = store.strides, packer.nest.stored_runs(store, schedule)
    assert runs is not None
    length = least(schedule.tile, packer.extents["x"]) * strides[schedule.row]
    whole_rows = (schedule.tile >= packer.extents["x"]) & (length >= CACHE_LINE)
    joined = whole_rows & any_of(strides[y] == length for y in schedule.outer[-1:])
    # Before a run lie the last row's unsent bytes, or what a short tile's vector steps back over.
    margin = aligned(schedule.row_step * strides[schedule.row])
    # The count of lines is odd, so that runs do not compete for cache sets.
    pitch = aligned(margin + length) // (2 * CACHE_LINE) * (2 * CACHE_LINE) + CACHE_LINE
    offset = packer.reserve(runs * pitch) + margin
    packer.set(
        stream_name(number),
        offset=offset,
        runs=runs,
        pitch=pick(runs > 1, pitch, store.dtype.itemsize),
        joined=joined,
    )

"""The sampled skeleton's part of a launch."""

from functools import reduce

from resample_ir.backends.llvm.kernel.variant import Neighbours, SampledForm
from resample_ir.backends.llvm.plan.packing import Packer, prefetched_rows
from resample_ir.ir.late.maths import divided_up, largest, pick, surely
from resample_ir.ir.loops.nest import MOST_PACKED_STEP, Access, Nest
from resample_ir.ir.loops.program import ReadSampled
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.types import DType


def describe_images(packer: Packer, nest: Nest, schedule: Schedule) -> tuple[SampledForm, ...]:
    actions = (step.action for step in nest.program)
    return tuple(_image(packer, nest, x, schedule) for x in actions if isinstance(x, ReadSampled))


def _image(packer: Packer, nest: Nest, action: ReadSampled, schedule: Schedule) -> SampledForm:
    image, name = nest.images[action.image], f"image{action.image}"
    lengths, spans = list(image.lengths.values()), [0]
    packer.set_each(name, "length", values=lengths)
    for number, load in enumerate(image.loads):
        load_name, strides = f"{name}.load{number}", [load.strides[loop] for loop in image.lengths]
        packer.add_access(load_name, load)
        packer.set_each(load_name, "sampled", values=strides)
        # Most warps move down their image, so what lies a few rows or planes on is prefetched.
        outermost = reduce(lambda a, b: pick(abs(b) > abs(a), b, a), strides)
        packer.set_ahead(load_name, load, outermost * (2 + prefetched_rows(outermost)), image.lengths)
        spans.append(sum(abs(stride) * length for stride, length in zip(strides, lengths, strict=True)))
    windows = action.op.windows(lengths)
    return SampledForm(
        program=image.program,
        loads=tuple(load.pattern_in(schedule) for load in image.loads),
        neighbours=tuple(_neighbours(load, list(image.lengths), windows, schedule) for load in image.loads),
        windows=windows,
        offsets=DType.I32 if surely(largest([*spans, *lengths]) < 2**30) else DType.I64,
    )


def _neighbours(
    load: Access, loops: list[int], windows: tuple[int, ...], schedule: Schedule
) -> Neighbours | None:
    if not any(map(load.moves_along, loops)):
        return None
    channel_step = load.channel_step(schedule)
    for axis, (loop, window) in enumerate(zip(loops, windows, strict=True)):
        if window and (step := load.step(loop, MOST_PACKED_STEP)):
            pixel = abs(step) * load.dtype.itemsize
            rounded = next((size for size in (4, 8, 16) if size >= window * pixel), window * pixel)
            steps = range(0, max(divided_up(rounded, pixel), 2) * step, step)
            return Neighbours(axis, tuple(steps[:window]), channel_step, tuple(steps[window:]))
    return Neighbours(None, (0,), channel_step)

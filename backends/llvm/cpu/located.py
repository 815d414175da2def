"""Sampling a row in two loops. One loop would wait for each vector's addresses before it could load a pixel.

    for each vector of the tile:    keep its offsets and fractions, and whether all of its taps are inside
    for each vector of the tile:    if they are:  load and weigh its pixels, with no clamps and no masks
                                    otherwise:    find its coordinates again, and sample as anywhere else

Both branches give the same bits.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from operator import and_

from resample_ir.backends.llvm.core.builder import Pointer, Val, Variable
from resample_ir.backends.llvm.core.convert import literal
from resample_ir.backends.llvm.core.integers import to_integer
from resample_ir.backends.llvm.cpu.task import Task
from resample_ir.backends.llvm.kernel.body import Body
from resample_ir.backends.llvm.kernel.programs import Evaluator, Reader
from resample_ir.backends.llvm.kernel.rows import Position
from resample_ir.backends.llvm.kernel.sample_taps import Tap
from resample_ir.backends.llvm.kernel.sampled import ImageReader, Patch
from resample_ir.backends.llvm.plan.packing import Packer
from resample_ir.ir.late.maths import divided_up, least
from resample_ir.ir.loops.program import ReadSampled
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.types import DType, Tensor


def describe_located(packer: Packer, schedule: Schedule) -> None:
    """Room for each vector's record. It holds offsets and a fraction for each axis, of up to 8 bytes."""
    vectors = divided_up(least(schedule.tile, packer.extents["x"]), schedule.lanes)
    record = 8 * schedule.lanes * (1 + len(packer.nest.images[0].lengths))
    packer.set("located", records=packer.reserve(vectors * record), flags=packer.reserve(vectors + 1))


def emit_located(task: Task, body: Body, scratch: Pointer) -> None:
    b, lanes = task.b, body.loops.lanes
    count = task.x_stop - task.x_start + (lanes - 1) >> lanes.bit_length() - 1
    flags, number = scratch + task.args("located", "flags"), Variable(b.integer(0))

    def position() -> Position:
        nominal = task.x_start + number.value * lanes
        return Position(nominal.at_most(task.x_stop - lanes), nominal)

    def located(x: Position) -> _Located:
        return _Located(scratch + task.args("located", "records"), number.value, *body.images(x.actual))

    with b.loop(0, count, name="locate") as number.value:
        x = position()
        body.shared(x.actual, None, [partial(located(x).locate, flags + number.value)])
    (flags + count).store(b.constant(DType.BOOL, True))
    number.value = b.integer(0)
    with b.loop_while(lambda: number.value < count, "run"):
        with b.loop_while(lambda: ~(flags + number.value).load(DType.BOOL), "inside"):
            x = position()
            body.without_prefetches().emit(x, None, [located(x).inside])
            number.value += 1
        with b.when(number.value < count):
            body.emit(position(), None)
            number.value += 1


class _Located:
    """What the first loop keeps for the vector that is `number` in its tile."""

    def __init__(self, records: Pointer, number: Val, image: ImageReader) -> None:
        self.b, self.image, self.lanes = image.b, image, image.loops.lanes
        self.records, self.number, (self.near,) = records, number, image.image.neighbours

    def _fields(self, op: Sample) -> tuple[Pointer, dict[int, Pointer]]:
        """The places of the offsets, and of each weighted axis's fractions."""
        form, weighted = self.image.image, [n for n, axis in enumerate(op.axes) if axis.tap_count > 1]
        first, each = self.lanes * form.offsets.itemsize, self.lanes * form.dtype.itemsize
        record = self.records + self.number * (first + each * len(weighted))
        return record, {axis: record + (first + each * n) for n, axis in enumerate(weighted)}

    def locate(
        self, is_outside: Pointer, action: ReadSampled, operands: Sequence[Val], shared: bool
    ) -> Reader:
        """The first loop. It reads no pixels."""
        assert isinstance(action.op, Sample) and self.near
        image, (offsets, fractions) = self.image, self._fields(action.op)
        coordinates = image.coordinates(action.op, operands)
        positions = [to_integer(x.first_position, x.length.dtype, rounds=False) for x in coordinates]
        spare = [len(self.near.spare) * (axis == self.near.axis) for axis in range(len(positions))]
        inside = (
            at.is_index_into((x.length - (len(x.weights) + more - 1)).at_least(0))
            for at, x, more in zip(positions, coordinates, spare, strict=True)
        )
        is_outside.store((~reduce(and_, inside)).any())
        offsets.store(image.offsets(0, positions))
        for axis, place in fractions.items():
            place.store(coordinates[axis].fraction)
        return lambda c: []

    def inside(self, action: ReadSampled, operands: Sequence[Val], shared: bool) -> Reader:
        """The second loop. Nothing uses the operands, so they are not computed."""
        assert isinstance(action.op, Sample) and self.near
        op, image, form, (place, fractions) = action.op, self.image, self.image.image, self._fields(action.op)
        zero = literal(self.b, Tensor.of(form.dtype.scalar(0)), self.lanes)
        offsets = [(place + n * form.offsets.itemsize).load(form.offsets) for n in range(self.lanes)]
        near = replace(self.near, taps=self.near.taps + self.near.spare)
        patch, counts = (
            Patch(image.rows[0], image.x, offsets, image.strides[0], near),
            self.b.constant(DType.BOOL, True, self.lanes),
        )
        weights = (
            axis.weights(fractions[n].load(form.dtype, self.lanes), op.cubic_a) if n in fractions else [None]
            for n, axis in enumerate(op.axes)
        )
        axes = [[Tap(zero, step, weight, counts) for step, weight in enumerate(axis)] for axis in weights]
        corners = [
            (
                taps,
                Evaluator(
                    image.loops, form.program, [partial(patch.read, [tap.step for tap in taps])]
                ).result,
            )
            for taps in product(*axes)
        ]
        return image.weighed(corners, zero) if fractions else corners[0][1]

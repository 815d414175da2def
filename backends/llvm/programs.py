"""Emitting a nest's program at one position of a row."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from resample_ir.backends.llvm.builder import Val
from resample_ir.backends.llvm.convert import cast, literal
from resample_ir.backends.llvm.pointwise import emit_pointwise
from resample_ir.backends.llvm.reductions import Reducer
from resample_ir.backends.llvm.rows import Bundle, Position, Walk
from resample_ir.ir.nest import Literal, Load, Program, Resampled
from resample_ir.ir.ops.pointwise import Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.types import DType

Reader: TypeAlias = Callable[[Val], Bundle]  # from a channel position to the values there


class Evaluator:
    """The values of a program's steps, channel by channel. `loads` and `resampled` read its leaves."""

    def __init__(
        self, walk: Walk, program: Program, loads: Sequence[Reader], resampled: Reader | None = None
    ):
        self.walk, self.program, self.loads, self.resampled = walk, program, loads, resampled
        self.reduced: dict[int, Bundle] = {}

    def result(self, c: Val) -> Bundle:
        return self._value(len(self.program) - 1, c, dict(self.reduced))

    def _value(self, number: int, c: Val, known: dict[int, Bundle]) -> Bundle:
        if number not in known:
            step = self.program[number]
            match step.action:
                case Load(access):
                    known[number] = self.loads[access](c)
                case Literal(value):
                    known[number] = [literal(self.walk.b, value, self.walk.lanes)] * self.walk.bundle
                case Resampled() if self.resampled:
                    known[number] = [cast(vector, step.dtype) for vector in self.resampled(c)]
                case Pointwise() as op:
                    operands = zip(*(self._value(x, c, known) for x in step.operands), strict=True)
                    known[number] = [emit_pointwise(op, step.dtype, vectors) for vectors in operands]
        return known[number]

    def run_reductions(self, positions: DType) -> None:
        """Sweep the channels once for each reduction. Their results are the same for every channel."""
        walk = self.walk
        for number, step in enumerate(self.program):
            if isinstance(step.action, Reduction):
                (operand,) = step.operands
                reducer = Reducer.of(walk.b, step.action, self.program[operand].dtype, walk.lanes, positions)
                with walk.channels() as c:
                    self._accumulate(
                        reducer, self._value(operand, c.actual, dict(self.reduced)), c, positions
                    )
                for bit in range(walk.lanes.bit_length() - 1 if walk.across_channels else 0):
                    reducer.merge_lanes(1 << bit)
                self.reduced[number] = [reducer.result()] * walk.bundle

    def _accumulate(self, reducer: Reducer, bundle: Bundle, c: Position, positions: DType) -> None:
        first = c.actual.to(positions)
        if self.walk.across_channels:
            lanes = first + self.walk.b.constants(positions, range(self.walk.lanes))
            reducer.add(bundle[0], lanes, repeated=lanes < c.nominal.to(positions))
        else:
            for channel, vector in enumerate(bundle):
                reducer.add(vector, first + channel, repeated=None)

"""Emitting a nest's program at one position of a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

from resample_ir.backends.llvm.core.builder import Val
from resample_ir.backends.llvm.core.convert import cast, literal, quantized
from resample_ir.backends.llvm.core.pointwise import emit_pointwise
from resample_ir.backends.llvm.kernel.reductions import Reducer, pooled_sum
from resample_ir.backends.llvm.kernel.rows import Bundle, Position, RowLoops
from resample_ir.ir.loops.program import (
    Literal,
    Load,
    OwnPosition,
    PooledSum,
    Program,
    Quantize,
    ReadArgument,
    ReadSampled,
    ReadSeparable,
    Step,
)
from resample_ir.ir.ops.pointwise import Bounded, Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.types import DType

Reader: TypeAlias = Callable[[Val], Bundle]  # from a channel position to the values there
Sampling: TypeAlias = Callable[[ReadSampled, Sequence[Val], bool], Reader]

_BLEND = -1  # stands among the steps for all that the resampling gives


@dataclass
class Evaluator:
    """The values of a program's steps, channel by channel. Its leaves are read through the callables."""

    loops: RowLoops
    program: Program
    loads: Sequence[Reader]
    resampled: Reader | None = None
    images: Sequence[Sampling] = ()
    argument: Callable[[int, DType], Val] | None = None
    own_position: Val | None = None
    _shared: dict[int, Bundle] = field(default_factory=dict)
    _samplers: dict[int, Reader] = field(default_factory=dict)

    def result(self, c: Val, step: int = -1) -> Bundle:
        return self.results(c, [step])[0]

    def results(self, c: Val, steps: Sequence[int]) -> list[Bundle]:
        """What they have in common is computed once."""
        known = dict(self._shared)
        return [self._value(step % len(self.program), c, known) for step in steps]

    def _value(self, number: int, c: Val, known: dict[int, Bundle]) -> Bundle:
        if number not in known:
            step = self.program[number]
            operands = list(zip(*(self._value(x, c, known) for x in step.operands), strict=True))
            match step.action:
                case Load(access):
                    known[number] = self.loads[access](c)
                case Literal(value):
                    known[number] = [literal(self.loops.b, value, self.loops.lanes)] * self.loops.bundle
                case ReadArgument(which) if self.argument:
                    known[number] = [
                        self.argument(which, step.dtype).splat(self.loops.lanes)
                    ] * self.loops.bundle
                case OwnPosition() if self.own_position:
                    position = self.own_position.to(step.dtype).splat(self.loops.lanes)
                    known[number] = [position] * self.loops.bundle
                case ReadSeparable(positions) if self.resampled:
                    if _BLEND not in known:
                        known[_BLEND] = self.resampled(c)
                    blend, count = known[_BLEND], self.loops.bundle
                    known[number] = [
                        cast(x, step.dtype) for x in (blend[count:] if positions else blend[:count])
                    ]
                case ReadSampled() if number in self._samplers:
                    known[number] = self._samplers[number](c)
                case ReadSampled(image=image) as action:
                    known[number] = [
                        self.images[image](action, at, False)(c)[k] for k, at in enumerate(operands)
                    ]
                case Quantize() as how:
                    known[number] = quantized([x for (x,) in operands], step.dtype, how)
                case Bounded():
                    known[number] = [self._bounded(*vectors) for vectors in operands]
                case Pointwise() as op:
                    known[number] = [emit_pointwise(op, step.dtype, vectors) for vectors in operands]
        return known[number]

    def _bounded(self, index: Val, length: Val) -> Val:
        with self.loops.b.when(((index < 0) | (index >= length)).any()):
            self.loops.refusal.store(self.loops.b.constant(DType.U8, 1))
        return index

    def share(self, varying: Sequence[bool], positions: DType) -> None:
        """Compute, ahead of the channel loop, all that is the same for every channel."""
        zero = self.loops.b.integer(0)
        for number, step in enumerate(self.program):
            if isinstance(step.action, PooledSum) and not self.loops.b.target.is_gpu:
                total = pooled_sum(
                    self.loops,
                    partial(self.result, step=step.operands[0]),
                    self.program[step.operands[0]].dtype,
                )
                self._shared[number] = [total] * self.loops.bundle
            elif isinstance(step.action, Reduction):
                self._shared[number] = [self._reduced(step.action, step, positions)] * self.loops.bundle
            elif not varying[number]:
                self._value(number, zero, self._shared)
            elif isinstance(step.action, ReadSampled) and not any(varying[x] for x in step.operands):
                operands = [self._shared[x][0] for x in step.operands]
                self._samplers[number] = self.images[step.action.image](step.action, operands, True)

    def _reduced(self, op: Reduction, step: Step, positions: DType) -> Val:
        loops, (operand,) = self.loops, step.operands
        dtype = step.dtype if isinstance(op, PooledSum) else self.program[operand].dtype
        reducer = Reducer.of(loops.b, op, dtype, loops.lanes, positions)
        loops.reduce(
            reducer, lambda c: self._accumulate(reducer, self.result(c.actual, operand), c, positions)
        )
        return reducer.result()

    def _accumulate(self, reducer: Reducer, bundle: Bundle, c: Position, positions: DType) -> None:
        first = c.actual.to(positions)
        if self.loops.across_channels:
            lanes = first + self.loops.b.constants(positions, range(self.loops.lanes))
            reducer.add(bundle[0], lanes, repeated=lanes < c.nominal.to(positions))
        else:
            for channel, vector in enumerate(bundle):
                reducer.add(vector, first + channel, repeated=None)

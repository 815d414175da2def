"""The tensors that a plan works out from the sizes."""

from typing import Any

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.core.convert import cast
from resample_ir.backends.llvm.plan.routines import LinkedArray, RealVal, Routine
from resample_ir.ir.late.numbers import Late
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.ops.sources import Constant, Linspace, Symbolic
from resample_ir.ir.types import DType
from resample_ir.support.records import record


def constant_address(recorder: Recorder, op: Constant | Symbolic | Linspace) -> Any:
    if isinstance(op, Linspace):
        size: Any = op.size
        address = recorder.keep(size * op.dtype.itemsize)
        _EvenlySpaced(op.dtype).call(recorder, address, size, op.start, op.stop)
        return address
    if isinstance(op, Constant) or not any(isinstance(value, Late) for value in op.values):
        return recorder.link(LinkedArray(op.evaluate()))
    count = len(op.values)
    words, address = recorder.borrow(8 * count), recorder.keep(count * op.dtype.itemsize)
    for number, value in enumerate(op.values):
        recorder.store(words, number, op.dtype.checked(value))
    _Narrowed(op.dtype).call(recorder, address, count, words)
    return address


@record()
class _Narrowed(Routine):
    dtype: DType

    def emit(self, b: Builder, out: Pointer, count: Val, words: Pointer) -> None:
        with b.loop(0, count) as i:
            value = (words + i * 8).load(DType.F64 if self.dtype.is_float else DType.I64)
            (out + i * self.dtype.itemsize).store(cast(value, self.dtype))


@record()
class _EvenlySpaced(Routine):
    dtype: DType

    def emit(self, b: Builder, out: Pointer, size: Val, start: RealVal, stop: RealVal) -> None:
        start, stop = start.to(self.dtype), stop.to(self.dtype)
        step = ((stop - start) / (size - 1).at_least(1).to(self.dtype)).to(DType.F64)
        with b.loop(0, size, name="j") as j:
            is_early = j < (size >> 1).at_least(1)
            steps, end = (
                is_early.select(j, j - (size - 1)).to(DType.F64),
                is_early.select(start, stop).to(DType.F64),
            )
            # The product of two f32 is exact here, so that only f64 needs the fused operation.
            value = step * steps + end if self.dtype is DType.F32 else b.math("fma", step, steps, end)
            (out + j * self.dtype.itemsize).store(value.to(self.dtype))

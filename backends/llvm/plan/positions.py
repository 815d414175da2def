"""Routines that find where each output lies in the source. They leave floats in the rows' `first`."""

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.plan.routines import RealVal, Routine
from resample_ir.backends.llvm.plan.rows import PADDING, TableRows
from resample_ir.ir.tables.coordinates import rounded_line
from resample_ir.ir.tables.recipes import Arith
from resample_ir.ir.types import DType
from resample_ir.support.records import record

_WHOLE_IN_F64 = 2**53


def to_f32(x: Val) -> Val:
    return x.to(DType.F32).to(DType.F64)


def outputs_from(rows: TableRows, first: Val, lanes: int) -> Val:
    """A vector of output numbers. Those past the end repeat the last."""
    return (rows.b.constants(DType.I64, range(lanes)) + first).at_most(rows.size - 1)


@record()
class RoundedPositions(Routine):
    arith: Arith

    def emit(
        self, b: Builder, rows: TableRows, step: RealVal, lead: RealVal, start: RealVal, offset: RealVal
    ) -> None:
        with b.loop(0, rows.size, PADDING, "j") as first:
            j = (b.constants(DType.F64, range(PADDING)) + first.to(DType.F64)).at_most(
                (rows.size - 1).to(DType.F64)
            )
            (rows.firsts + first * 8).store(rounded_line(self.arith, step, j + lead, start, offset, to_f32))


@record()
class SummedPositions(Routine):
    def emit(
        self, b: Builder, rows: TableRows, step: RealVal, lead: RealVal, start: RealVal, offset: RealVal
    ) -> None:
        total = Variable(step * lead + start)
        with b.loop(0, rows.slots(b.integer(PADDING)), name="j") as j:
            (rows.firsts + j * 8).store(total.value + offset)
            total.value = (j + 1 < rows.size).select(total.value + step, total.value)


@record()
class ExactPositions(Routine):
    """`(slope * j + intercept) / denominator`, rounded once, so that a tie stays a tie."""

    def emit(self, b: Builder, rows: TableRows, slope: Val, intercept: Val, denominator: Val) -> None:
        bound = b.math("fabs", slope.to(DType.F64)) * rows.size.to(DType.F64) + b.math(
            "fabs", intercept.to(DType.F64)
        )
        fits = (bound < _WHOLE_IN_F64 / 2) & (denominator < _WHOLE_IN_F64)
        with b.branch(fits) as (in_floats, by_hand):
            with in_floats, b.loop(0, rows.size, PADDING, "j") as first:
                numerator = outputs_from(rows, first, PADDING).to(DType.F64) * slope.to(DType.F64)
                (rows.firsts + first * 8).store(
                    (numerator + intercept.to(DType.F64)) / denominator.to(DType.F64)
                )
            with by_hand:
                self._divided_by_hand(b, rows, slope, intercept, denominator)

    def _divided_by_hand(
        self, b: Builder, rows: TableRows, slope: Val, intercept: Val, denominator: Val
    ) -> None:
        """Each position is carried as a whole part and a remainder. The caller has checked that they fit."""

        def split(x: Val) -> tuple[Val, Val]:
            whole = x / denominator - (x - x / denominator * denominator < 0).to(DType.I64)
            return whole, x - whole * denominator

        (whole_step, rest_step), (whole, rest) = split(slope), map(Variable, split(intercept))
        with b.loop(0, rows.slots(b.integer(PADDING)), name="j") as j:
            (rows.firsts + j * 8).store(_mixed_number(whole.value, rest.value, denominator))
            with b.when(j + 1 < rows.size):
                carries = rest.value >= denominator - rest_step
                whole.value += whole_step + carries.to(DType.I64)
                rest.value += carries.select(rest_step - denominator, rest_step)


def _mixed_number(whole: Val, rest: Val, denominator: Val) -> Val:
    """The float nearest to `whole + rest / denominator`, by long division to 61 bits and a sticky one."""
    b, negative = whole.builder, whole < 0
    borrows = negative & rest.ne(0)
    digits = Variable(negative.select(-whole - borrows.to(DType.I64), whole))
    left, unit = Variable(borrows.select(denominator - rest, rest)), Variable(b.constant(DType.F64, 1))
    with b.loop_while(lambda: (digits.value < 2**60) & left.value.ne(0), "digit"):
        one = left.value >= denominator - left.value
        digits.value = digits.value * 2 + one.to(DType.I64)
        left.value += one.select(left.value - denominator, left.value)
        unit.value *= 0.5
    magnitude = (digits.value | left.value.ne(0).to(DType.I64)).to(DType.F64) * unit.value
    return negative.select(-magnitude, magnitude)


@record()
class GivenPositions(Routine):
    """From an array of floats."""

    def emit(self, b: Builder, rows: TableRows, given: Pointer) -> None:
        with b.loop(0, rows.slots(b.integer(PADDING)), name="j") as j:
            rows.firsts.set_word(j, given.word(j.at_most(rows.size - 1)))

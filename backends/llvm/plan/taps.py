"""The layout in which kernels on every target read a table: tap by tap."""

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.backends.llvm.kernel.byte_blend import store_in_pair
from resample_ir.backends.llvm.kernel.variant import Taps
from resample_ir.backends.llvm.plan.routines import Routine
from resample_ir.backends.llvm.plan.rows import TableRows
from resample_ir.backends.llvm.plan.tables import NativeTable
from resample_ir.ir.late.maths import Int, rounded_up, surely
from resample_ir.ir.tables.recipes import Combine, Narrowing
from resample_ir.ir.types import DType
from resample_ir.support.records import record

UNROLLED_TAP_COUNTS = (1, 2, 3, 4)
_WINDOW_TAP_COUNTS = (1, 2, 3, 4, 5, 7)  # of a pool or a blur, whose code then serves every size all the same
MOST_UNROLLED_TAPS = 16  # over the axes that are blended together


def tap_form(table: NativeTable, combine: Combine, most_unrolled: int, in_pairs: bool = False) -> Taps:
    if in_pairs and table.rounds and table.narrowing is Narrowing.ROUND:
        count = next((n for n in UNROLLED_TAP_COUNTS if n % 2 == 0 and surely(table.taps <= n)), None)
        return Taps(count, weighted=True, weight_parts=count_weight_parts(table))
    counts = UNROLLED_TAP_COUNTS if table.resizes else _WINDOW_TAP_COUNTS
    count = next((n for n in counts if n <= most_unrolled and surely(table.taps <= n)), None)
    return Taps(count, combine is Combine.SUM and not table.selects, narrowing=table.narrowing)


def count_weight_parts(table: NativeTable) -> int:
    return 1 if surely(table.largest < 2**15) else 2


def pack_taps(table: NativeTable, form: Taps, dtype: DType, index: DType = DType.I64) -> dict[str, Int]:
    """The arguments that a CPU's `AxisTaps` reads one tap at a time, and a GPU's `PassTable` in groups."""
    width, keep = (
        form.count or rounded_up(table.taps, 2 if form.weight_parts else form.group),
        table.recorder.keep,
    )
    entries = table.size * width
    indices, counts = keep(entries * index.itemsize), keep(table.size * index.itemsize)
    weights = keep(entries * (2 * form.weight_parts or dtype.itemsize))
    _TapByTap(dtype, index, form.weight_parts, bool(form.count), form.group).call(
        table.recorder, table.at, width, indices, weights, counts
    )
    return {"indices": indices, "weights": weights, "counts": counts, "taps": width, "shift": table.shift}


@record()
class _TapByTap(Routine):
    """[output, tap]. Weights in parts are [output, pair of taps, part, 2]."""

    dtype: DType
    index: DType
    weight_parts: int
    is_unrolled: bool  # if not, a kernel reads only as many taps as a row has
    group: int  # rounded up to a multiple of this

    def emit(
        self, b: Builder, rows: TableRows, width: Val, indices: Pointer, weights: Pointer, counts: Pointer
    ) -> None:
        with b.loop(0, rows.size, name="j") as j:
            row = rows[j]
            count, is_grouped = row.taps + (self.group - 1) & -self.group, self.group > 1
            (counts + j * self.index.itemsize).store(count.to(self.index))
            shares = self.dtype.is_float and (self.is_unrolled or is_grouped)
            for k, position, weight in row.padded(count if is_grouped else width, shares):
                entry = j * width + k
                (indices + entry * self.index.itemsize).store(position.to(self.index))
                if self.weight_parts:
                    store_in_pair(
                        weights + (entry >> 1) * (4 * self.weight_parts), entry & 1, weight, self.weight_parts
                    )
                else:
                    (weights + entry * self.dtype.itemsize).store(weight.to(self.dtype))

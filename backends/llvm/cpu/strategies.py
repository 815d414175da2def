"""The row filter of each strategy."""

from resample_ir.backends.llvm.cpu.byte_filters import ByteDot, Quads
from resample_ir.backends.llvm.cpu.periodic import Halve, Sliding
from resample_ir.backends.llvm.cpu.pixels import Pixels
from resample_ir.backends.llvm.cpu.row_filters import Broadcast, Dot, LaneLoads, Permute, RowFilter
from resample_ir.backends.llvm.cpu.shuffles import Shuffle
from resample_ir.backends.llvm.kernel.variant import CpuSeparableForm
from resample_ir.ir.loops.schedule import Strategy


def row_filter(source: CpuSeparableForm) -> RowFilter:
    filters: dict[Strategy | None, type[RowFilter]] = {
        Strategy.BROADCAST: Broadcast,
        Strategy.PERMUTE: Permute,
        Strategy.QUADS: Quads,
        Strategy.SHUFFLE: Shuffle,
        Strategy.HALVE: Halve,
        Strategy.PIXELS: Pixels,
        Strategy.GATHER: LaneLoads,
        Strategy.DOT: Dot if source.buffered is source.dtype else ByteDot,
    }
    chosen = filters[source.strategy](source)
    return Sliding(source, chosen) if source.period else chosen

"""What a GPU variant has beyond a CPU's."""

from typing import NamedTuple

from resample_ir.backends.llvm.kernel.variant import SeparableForm, Taps, Variant
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.ir.types import DType
from resample_ir.support.records import record


class Pass(NamedTuple):
    role: Role
    taps: Taps


@record()
class GpuSeparableForm(SeparableForm):
    passes: tuple[Pass, ...]  # those that a thread makes on its own, first to last
    staged: Pass | None  # the last of all, if it reads shared memory


@record()
class GpuVariant(Variant[GpuSeparableForm]):
    index: DType  # holds every position, byte offset and thread number
    tiled: bool  # whether a block covers a tile, and not just the next so many vectors
    blocked: bool  # whether the last outer axis counts blocks of channels

"""What a GPU variant has beyond a CPU's."""

from typing import NamedTuple

from resample_ir.backends.llvm.kernel.variant import SeparableForm, Taps, Variant
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.ir.loops.program import Scattered
from resample_ir.ir.types import DType
from resample_ir.support.records import record


class Pass(NamedTuple):
    role: Role
    taps: Taps

    @property
    def name(self) -> str:
        return f"pass.{self.role}"


class TeamForm(NamedTuple):
    size: int
    spans_blocks: bool


@record()
class GpuSeparableForm(SeparableForm):
    passes: tuple[Pass, ...]  # first to last
    staged_lanes: int | None  # if the last pass reads shared memory, those of the loop that fills it


@record()
class GpuVariant(Variant[GpuSeparableForm]):
    index: DType  # holds every position, byte offset and thread number
    blocked: bool  # whether the last outer axis counts blocks of channels
    team: TeamForm | None

    @property
    def is_staged(self) -> bool:
        return self.source is not None and self.source.staged_lanes is not None

    @property
    def scatters(self) -> bool:
        return isinstance(self.program[-1].action, Scattered)

    @property
    def adds_atomically(self) -> bool:
        action = self.program[-1].action
        return isinstance(action, Scattered) and not action.in_order

    @property
    def strip_axis(self) -> int:
        """The outer axis that a staged block has several rows of."""
        return self.outer_axes - 1 - self.blocked

    @property
    def can_share_launch(self) -> bool:
        """Whether one grid covers it once, so that other nests may have the blocks beside its own."""
        return self.index is DType.I32 and not (self.team and self.team.spans_blocks)

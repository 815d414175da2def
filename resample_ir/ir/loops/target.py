"""What schedules and code generation need to know about a processor."""

from enum import Enum

from resample_ir.support.caching import cached_property
from resample_ir.support.records import record

CACHE_LINE = 64
WIDEST_GPU_ACCESS = 16


class Isa(Enum):
    """A family of vector instructions."""

    PORTABLE = "portable"
    AVX2 = "avx2"
    AVX512 = "avx512"
    NEON = "neon"
    PTX = "ptx"


@record()
class Target:
    triple: str
    cpu: str
    features: str
    isa: Isa

    @cached_property
    def is_gpu(self) -> bool:
        return self.isa is Isa.PTX

    @cached_property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @cached_property
    def lanes(self) -> int:
        """The 32-bit lanes of one vector register."""
        return {Isa.AVX512: 16, Isa.AVX2: 8}.get(self.isa, 4)

    @cached_property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 32 if self.isa in (Isa.AVX512, Isa.NEON) else 16

    @cached_property
    def permutes(self) -> bool:
        """Whether lanes can be shuffled by indices that are data."""
        return self.isa is not Isa.PORTABLE

    def shuffled_bytes(self, run: int) -> int:
        """What `run` bytes of a register can be shuffled out of. If that is less, it is repeated in them."""
        return max(length for length in self.byte_runs if length <= run)

    @cached_property
    def byte_runs(self) -> tuple[int, ...]:
        """The lengths of the runs that one instruction can shuffle bytes out of, by indices that are data."""
        return (16, 64) if "+avx512vbmi," in f"{self.features}," else (16,) * self.permutes

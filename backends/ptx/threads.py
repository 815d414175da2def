"""Where a thread is: in its block, and in the nest.

Blocks are numbered along one dimension, whose limit is far beyond the others', and positions are divided out.
"""

from collections.abc import Sequence

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val, llvm_type
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.late.maths import least
from resample_ir.ir.loops.target import WIDEST_GPU_ACCESS
from resample_ir.ir.types import DType

_SHARED_SPACE = 3


def special(b: Builder, register: str) -> Val:
    """Such as `tid.x`."""
    raw = b.call(f"llvm.nvvm.read.ptx.sreg.{register}", llvm_type(DType.I32))
    return Val(b, raw, DType.I32).to(b.index)


def barrier(b: Builder) -> None:
    b.call("llvm.nvvm.barrier.cta.sync.aligned.all", ir.VoidType(), b.constant(DType.I32, 0).raw)


def shared_memory(b: Builder) -> Pointer:
    """The block's, whose size is given at the launch."""
    module = b.function.module
    if "shared" not in module.globals:
        variable = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), 0), "shared", _SHARED_SPACE)
        variable.align = WIDEST_GPU_ACCESS
    return Pointer(b, b.ir.addrspacecast(module.globals["shared"], POINTER))


def reciprocal(divisor: int) -> tuple[int, int]:
    """A multiplier below 2**32 and a shift, which divide any number below 2**31 exactly."""
    divisor = least(divisor, 2**31)  # a kernel with larger counts divides in 64 bits
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor), shift


def divided_out(args: Arguments, number: Val, roles: Sequence[Role]) -> list[Val]:
    """`number` in the mixed base of the roles' counts, outermost first. The first needs no count."""
    digits = []
    for role in reversed(roles[1:]):
        if number.dtype is DType.I32:
            wide, multiplier = (x.to(DType.I64) & 2**32 - 1 for x in (number, args("multiplier", role)))
            quotient = (wide * multiplier >> args("shift", role).to(DType.I64)).to(DType.I32)
        else:
            quotient = number / args("count", role)
        digits.append(number - quotient * args("count", role))
        number = quotient
    return [number, *reversed(digits)]


def item_steps(args: Arguments, variant: GpuVariant, item: Val) -> tuple[list[Val], Val]:
    """Which step along each outer axis, and along the row, an item is. Channels come as a position."""
    axes = list(range(variant.outer_axes))
    if not variant.blocked:
        *outer, x = divided_out(args, item, [*axes, "x"])
        return outer, x
    # Blocks of channels change slowest, since neighbouring rows read the same pixels. The last steps back.
    block, *outer, x = divided_out(args, item, [axes[-1], *axes[:-1], "x"])
    return [*outer, (block * variant.bundle).at_most(args("extent", "c") - variant.bundle)], x

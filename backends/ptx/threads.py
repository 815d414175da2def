"""Where a thread is: in its block, in the grid, and in the nest.

The grid has one dimension, whose limit is far beyond the others', and thread numbers are divided out.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Val, llvm_type
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.plan.packing import Role
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.late.maths import least
from resample_ir.ir.loops.program import Scattered
from resample_ir.ir.loops.schedule import GPU_STRIP, GPU_TILE
from resample_ir.ir.types import DType

BLOCK_THREADS = GPU_TILE * GPU_STRIP


class Thread(NamedTuple):
    outer: list[Val]
    x: Val
    tile: dict[Role, Val]  # in a tiled kernel, for its two axes: the tile's number
    within: dict[Role, Val]  # and the thread's place in it


def reciprocal(divisor: int) -> tuple[int, int]:
    """A multiplier below 2**32 and a shift, which divide any number below 2**31 exactly."""
    divisor = least(divisor, 2**31)  # a kernel with larger counts divides in 64 bits
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor), shift


def barrier(b: Builder) -> None:
    b.call("llvm.nvvm.barrier.cta.sync.aligned.all", ir.VoidType(), b.constant(DType.I32, 0).raw)


def threads(b: Builder, args: Arguments, variant: GpuVariant) -> Iterator[Thread]:
    """Iterating emits the loops and tests around what this thread has to do."""
    own, outer = _special(b, "tid"), list(range(variant.outer_axes))
    for block in _blocks(b, args):
        if variant.tiled:
            yield _in_tile(args, block, own, outer)
            continue
        number = block * BLOCK_THREADS + own
        with b.when(number < args("threads")):
            # A scatter's thread may have a whole plane, so that its values arrive in order.
            repeats = args("strip") if isinstance(variant.program[-1].action, Scattered) else 1
            for step in b.each(repeats):
                *position, vector = _digits(args, number * repeats + step, [*outer, "x"])
                if variant.blocked:
                    position[-1] = (position[-1] * variant.bundle).at_most(
                        args("extent", "c") - variant.bundle
                    )
                yield Thread(position, vector * variant.lanes, {}, {})


def _special(b: Builder, register: str) -> Val:
    return Val(b, b.call(f"llvm.nvvm.read.ptx.sreg.{register}.x", llvm_type(DType.I32)), DType.I32).to(
        b.index
    )


def _blocks(b: Builder, args: Arguments) -> Iterator[Val]:
    if b.index is DType.I32:
        yield _special(b, "ctaid")
    else:  # there may be more than a grid can have
        with b.loop(_special(b, "ctaid"), args("blocks"), _special(b, "nctaid"), "block") as block:
            yield block


def _in_tile(args: Arguments, block: Val, own: Val, outer: Sequence[int]) -> Thread:
    """Threads beyond an edge repeat the last position there, because all must reach the barriers."""
    y = outer[-1]
    *planes, strip, tile = _digits(args, block, [*outer, "x"])
    within: dict[Role, Val] = {y: own >> GPU_TILE.bit_length() - 1, "x": own & GPU_TILE - 1}
    row = (strip * GPU_STRIP + within[y]).at_most(args("extent", y) - 1)
    x = (tile * GPU_TILE + within["x"]).at_most(args("extent", "x") - 1)
    return Thread([*planes, row], x, {y: strip, "x": tile}, within)


def _digits(args: Arguments, number: Val, roles: Sequence[Role]) -> list[Val]:
    """`number` in the mixed base of the axes' counts, outermost first."""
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

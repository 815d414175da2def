"""What one block of threads does for one nest. Unless it is `staged` or has `teams`, a thread has one item:

item = block * BLOCK_THREADS + tid.x
if item < items:
    outer, x = the digits of item               x is a vector of the row
    for c in channels:  result[outer, x, c] = program(loads, resampled values, samples)
"""

from collections.abc import Sequence
from functools import partial

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import Builder, Val
from resample_ir.backends.llvm.core.jit import Part
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.body import Body
from resample_ir.backends.llvm.kernel.programs import Reader
from resample_ir.backends.llvm.kernel.rows import Position, RowLoops
from resample_ir.backends.ptx.separable import Resampler, position
from resample_ir.backends.ptx.staged import StagedBlock
from resample_ir.backends.ptx.teams import Team, TeamLoops
from resample_ir.backends.ptx.threads import item_steps, special
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.loops.grid import BLOCK_THREADS
from resample_ir.ir.loops.schedule import Channels
from resample_ir.ir.loops.target import Target


def emit_block(variant: GpuVariant, target: Target) -> tuple[Part, Arguments]:
    """The function `block(arguments, block)`, which is always inlined, and what it reads of the former."""
    module = ir.Module()
    b = Builder(module, "block", {"arguments": None, "block": variant.index}, target, index=variant.index)
    b.function.attributes.add("alwaysinline")
    b.function.attributes.add("convergent")
    args, block = Arguments(b, b.parameters[0], buffers=None), b.parameters[1]
    depth = args("extent", "c") if variant.channels is Channels.LOOP else None
    loops = RowLoops(b, variant.lanes, False, variant.bundle, depth, args.buffer("refusal", written=True))
    if variant.is_staged:
        StagedBlock(args, loops, variant, block).emit(partial(_emit_body, args, loops, variant))
    elif variant.team:
        _emit_team(args, loops, variant, Team(b, args, variant.team, block))
    else:
        item = block * BLOCK_THREADS + special(b, "tid.x")
        # A scatter's thread may have a whole plane, so that its values arrive in order.
        repeats = args("strip") if variant.scatters else 1
        with b.when(item < args("items")):
            for step in b.each(repeats):
                _emit_item(args, loops, variant, item * repeats + step, None)
    b.finish()
    return Part(str(module), b.function.name), args


def _emit_team(args: Arguments, loops: RowLoops, variant: GpuVariant, team: Team) -> None:
    """It shares the loop over the channels if there is one, and otherwise the taps."""
    if team.form.spans_blocks and not (loops.depth and variant.stores_channels):
        with loops.b.when(args("phase").eq(args("phases") - 1) & team.part.ne(0)):
            loops.b.finish()  # one block is enough to merge the parts and to store the result
    if loops.depth:
        loops = TeamLoops(**vars(loops), team=team, unrolls=not (variant.source or variant.images))
    _emit_item(args, loops, variant, team.item, None if loops.depth else team)


def _emit_item(args: Arguments, loops: RowLoops, variant: GpuVariant, item: Val, team: Team | None) -> None:
    outer, vector = item_steps(args, variant, item)
    x, resampled = vector * variant.lanes, None
    if variant.source:
        resampled = partial(Resampler(loops.b, args, variant.source, team).read, loops, position(outer, x))
    _emit_body(args, loops, variant, outer, x, resampled)


def _emit_body(
    args: Arguments,
    loops: RowLoops,
    variant: GpuVariant,
    outer: Sequence[Val],
    x: Val,
    resampled: Reader | None,
) -> None:
    Body(variant, args, args.stored_rows(loops, variant.stores, outer), outer).emit(Position(x, x), resampled)

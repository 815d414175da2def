"""A GPU kernel. Each thread computes one vector of a row, with the channels that go with it."""

from collections.abc import Collection, Sequence
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer
from resample_ir.backends.llvm.kernel.arguments import Arguments, Key
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME, Body
from resample_ir.backends.llvm.kernel.rows import Position, RowLoops
from resample_ir.backends.ptx.separable import Resampler
from resample_ir.backends.ptx.threads import threads
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.loops.schedule import Channels
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_MOST_PARAMETER_BYTES = 4096


def emit_kernel(variant: GpuVariant, target: Target) -> tuple[Any, tuple[Key, ...]]:
    """A module whose entry has an 8-byte parameter for each key."""
    module = ir.Module(KERNEL_NAME)
    b = Builder(module, "thread", {"arguments": None}, target, index=variant.index)
    b.function.linkage = "internal"
    b.function.attributes.add("alwaysinline")
    b.function.attributes.add("convergent")
    args = Arguments(b, b.parameters[0], buffers=None)
    depth = args("extent", "c") if variant.channels is Channels.LOOP else None
    loops = RowLoops(b, variant.lanes, False, variant.bundle, depth, args.buffer("refusal", written=True))
    for thread in threads(b, args, variant):
        outputs = args.stored_rows(loops, variant.stores, thread.outer)
        resampled = Resampler(args, loops, variant.source, thread).read if variant.source else None
        Body(variant, args, outputs, thread.outer).emit(Position(thread.x, thread.x), resampled)
    b.finish()
    _emit_entry(module, b.function, args.keys, args.addresses, target)
    return module, args.keys


def _emit_entry(
    module: Any, thread: Any, keys: Sequence[Key], addresses: Collection[Key], target: Target
) -> None:
    """Which parameters there are is known only now. Inlining dissolves the block that they are put in."""
    if 8 * len(keys) > _MOST_PARAMETER_BYTES:
        raise ResampleError(f"a kernel has too many operands for a GPU: it needs {len(keys)} parameters")
    parameters = {".".join(map(str, key)): None if key in addresses else DType.I64 for key in keys}
    b = Builder(module, KERNEL_NAME, parameters, target)
    b.function.calling_convention = "ptx_kernel"
    block = Pointer(b, b.ir.alloca(POINTER, len(keys)))
    for number, parameter in enumerate(b.parameters):
        place = block + b.integer(8 * number)
        if isinstance(parameter, Pointer):
            place.store_pointer(parameter)
        else:
            place.store(parameter)
    b.ir.call(thread, [(block + b.integer(0)).raw])
    b.finish()

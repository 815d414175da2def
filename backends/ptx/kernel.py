"""The entries of GPU kernels. Each hands its blocks, and their arguments, to one or more nests.

kernel(blocks0, words0..., blocks1, words1...):         a fill and a resize, say, in one launch
    block = ctaid.x
    if block < blocks0:  block0(words0, block);  return
    block -= blocks0
    if block < blocks1:  block1(words1, block);  return

A nest with 64-bit positions has a launch to itself, and steps through its blocks by the size of the grid.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val
from resample_ir.backends.llvm.kernel.arguments import Arguments, Key
from resample_ir.backends.llvm.kernel.body import KERNEL_NAME
from resample_ir.backends.ptx.blocks import emit_block
from resample_ir.backends.ptx.threads import barrier, special
from resample_ir.backends.ptx.variant import GpuVariant
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_MOST_WORDS = 512  # among a kernel's parameters
MOST_NESTS = 9  # in one kernel, which is enough for a border around a plane
_GLOBAL_SPACE = 1


class NestCode:
    """What a plan holds for a nest: the 8-byte words that its kernel takes, and then those for the runtime.

    The first is its count of blocks. The other fields are the numbers of the words that a runtime replaces.
    """

    def __init__(self, variant: GpuVariant, target: Target) -> None:
        self.variant, self.target, self.address = variant, target, id(self)
        args = emit_block(ir.Module(), "block", variant, target)[1]
        keys = _keys(args)
        if len(keys) > _MOST_WORDS:
            raise ResampleError(f"a kernel has too many operands for a GPU: it needs {len(keys)} parameters")
        self.count, numbers = len(keys), {key: number for number, key in enumerate(keys)}
        self.buffers = [numbers[key] for key in keys if key[-1] == "buffer"]
        self.partials, self.phase = numbers.get(("partials",)), numbers.get(("phase",))
        self.tables = sorted({numbers[key] for key in args.addresses} - {*self.buffers, self.partials})
        self.keys = (*keys, *((*keys[number][:-1], "offset") for number in self.buffers), ("phases",))


nest_code = lru_cache(maxsize=256)(NestCode)


def _keys(args: Arguments) -> tuple[Key, ...]:
    return ("blocks",), *args.keys


@lru_cache(maxsize=256)
def launch_groups(nests: tuple[NestCode, ...]) -> list[range]:
    """Which of one kernel's nests share a launch. All may run at once, unless they end in a scatter."""
    groups: list[range] = []
    for number, nest in enumerate(nests):
        joined = nests[groups[-1].start if groups else 0 : number + 1]
        is_free = all(x.variant.can_share_launch for x in joined) and not nest.variant.scatters
        fits = len(joined) <= MOST_NESTS and sum(x.count for x in joined) <= _MOST_WORDS
        groups.append(range(groups.pop().start if groups and is_free and fits else number, number + 1))
    return groups


def emit_kernel(variants: Sequence[GpuVariant], target: Target) -> Any:
    """Its parameters are the words of each nest in turn, and its blocks are theirs in turn."""
    module = ir.Module(KERNEL_NAME)
    nests = _emit_nests(module, variants, target)
    names = [".".join(map(str, (n, *key))) for n, (_, args) in enumerate(nests) for key in _keys(args)]
    b = _entry(module, dict.fromkeys(names, DType.I64), target, variants[0].index)
    block, parameters = special(b, "ctaid.x"), iter(b.parameters)
    for variant, (function, args) in zip(variants, nests, strict=True):
        blocks = next(parameters).to(b.index)
        arguments = _argument_block(b, args, lambda: next(parameters))
        if variant.index is DType.I64:  # there may be more blocks than a grid can have
            with b.loop(block, blocks, special(b, "nctaid.x"), "block") as number:
                b.ir.call(function, [arguments.raw, number.raw])
                if variant.is_staged or variant.team:
                    barrier(b)
        elif len(variants) == 1:
            b.ir.call(function, [arguments.raw, block.raw])
        else:
            with b.when(block < blocks):
                b.ir.call(function, [arguments.raw, block.raw])
                b.finish()
            block -= blocks
    b.finish()
    return module


def emit_batch_kernel(variants: Sequence[GpuVariant], target: Target) -> Any:
    """Each row of its grid is a nest, with a row of `rows`: the number of its variant, and its words."""
    module = ir.Module(KERNEL_NAME)
    nests = _emit_nests(module, variants, target)
    b = _entry(module, {"rows": DType.I64, "row_bytes": DType.I64}, target, DType.I32)
    rows, row_bytes = b.parameters
    row = _global_pointer(rows + special(b, "ctaid.y").to(DType.I64) * row_bytes)
    block = special(b, "ctaid.x")
    with b.when(block < row.word(1).to(DType.I32)):
        for number, (function, args) in enumerate(nests):
            with b.when(row.word(0).eq(number)):
                arguments = _argument_block(b, args, map(row.word, count(2)).__next__)
                b.ir.call(function, [arguments.raw, block.raw])
                b.finish()
    b.finish()
    return module


def _emit_nests(module: Any, variants: Sequence[GpuVariant], target: Target) -> list[tuple[Any, Arguments]]:
    emitted = {x: emit_block(module, f"block{n}", x, target) for n, x in enumerate(dict.fromkeys(variants))}
    return [emitted[variant] for variant in variants]


def _entry(module: Any, parameters: dict[str, Any], target: Target, index: DType) -> Builder:
    b = Builder(module, KERNEL_NAME, parameters, target, index=index)
    b.function.calling_convention = "ptx_kernel"
    return b


def _argument_block(b: Builder, args: Arguments, next_word: Callable[[], Val]) -> Pointer:
    """Inlining dissolves it."""
    with b.at_entry():
        block = Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, len(args.keys)), POINTER))
    for number, key in enumerate(args.keys):
        if key in args.addresses:
            (block + 8 * number).store_pointer(_global_pointer(next_word()))
        else:
            (block + 8 * number).store(next_word())
    return block


def _global_pointer(address: Val) -> Pointer:
    b = address.builder
    raw = b.ir.inttoptr(address.raw, ir.PointerType(addrspace=_GLOBAL_SPACE))
    return Pointer(b, b.ir.addrspacecast(raw, POINTER), constant=True)

"""The entries of GPU kernels. Each hands its blocks, and their arguments, to one or more nests.

kernel(blocks0, words0..., blocks1, words1...):         a fill and a resize, say, in one launch
    block = ctaid.x
    if block < blocks0:  block0(words0, block);  return
    block -= blocks0
    if block < blocks1:  block1(words1, block);  return

A nest with 64-bit positions has a launch to itself, and steps through its blocks by the size of the grid.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count

from llvmlite import ir

from resample_ir.backends.llvm.core.builder import POINTER, Builder, Pointer, Val
from resample_ir.backends.llvm.core.jit import Code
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
        self.block, args = emit_block(variant, target)
        self.addresses, keys = args.addresses, (("blocks",), *args.keys)
        if len(keys) > _MOST_WORDS:
            raise ResampleError(f"a kernel has too many operands for a GPU: it needs {len(keys)} parameters")
        self.count, numbers = len(keys), {key: number for number, key in enumerate(keys)}
        self.buffers = [numbers[key] for key in keys if key[-1] == "buffer"]
        self.partials, self.phase = numbers.get(("partials",)), numbers.get(("phase",))
        self.tables = sorted({numbers[key] for key in args.addresses} - {*self.buffers, self.partials})
        self.keys = (*keys, *((*keys[number][:-1], "offset") for number in self.buffers), ("phases",))


nest_code = lru_cache(maxsize=256)(NestCode)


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


def compile_kernel(nests: Sequence[NestCode]) -> Code:
    """Its parameters are the words of each nest in turn, and its blocks are theirs in turn."""
    names = [".".join(map(str, (n, *key))) for n, nest in enumerate(nests) for key in nest.keys[: nest.count]]
    entry = _Entry(nests, names, nests[0].variant.index)
    b = entry.b
    block, parameters = special(b, "ctaid.x"), iter(b.parameters)
    for nest in nests:
        blocks = next(parameters).to(b.index)
        arguments = _argument_block(b, nest, parameters)
        if nest.variant.index is DType.I64:  # there may be more blocks than a grid can have
            with b.loop(block, blocks, special(b, "nctaid.x"), "block") as number:
                entry.run(nest, arguments, number)
                if nest.variant.is_staged or nest.variant.team:
                    barrier(b)
        elif len(nests) == 1:
            entry.run(nest, arguments, block)
        else:
            with b.when(block < blocks):
                entry.run(nest, arguments, block)
                b.finish()
            block -= blocks
    return entry.compiled()


def compile_batch_kernel(nests: Sequence[NestCode]) -> Code:
    """Each row of its grid is a nest, with a row of `rows`: the number of its variant, and its words."""
    entry = _Entry(nests, ["rows", "row_bytes"], DType.I32)
    b, (rows, row_bytes) = entry.b, entry.b.parameters
    row = _global_pointer(rows + special(b, "ctaid.y").to(DType.I64) * row_bytes)
    block = special(b, "ctaid.x")
    with b.when(block < row.word(1).to(DType.I32)):
        for number, nest in enumerate(nests):
            with b.when(row.word(0).eq(number)):
                entry.run(nest, _argument_block(b, nest, map(row.word, count(2))), block)
                b.finish()
    return entry.compiled()


class _Entry:
    """A kernel in the making. The nests' own code was emitted when they were planned, and is linked in."""

    def __init__(self, nests: Sequence[NestCode], parameters: Sequence[str], index: DType) -> None:
        self._names = {nest: f"block{n}" for n, nest in enumerate(dict.fromkeys(nests))}
        words: dict[str, DType | None] = dict.fromkeys(parameters, DType.I64)
        self.b = Builder(ir.Module(KERNEL_NAME), KERNEL_NAME, words, nests[0].target, index=index)
        self.b.function.calling_convention = "ptx_kernel"

    def run(self, nest: NestCode, arguments: Pointer, block: Val) -> None:
        self.b.call_function(self._names[nest], None, arguments, block)

    def compiled(self) -> Code:
        self.b.finish()
        parts = ((name, nest.block) for nest, name in self._names.items())
        return Code(self.b.function.module, self.b.target, parts=parts)


def _argument_block(b: Builder, nest: NestCode, words: Iterator[Val]) -> Pointer:
    """The nest's words after the first. Inlining dissolves it."""
    with b.at_entry():
        block = Pointer(b, b.ir.bitcast(b.ir.alloca(POINTER, nest.count - 1), POINTER))
    for number, key in enumerate(nest.keys[1 : nest.count]):
        if key in nest.addresses:
            (block + 8 * number).store_pointer(_global_pointer(next(words)))
        else:
            (block + 8 * number).store(next(words))
    return block


def _global_pointer(address: Val) -> Pointer:
    b = address.builder
    raw = b.ir.inttoptr(address.raw, ir.PointerType(addrspace=_GLOBAL_SPACE))
    return Pointer(b, b.ir.addrspacecast(raw, POINTER), constant=True)

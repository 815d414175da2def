"""The memory of a plan: blocks that are cut up in order, and freed back to a mark."""

from typing import Any

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable
from resample_ir.backends.llvm.plan.frame import ARENA, BLOCK, Arena, ArenaBlock, Word
from resample_ir.ir.loops.target import CACHE_LINE, Target
from resample_ir.ir.types import DType

_BLOCK_BYTES = 48 << 10  # holds the tables of a photo, and is too small for malloc to map it afresh
_MOST_BYTES = 2**56


def emit_arenas(module: Any, target: Target) -> None:
    _emit_extend(module, target)
    _emit_rewind(module, target)


def allocate(frame: Pointer, arena: Word, size: Val) -> Val:
    """The address of `size` bytes on a cache line, or zero."""
    b, state = frame.builder, frame + 8 * arena
    lines = size.at_least(1).at_most(_MOST_BYTES) + (CACHE_LINE - 1) & -CACHE_LINE
    start = Variable(state.word(ARENA.cursor))
    with b.when(state.word(ARENA.end) - start.value < lines):
        start.value = b.call_function("extend", DType.I64, frame, state, lines)
    with b.when(start.value.ne(0)):
        state.set_word(ARENA.cursor, start.value + lines)
    return start.value


def mark(frame: Pointer, arena: Word) -> Arena:
    return Arena(*(frame.word(arena + field) for field in ARENA))


def rewind(frame: Pointer, arena: Word, to: Arena | None = None) -> None:
    """Free what was allocated since the mark, or else everything."""
    b = frame.builder
    b.call_function("rewind_to", None, frame, frame + 8 * arena, *(to or [b.integer(0)] * len(ARENA)))


def reserve(frame: Pointer, arena: Word) -> None:
    """Start a block that no scope's mark lies before, so that scopes share it rather than free it."""
    with frame.builder.when(frame.word(Word.SEPARATE_BLOCKS).eq(0)):
        allocate(frame, arena, frame.builder.integer(0))


def _emit_extend(module: Any, target: Target) -> None:
    b = Builder(module, "extend", {"frame": None, "arena": None, "least": DType.I64}, target, DType.I64)
    frame, arena, least = b.parameters
    b.function.attributes.add("noinline")
    separate = frame.word(Word.SEPARATE_BLOCKS).ne(0)
    size, start = separate.select(least, least.at_least(_BLOCK_BYTES)), Variable(b.integer(0))
    node = b.call_function("malloc", DType.I64, b.integer(8 * len(BLOCK)))
    with b.when(node.eq(0)):
        b.finish(node)
    with b.branch(frame.word(Word.OBTAIN).ne(0)) as (given, libc):
        with given:
            start.value = b.call_address(frame.word(Word.OBTAIN), DType.I64, size)
        with libc:
            start.value = b.call_function("aligned_alloc", DType.I64, b.integer(CACHE_LINE), size)
            with b.when(separate & start.value.ne(0)):
                start.value.as_pointer().clear(size)
    with b.when(start.value.eq(0)):
        b.call_function("free", None, node.as_pointer())
        b.finish(start.value)
    for field, value in enumerate(ArenaBlock(arena.word(ARENA.blocks), start.value, size)):
        node.as_pointer().set_word(field, value)
    for field, value in enumerate(Arena(start.value, start.value + size, node)):
        arena.set_word(field, value)
    b.finish(start.value)


def _emit_rewind(module: Any, target: Target) -> None:
    b = Builder(
        module, "rewind_to", {"frame": None, "arena": None, **dict.fromkeys(Arena._fields, DType.I64)}, target
    )
    frame, arena, *to = b.parameters
    b.function.attributes.add("noinline")
    with b.loop_while(lambda: arena.word(ARENA.blocks).ne(to[ARENA.blocks]), "block"):
        node = arena.word(ARENA.blocks).as_pointer()
        arena.set_word(ARENA.blocks, node.word(BLOCK.older))
        with b.branch(frame.word(Word.RELEASE).ne(0)) as (given, libc):
            with given:
                b.call_address(frame.word(Word.RELEASE), None, node.word(BLOCK.start))
            with libc:
                b.call_function("free", None, node.word(BLOCK.start).as_pointer())
        b.call_function("free", None, node)
    for field, value in enumerate(to):
        arena.set_word(field, value)
    b.finish()

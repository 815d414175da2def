"""Loading a few neighbouring elements at each lane's own address.

Hardware gathers fetch one element a lane, slowly. Plain loads of up to 16 bytes fetch a lane's
neighbouring taps and channels at once, and shuffles within 128 bits sort them.
"""

from collections.abc import Sequence

from resample_ir.backends.llvm.core.builder import Pointer, Val
from resample_ir.backends.llvm.core.isa import byte_of, transposed
from resample_ir.backends.llvm.kernel.rows import Bundle
from resample_ir.ir.types import DType

_UNITS = {1: DType.U8, 2: DType.U16, 4: DType.I32, 8: DType.I64}
_WIDEST_LOAD = 16


def gather_bundles(
    channels: Sequence[Sequence[Pointer]], dtype: DType, taps: Sequence[int], channel_step: int | None
) -> list[Bundle]:
    """A bundle for each of `taps`, from each channel's address for each lane. Steps count elements."""
    if channel_step is None:
        planes = [_gather(lanes, dtype, taps) for lanes in channels]
        return [[plane[tap] for plane in planes] for tap in taps]
    steps = [channel * channel_step for channel in range(len(channels))]
    pixels = _gather(channels[0], dtype, [tap + step for tap in taps for step in steps])
    return [[pixels[tap + step] for step in steps] for tap in taps]


def _gather(lanes: Sequence[Pointer], dtype: DType, elements: Sequence[int]) -> dict[int, Val]:
    """A vector for each of `elements`, which count from each lane's address.

    Nothing is read before the lowest of them or after the highest.
    """
    b, size = lanes[0].builder, dtype.itemsize
    if len(lanes) < 4 or dtype is DType.BOOL:
        return {n: b.vector([(lane + n * size).load(dtype) for lane in lanes]) for n in elements}
    low, end = min(elements) * size, (max(elements) + 1) * size
    widest = min(1 << (end - low).bit_length() - 1, _WIDEST_LOAD)
    found: dict[int, Val] = {}
    while missing := [n for n in elements if n not in found]:
        start = min(missing) * size
        width = min(1 << (end - start - 1).bit_length(), widest)
        start = min(start, end - width)
        addresses = [lane + start for lane in lanes]
        word = 8 if size == 8 else 4
        words = _double_words(addresses, width) if size == 8 else _words(addresses, width)
        for n in missing:
            if (byte := n * size - start) < width:
                bits, within = words[byte // word], byte % word
                is_byte = size == 1 and bits.dtype is DType.I32
                found[n] = (
                    byte_of(bits, within) if is_byte else (bits >> 8 * within).to(_UNITS[size])
                ).bits_as(dtype)
    return found


def _words(lanes: Sequence[Pointer], width: int) -> list[Val]:
    """The `width` bytes at each address, as one vector for each 32 bits of them."""
    b, count = lanes[0].builder, width // 4
    if width <= 4:
        return [b.vector([lane.load(_UNITS[width]) for lane in lanes])]
    quads = [lanes[first : first + 4] for first in range(0, len(lanes), 4)]
    if count == 2:
        halves = ([lane for quad in quads for lane in quad[part : part + 2]] for part in (0, 2))
        registers = [b.vector([lane.load(DType.F64) for lane in half]).bits_as(DType.F32) for half in halves]
    else:
        registers = [b.joined([quad[part].load(DType.F32, 4) for quad in quads]) for part in range(4)]
    return [word.bits_as(DType.I32) for word in transposed(registers)]


def _double_words(lanes: Sequence[Pointer], width: int) -> list[Val]:
    """The same, for each 64 bits."""
    b, count = lanes[0].builder, len(lanes)
    if width == 8:
        return [b.vector([lane.load(DType.I64) for lane in lanes])]
    evens, odds = (b.joined([lane.load(DType.I64, 2) for lane in lanes[odd::2]]) for odd in (0, 1))
    order = [pair + side for pair in range(0, count, 2) for side in (0, count)]
    return [evens.shuffle((lane + word for lane in order), odds) for word in (0, 1)]

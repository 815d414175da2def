"""Blending whole vectors of u8 in fixed point on x86, two taps to each 16-bit multiply-add.

Unpacking and packing both work within 128 bits, so the order that the one makes the other undoes.
"""

from resample_ir.backends.llvm.core.builder import Val, Variable
from resample_ir.backends.llvm.core.isa import multiply_add_pairs, packed_bytes
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType

WEIGHT_PART_BITS = 15  # a longer weight is multiplied in two parts


def blends_bytes(target: Target, lanes: int) -> bool:
    return target.is_x86 and 16 <= lanes <= 4 * target.lanes


def split_weight(weight: Val, weight_parts: int) -> list[Val]:
    """The 16-bit parts of a whole number that is held as a float."""
    whole = weight.to(DType.I32)
    parts = (
        [whole] * weight_parts
        if weight_parts < 2
        else [whole & 2**WEIGHT_PART_BITS - 1, whole >> WEIGHT_PART_BITS]
    )
    return [part.to(DType.I16) for part in parts]


class SplitWeightSum:
    """A running sum in 32-bit lanes, of products with weights that come part by part."""

    def __init__(self, start: Val, lanes: int, weight_parts: int) -> None:
        zero = start.builder.constant(DType.I32, 0)
        self._parts = [Variable((zero if part else start).splat(lanes)) for part in range(weight_parts)]

    def add(self, weight_part: int, pixels: Val, weights: Val) -> None:
        """Both hold pairs of 16-bit numbers."""
        self._parts[weight_part].value += multiply_add_pairs(
            pixels.bits_as(DType.I16), weights.bits_as(DType.I16)
        )

    @property
    def value(self) -> Val:
        low, *high = (part.value for part in self._parts)
        return low + (high[0] << WEIGHT_PART_BITS) if high else low


class ByteBlend:
    def __init__(self, start: Val, lanes: int, weight_parts: int) -> None:
        self._zero = start.builder.constant(DType.U8, 0, lanes)
        self._sums = [SplitWeightSum(start, lanes // 4, weight_parts) for _ in range(4)]

    def add(self, first: Val, second: Val, weights: list[Val]) -> None:
        """`weights` has, for each part, the two taps' in one 32-bit scalar."""
        quarters = (words for pairs in _unpacked(first, second) for words in _unpacked(pairs, self._zero))
        for total, words in zip(self._sums, quarters, strict=True):
            for weight_part, pair in enumerate(weights):
                total.add(weight_part, words, pair.splat((words.lanes or 0) // 4))

    def result(self, shift: Val) -> Val:
        return packed_bytes([total.value >> shift for total in self._sums])


def _unpacked(a: Val, b: Val) -> list[Val]:
    """The bytes of both by turns: from the low halves of each 16, and from the high halves."""
    lanes = a.lanes or 0
    order = [start + n + side for start in range(0, lanes, 16) for n in range(8) for side in (0, lanes)]
    return [a.shuffle((lane + half for lane in order), b) for half in (0, 8)]

"""Blending whole vectors of u8 in fixed point on x86, two taps to each 16-bit multiply-add.

Unpacking and packing both work within 128 bits, so the order that the one makes the other undoes.
"""

from resample_ir.backends.llvm.core.builder import Builder, Val, Variable
from resample_ir.backends.llvm.core.isa import multiply_add_pairs, pack_saturated
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType

DIGIT_BITS = 15  # a longer weight is multiplied in two digits


def blends_bytes(target: Target, lanes: int) -> bool:
    return target.is_x86 and 16 <= lanes <= 4 * target.lanes


def digits_of(weight: Val, digits: int) -> list[Val]:
    """The 16-bit parts of a whole number that is held as a float."""
    whole = weight.to(DType.I32)
    parts = [whole] * digits if digits < 2 else [whole & 2**DIGIT_BITS - 1, whole >> DIGIT_BITS]
    return [part.to(DType.I16) for part in parts]


class DigitSum:
    """A running sum in 32-bit lanes, of products with weights that come digit by digit."""

    def __init__(self, b: Builder, lanes: int, digits: int) -> None:
        self._parts = [Variable(b.constant(DType.I32, 0, lanes)) for _ in range(digits)]

    def add(self, digit: int, pixels: Val, weights: Val) -> None:
        """Both hold pairs of 16-bit numbers."""
        self._parts[digit].value += multiply_add_pairs(pixels.bits_as(DType.I16), weights.bits_as(DType.I16))

    @property
    def value(self) -> Val:
        low, *high = (part.value for part in self._parts)
        return low + (high[0] << DIGIT_BITS) if high else low


class ByteBlend:
    def __init__(self, b: Builder, lanes: int, digits: int) -> None:
        self._zero = b.constant(DType.U8, 0, lanes)
        self._sums = [DigitSum(b, lanes // 4, digits) for _ in range(4)]

    def add(self, first: Val, second: Val, weights: list[Val]) -> None:
        """`weights` has, for each digit, the two taps' in one 32-bit scalar."""
        quarters = (words for pairs in _unpacked(first, second) for words in _unpacked(pairs, self._zero))
        for total, words in zip(self._sums, quarters, strict=True):
            for digit, pair in enumerate(weights):
                total.add(digit, words, pair.splat((words.lanes or 0) // 4))

    def result(self, shift: Val) -> Val:
        half = shift.builder.constant(shift.dtype, 1) << shift >> 1
        a, b, c, d = (total.value + half >> shift for total in self._sums)
        return pack_saturated(pack_saturated(a, b), pack_saturated(c, d))


def _unpacked(a: Val, b: Val) -> list[Val]:
    """The bytes of both by turns: from the low halves of each 16, and from the high halves."""
    lanes = a.lanes or 0
    order = [start + n + side for start in range(0, lanes, 16) for n in range(8) for side in (0, lanes)]
    return [a.shuffle((lane + half for lane in order), b) for half in (0, 8)]

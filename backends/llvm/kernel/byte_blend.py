"""Blending whole vectors of u8 in fixed point on x86, two taps to each 16-bit multiply-add.

Unpacking and packing both work within 128 bits, so the order that the one makes the other undoes.

A weight that does not fit 16 bits has two parts: `low + (high << 16)`. The whole sum fits 32 bits, so that of
the high parts is needed only modulo 2**16. It can therefore be taken in bytes, at half the cost.
"""

from resample_ir.backends.llvm.core.builder import Pointer, Val, Variable
from resample_ir.backends.llvm.core.integers import multiply_add_bytes, multiply_add_pairs, packed_bytes
from resample_ir.ir.loops.target import Target
from resample_ir.ir.types import DType


def blends_bytes(target: Target, lanes: int) -> bool:
    return target.is_x86 and 16 <= lanes <= 4 * target.lanes


def split_weight(weight: Val, weight_parts: int) -> list[Val]:
    """The parts, as i16, of a whole number that is held as a float."""
    whole = weight.to(DType.I32)
    return [part.to(DType.I16) for part in (whole, whole + 2**15 >> 16)[:weight_parts]]


def store_in_pair(pair: Pointer, odd: Val, weight: Val, weight_parts: int) -> None:
    """One of the two weights that `ByteBlend.add` takes: both low parts, and then both high ones twice."""
    low, *high = split_weight(weight, weight_parts)
    (pair + odd * 2).store(low)
    for place in (4, 6) if high else ():
        (pair + odd + place).store(high[0].to(DType.I8))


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
        return low + (high[0] << 16) if high else low


class ByteBlend:
    def __init__(self, start: Val, lanes: int, weight_parts: int) -> None:
        b, self._lanes = start.builder, lanes
        self._lows = [SplitWeightSum(start, lanes // 4, 1) for _ in range(4)]
        self._highs = [Variable(b.constant(DType.I16, 0, lanes // 2)) for _ in range(2 * (weight_parts - 1))]

    def add(self, first: Val, second: Val, weights: list[Val]) -> None:
        """`weights` has, for each part, the two taps' in one 32-bit scalar."""
        halves, zero = _unpacked(first, second), first.builder.constant(DType.U8, 0, self._lanes)
        low, *high = (pair.splat(self._lanes // 4) for pair in weights)
        for total, words in zip(
            self._lows, (x for pairs in halves for x in _unpacked(pairs, zero)), strict=True
        ):
            total.add(0, words, low)
        for variable, pairs in zip(self._highs, halves, strict=False):
            variable.value += multiply_add_bytes(pairs, high[0].bits_as(DType.I8))

    def result(self, shift: Val) -> Val:
        totals, zero = (
            [total.value for total in self._lows],
            shift.builder.constant(DType.I16, 0, self._lanes // 2),
        )
        for number, high in enumerate(x for variable in self._highs for x in _unpacked(zero, variable.value)):
            totals[number] += high.bits_as(DType.I32)
        return packed_bytes([total >> shift for total in totals])


def _unpacked(a: Val, b: Val) -> list[Val]:
    """The lanes of both by turns: from the low half of each 128 bits, and from the high half."""
    lanes, half = a.lanes or 0, 8 // a.dtype.itemsize
    order = [
        start + n + side for start in range(0, lanes, 2 * half) for n in range(half) for side in (0, lanes)
    ]
    return [a.shuffle((lane + skipped for lane in order), b) for skipped in (0, half)]

"""How the pixels of a row of bytes lie, for the strategies that read them in place."""

import math
from typing import NamedTuple

from resample_ir.ir.late.maths import Int, divided_up


class BytePixels(NamedTuple):
    """Offsets count from the first channel of the first pixel."""

    channels: int
    step: int  # from one pixel to the next
    channel_step: int

    @property
    def lowest(self) -> int:
        """The offset of a pixel's first byte."""
        return min((self.channels - 1) * self.channel_step, 0)

    def span(self, positions: Int) -> Int:
        """The bytes from the first of so many consecutive pixels to the last."""
        return (positions - 1) * self.step + self.channels

    def last_start(self, length: Int, run: int) -> Int:
        """The offset of the last `run` bytes of a row."""
        return self.span(length) + (self.lowest - run)

    def in_window(self, outputs: int, windows: int) -> int:
        """The most pixels for each of `windows`, if those share out so many bytes of a flat result."""
        latest_start = self.channels - math.gcd(outputs, self.channels)
        return divided_up(divided_up(latest_start + outputs, self.channels), windows)

"""What an image file holds, whatever its format, and the checks to make before it is decoded."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from resample_ir.ir.types import Array
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError

# For each EXIF orientation: whether to swap the axes, and then the step along the rows and the columns.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


@dataclass(frozen=True)
class Labels:
    indices: Array  # HW
    palette: Array  # a row of RGB or RGBA for each index


@dataclass(frozen=True)
class Picture:
    samples: Array  # HWC: grey or RGB with 0 for black, then either straight alpha or the bands
    dtype: np.dtype[Any]  # the file's, even where the samples had to be computed as floats
    white: int
    profile: bytes | None = None
    orientation: int = 1
    labels: Labels | None = None
    bands: tuple[int, ...] = ()  # TIFF's ExtraSamples, where they are anything but one alpha
    is_beyond_profiles: bool = False  # its colour space is one that no ICC profile describes, as HDR is

    @classmethod
    def of(cls, samples: Array, **details: Any) -> Self:
        """For samples that use the whole range of their type."""
        return cls(np.atleast_3d(samples), samples.dtype, white_of(samples.dtype), **details)

    def upright(self) -> Self:
        labels = self.labels and replace(self.labels, indices=turned(self.labels.indices, self.orientation))
        return replace(self, samples=turned(self.samples, self.orientation), labels=labels, orientation=1)

    def scaled_to(self, dtype: np.dtype[Any]) -> Array:
        """The samples as `dtype`, with white at `white_of(dtype)`."""
        white = white_of(dtype)
        if self.white == white and (dtype.kind == "f" or self.samples.dtype.kind != "f"):
            return self.samples.astype(dtype, copy=False)
        is_deep = max(self.samples.itemsize, dtype.itemsize) > 1 and dtype != np.float32
        scaled: Array = self.samples.astype(np.float64 if is_deep else np.float32)
        scaled /= self.white
        if dtype.kind != "f":
            np.rint(np.multiply(scaled, white, out=scaled), out=scaled)
        return scaled.astype(dtype, copy=False)


def white_of(dtype: np.dtype[Any]) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def turned(pixels: Array, orientation: int) -> Array:
    swaps, rows, columns = _TURNS.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swaps else pixels)[::rows, ::columns]


def labels_of(indices: Array, palette: Array) -> Labels | None:
    """A palette of greys only is how optimizers store a grey picture, and its indices mean nothing."""
    return Labels(indices, palette) if (palette[:, 1:3] != palette[:, :1]).any() else None


def check_size(height: int, width: int, channels: int = 1) -> None:
    if not height * width * channels:
        raise ResampleError("it has no pixels")
    counting = ", counting one for every four bands" * (channels > 4)
    pixels = height * width * -(-channels // 4)
    limits.IMAGE_PIXELS.check(pixels, f"it is {height} high and {width} wide, so {{}} pixels{counting}")


def check_frames(count: int) -> None:
    if count > 1:
        raise ResampleError(f"it has {count} frames; save one of them, or give a .npy file")

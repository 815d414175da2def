"""What reading and writing images share: the file formats, and where a tensor has its channels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

CHANNEL_COUNTS = (1, 2, 3, 4)  # grey, grey and alpha, RGB, RGBA


@dataclass(frozen=True)
class Format:
    """What a kind of file that is written can hold."""

    name: str
    types: tuple[str, ...] = ("uint8",)
    has_alpha: bool = False
    has_grey: bool = True
    has_bands: bool = False
    has_profile: bool = True
    lossy: bool = False


_JPEG = Format("JPEG", lossy=True)
_INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("u", ""))
_TIFF = Format("TIFF", (*_INTEGERS, "float32", "float64"), has_alpha=True, has_bands=True)
FORMATS = {
    ".png": Format("PNG", ("uint8", "uint16"), has_alpha=True),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".bmp": Format("BMP", has_profile=False),
    ".webp": Format("WebP", has_alpha=True, has_grey=False),
}
ONLY_READ = (".gif", ".jfif", ".jpe", ".avif", ".pbm", ".pgm", ".ppm", ".pnm")


def channel_axes(shape: Sequence[object], counts: Collection[int] = CHANNEL_COUNTS) -> list[int]:
    """Those of -3 (CHW) and -1 (HWC) whose length is a number of channels."""
    return [axis for axis in (-3, -1) if shape[axis] in counts]

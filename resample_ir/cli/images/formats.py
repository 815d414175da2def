"""What reading and writing images share: the file formats, and where a tensor has its channels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

CHANNEL_COUNTS = (1, 2, 3, 4)  # grey, grey and alpha, RGB, RGBA


@dataclass(frozen=True)
class Format:
    name: str
    modes: tuple[str, ...]  # Pillow's names for the kinds of pixel that it keeps
    options: Mapping[str, Any] = field(default_factory=dict)
    lossy: bool = False


_EVERY_MODE = ("L", "LA", "RGB", "RGBA", "I;16")
_JPEG = Format("JPEG", ("L", "RGB"), {"quality": 95}, lossy=True)
_TIFF = Format("TIFF", _EVERY_MODE)
FORMATS = {
    ".png": Format("PNG", _EVERY_MODE),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".bmp": Format("BMP", ("L", "RGB")),
    ".webp": Format("WEBP", ("L", "RGB", "RGBA"), {"lossless": True, "exact": True}),
}


def channel_axes(shape: Sequence[object]) -> list[int]:
    """Those of -3 (CHW) and -1 (HWC) whose length is a number of channels."""
    return [axis for axis in (-3, -1) if shape[axis] in CHANNEL_COUNTS]

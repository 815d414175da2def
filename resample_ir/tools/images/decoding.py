"""An image file as a picture. Its first bytes tell its format, whatever its name is."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from resample_ir.support.errors import ResampleError
from resample_ir.tools.images import decode_netpbm, decode_photo
from resample_ir.tools.images.colour import screen_profile
from resample_ir.tools.images.picture import Picture


def _tiff(data: bytes) -> Picture:
    from resample_ir.tools.images.decode_tiff import tiff  # tifffile loads only when it is needed

    return tiff(data)


_DECODERS: dict[str, tuple[bytes, Callable[[bytes], Picture]]] = {
    "AVIF": (rb"....ftyp(?:....)*?avi[fs]", decode_photo.avif),
    "BMP": (rb"BM", decode_photo.bmp),
    "GIF": (rb"GIF8[79]a", decode_photo.gif),
    "JPEG": (rb"\xff\xd8\xff", decode_photo.jpeg),
    "Netpbm": (rb"P[1-6][\s#]", decode_netpbm.netpbm),
    "PNG": (rb"\x89PNG", decode_photo.png),
    "TIFF": (rb"II[*+]\0|MM\0[*+]", _tiff),
    "WebP": (rb"RIFF....WEBP", decode_photo.webp),
}


def decode_image(path: Path) -> Picture:
    """As it is stored, and not yet upright."""
    with path.open("rb") as file:
        start = file.read(64)
        decode = next((x for begins, x in _DECODERS.values() if re.match(begins, start, re.DOTALL)), None)
        if decode is None:
            raise ResampleError(f"it is not .npy, .npz or an image in {', '.join(_DECODERS)}")
        data = start + file.read()
    try:
        picture = decode(data)
    except (ResampleError, MemoryError):
        raise
    except Exception as error:  # on a damaged file, a decoder fails with whatever it runs into
        raise ResampleError(f"cannot decode the image: {error}") from None
    return replace(picture, profile=screen_profile(picture.profile))

"""PNG, AVIF, JPEG, WebP, BMP and GIF. Pillow reads the headers, and the pixels that cannot pass 8 bits."""

import io
import logging
import re
import struct
import warnings
from collections.abc import Callable
from dataclasses import replace

import imagecodecs
import numpy as np
from PIL import ExifTags, Image
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from resample_ir.ir.types import Array
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.colour import rgb_of_inks
from resample_ir.tools.images.colour_tags import fits_a_profile, profile_of_codes, profile_of_gamma
from resample_ir.tools.images.picture import Picture, check_frames, check_size, labels_of

# libpng remarks on every interlaced file and on the chunks that it skips. A fault in the pixels raises.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_PNG_ORIENTATION_KEYS = b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp"
_HIGH_BIT_DEPTH, _TWELVE_BIT = 0x40, 0x20  # in the third byte of AVIF's av1C box


def png(data: bytes) -> Picture:
    image = _open(PngImageFile, data)
    picture = _png_pixels(image, data)
    if codes := re.search(rb"\0\0\0\x04cICP(.)(.)", data, re.DOTALL):
        return _with_codes(picture, codes)
    if picture.profile or "srgb" in image.info:
        return picture
    return replace(picture, profile=profile_of_gamma(image.info.get("gamma"), image.info.get("chromaticity")))


def _png_pixels(image: Image.Image, data: bytes) -> Picture:
    if image.mode == "P":
        palette = np.array(image.getpalette(), np.uint8).reshape(-1, 3)
        picture = _described(image, _eight_bits(image))
        if image.has_transparency_data:
            strip = image.resize((len(palette), 1))  # a copy that keeps the palette and its alpha
            strip.putdata(range(len(palette)))
            palette = _eight_bits(strip)[0]
        return replace(picture, labels=labels_of(np.asarray(image), palette))
    # To look for an orientation behind the pixels, Pillow decodes them all.
    if not any(key in data for key in _PNG_ORIENTATION_KEYS):
        image.info["exif"] = b""
    return _described(image, imagecodecs.png_decode(data))


def avif(data: bytes) -> Picture:
    image = _open(AvifImageFile, data)
    if b"\0\0\0\x28clap" in data:
        raise ResampleError("it is stored with a crop (a clap box), which is not read; save it as PNG")
    picture = _described(image, imagecodecs.avif_decode(data, 0))
    if codes := re.search(rb"colrnclx\0(.)\0(.)", data, re.DOTALL):
        picture = _with_codes(picture, codes)
    if picture.dtype == np.uint8:
        return picture
    # Neither library tells 10 bits from 12.
    flags = (match[1][0] for match in re.finditer(rb"av1C\x81.(.)", data, re.DOTALL))
    depths = {12 if each & _TWELVE_BIT else 10 for each in flags if each & _HIGH_BIT_DEPTH}
    if len(depths) != 1:
        raise ResampleError("it does not have one depth of 10 or of 12 bits; save it as PNG")
    return replace(picture, white=2 ** depths.pop() - 1)


def jpeg(data: bytes) -> Picture:
    """The frames that a camera adds are previews and depth maps, and this class does not see them."""
    image = _open(JpegImageFile, data)
    if image.mode == "CMYK":
        return _described(image, rgb_of_inks(np.asarray(image), 255, image.info.get("icc_profile")))
    return _described(image, _eight_bits(image))


def webp(data: bytes) -> Picture:
    image = _open(WebPImageFile, data)
    return _described(image, _eight_bits(image))


def gif(data: bytes) -> Picture:
    return Picture.of(_eight_bits(_open(GifImageFile, data)))


def bmp(data: bytes) -> Picture:
    pixels, header = _eight_bits(_open(BmpImageFile, data)), data[14:138]
    # Only version 5 of the header has 124 bytes and can point to a profile, which Pillow does not read.
    if header[:4] == struct.pack("<I", 124) and header[56:60] == b"DEBM":
        offset, size = struct.unpack_from("<II", header, 112)
        return Picture.of(pixels, profile=data[14 + offset :][:size])
    return Picture.of(pixels)


def _open(kind: Callable[[io.BytesIO], Image.Image], data: bytes) -> Image.Image:
    # Pillow's own limit must not come before ours. Its warnings are about that limit and about the tags that
    # it skips, and this filter is for good because a temporary one would not be safe among threads.
    Image.MAX_IMAGE_PIXELS = limits.IMAGE_PIXELS.value
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        image = kind(io.BytesIO(data))
    except Image.DecompressionBombError:
        raise limits.IMAGE_PIXELS.exceeded("it has too many pixels") from None
    check_size(image.height, image.width)
    check_frames(getattr(image, "n_frames", 1))
    return image


def _with_codes(picture: Picture, codes: re.Match[bytes]) -> Picture:
    primaries, transfer = ord(codes[1]), ord(codes[2])
    if picture.profile:
        return picture
    if not fits_a_profile(primaries, transfer):
        return replace(picture, is_beyond_profiles=True)
    return replace(picture, profile=profile_of_codes(primaries, transfer))


def _eight_bits(image: Image.Image) -> Array:
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _described(image: Image.Image, pixels: Array) -> Picture:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return Picture.of(pixels, profile=image.info.get("icc_profile"), orientation=orientation)

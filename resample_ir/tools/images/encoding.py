"""A picture as the bytes of a file whose format can hold it."""

import io
import struct
import zlib
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.formats import Format
from resample_ir.tools.images.origin import colours_among
from resample_ir.tools.images.picture import Labels, Picture

_PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95},
    "WebP": {"lossless": True, "exact": True},
}
_END_OF_PNG_HEADER = 33


def encode_picture(picture: Picture, format: Format) -> bytes:
    try:
        if format.name == "TIFF":
            return _tiff(picture)
        if format.name == "PNG" and picture.labels and len(picture.labels.palette) <= 256:
            return _palette_png(picture.labels)
        if format.name == "PNG" and picture.dtype == np.uint16:
            return _deep_png(picture)
        samples = picture.samples
        image = Image.fromarray(samples[..., 0] if samples.shape[-1] == 1 else samples)
        return _saved(image, format.name, icc_profile=picture.profile, **_PILLOW_OPTIONS.get(format.name, {}))
    except (OSError, ValueError, imagecodecs.PngError) as error:  # each format has a largest size
        raise ResampleError(f"cannot encode the image: {error}") from None


def _saved(image: Image.Image, format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def _palette_png(labels: Labels) -> bytes:
    image, palette = Image.fromarray(labels.indices.astype(np.uint8)), Picture.of(labels.palette)
    image.putpalette(palette.scaled_to(np.dtype(np.uint8)).tobytes(), "RGBA"[: labels.palette.shape[1]])
    return _saved(image, "PNG")


def _deep_png(picture: Picture) -> bytes:
    """Pillow has no 16-bit colour, and imagecodecs writes no profile."""
    # imagecodecs checks the strides even of axes of length 1, which only a copy puts in order.
    data = bytes(imagecodecs.png_encode(picture.samples.copy()))
    if picture.profile is None:
        return data
    chunk = b"iCCP" + b"ICC Profile\0\0" + zlib.compress(picture.profile)
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data[:_END_OF_PNG_HEADER] + framed + data[_END_OF_PNG_HEADER:]


def _tiff(picture: Picture) -> bytes:
    import tifffile  # it loads only when it is needed

    samples, channels = picture.samples, picture.samples.shape[-1]
    colours = colours_among(channels, picture.bands)
    options: dict[str, Any] = {"photometric": "rgb" if colours == 3 else "minisblack"}
    if picture.labels:
        palette = Picture.of(picture.labels.palette[:, :3]).scaled_to(np.dtype(np.uint16))[..., 0]
        samples = samples.astype(np.uint8 if len(palette) <= 256 else np.uint16)
        colormap = np.pad(palette.T, [(0, 0), (0, 256**samples.itemsize - len(palette))])
        options = {"photometric": "palette", "colormap": colormap}
    if channels > 1:
        extras = picture.bands or (tifffile.EXTRASAMPLE.UNASSALPHA,) * (channels - colours)
        options |= {"planarconfig": "contig", "extrasamples": extras}
    buffer = io.BytesIO()
    pixels = samples[..., 0] if channels == 1 else samples
    tifffile.imwrite(buffer, pixels, iccprofile=picture.profile, metadata=None, **options)
    return buffer.getvalue()

"""TIFF. tifffile gives the samples as they are stored, and the tags say what they mean."""

import io
import logging
import math
from collections.abc import Iterator
from dataclasses import replace

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.images.colour import rgb_of_inks, rgb_of_lab
from resample_ir.tools.images.picture import Picture, check_frames, check_size, labels_of, turned, white_of

# How many samples hold the colour. The others are alpha or bands.
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,)
_CMYK_INKS = 1  # the InkSet tag's default


class _RaiseErrors(logging.Handler):
    """tifffile logs an error and goes on where it drops a tag or a page, and so may misread the rest."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            raise ValueError(f"it is damaged: {record.getMessage()}")


logging.getLogger("tifffile").addHandler(_RaiseErrors())


def tiff(data: bytes) -> Picture:
    with TiffFile(io.BytesIO(data), is_ome=False) as file:  # OME's metadata can name other files
        page, mask = _pages(file)
        picture = _picture(page, data)
        if mask is None:
            return picture
        if picture.bands or picture.samples.shape[-1] % 2 == 0:
            raise ResampleError("it has a transparency mask beside its alpha or its bands; give a .npy file")
        alpha = (_samples(mask, data) != 0).astype(picture.samples.dtype) * picture.white
        return replace(picture, samples=np.dstack([picture.samples, alpha]))


def _pages(file: TiffFile) -> tuple[TiffPage, TiffPage | None]:
    """The image without its overviews, and its transparency mask."""
    pages = list(_distinct_pages(file))
    if not pages:
        raise ValueError("it has no image, or is cut short")
    whole = [page for page in pages if not page.is_reduced]
    if not whole and pages[0].subifds:
        raise ResampleError("its first image is only a preview, as in a camera's raw file; develop it first")
    page, *others = whole or pages[:1]
    mask = next((x for x in others if x.is_mask and x.shaped[2:4] == page.shaped[2:4]), None)
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel)
    check_frames((1 + len(others) - (mask is not None)) * page.imagedepth)
    if len(pages) == 1:  # ImageJ and others may describe a whole stack by its first page
        check_frames(file.series[0].size // page.size)
    return page, mask


def _distinct_pages(file: TiffFile) -> Iterator[TiffPage]:
    """A page may name an earlier one as the next, and tifffile would go round for ever."""
    seen = set()
    for page in file.pages:
        if page.offset in seen:
            return
        seen.add(page.offset)
        yield page.aspage()


def _picture(page: TiffPage, data: bytes) -> Picture:
    # Instruments leave this tag out, and mean the numbers as they are. So do fax machines, and mean ink.
    if "PhotometricInterpretation" not in page.tags and page.bitspersample != 1 and not page.photometric:
        page.photometric = PHOTOMETRIC.MINISBLACK
    colours = _colour_samples(page)
    stored = _samples(page, data)
    bits = page.bitspersample  # a tuple for RGB 565, which tifffile widens to bytes
    white = 2**bits - 1 if stored.dtype.kind == "u" and isinstance(bits, int) else white_of(stored.dtype)
    profile = page.iccprofile
    picture = Picture(stored, stored.dtype, white, profile, page.tags.valueof("Orientation", 1))
    extras = _extra_samples(page, stored.shape[-1] - colours)
    if extras not in _ALPHAS:
        picture = replace(picture, bands=extras)
    if extras == (EXTRASAMPLE.ASSOCALPHA,):
        picture = replace(picture, samples=_straight(stored, white))
    colour, rest = picture.samples[..., :colours], picture.samples[..., colours:]
    match page.photometric:
        case PHOTOMETRIC.PALETTE:
            return _looked_up(replace(picture, samples=stored), page)
        case PHOTOMETRIC.MINISWHITE:
            colour = white - colour
        case PHOTOMETRIC.SEPARATED:
            colour = rgb_of_inks(colour, white, profile)
        case PHOTOMETRIC.CIELAB:
            colour = rgb_of_lab(stored[..., :colours])
        case _:
            return picture
    return replace(picture, samples=np.dstack([colour, rest]))


def _colour_samples(page: TiffPage) -> int:
    """Refuses the kinds of sample that have no one reading as grey or RGB."""
    kind, count = page.dtype and page.dtype.kind, _COLOUR_SAMPLES.get(PHOTOMETRIC(page.photometric), 0)
    match page.photometric:
        case PHOTOMETRIC.MINISBLACK | PHOTOMETRIC.RGB:
            is_known = kind in ("b", "u", "i", "f")
        case PHOTOMETRIC.MINISWHITE:
            is_known = kind in ("b", "u", "f")
        case PHOTOMETRIC.PALETTE:
            is_known = kind in ("b", "u") and page.samplesperpixel <= 2
        case PHOTOMETRIC.SEPARATED:
            is_known = kind in ("b", "u", "f") and page.tags.valueof("InkSet", _CMYK_INKS) == _CMYK_INKS
        case PHOTOMETRIC.CIELAB:
            is_known = kind == "u" and page.bitspersample in (8, 16)
        case _:
            is_known = kind == "u" and page.samplesperpixel == count
    if not (is_known and 0 < count <= page.samplesperpixel):
        samples = (
            f"{page.samplesperpixel} samples of {page.bitspersample} bits ({page.dtype or 'no known type'})"
        )
        raise ResampleError(
            f"its pixels are {PHOTOMETRIC(page.photometric).name} in {samples}, which are not read; "
            "save it as grey or RGB, or as .npy"
        )
    return count


def _samples(page: TiffPage, data: bytes) -> Array:
    """HWC, whether they are stored by pixel or in planes. YCbCr comes as RGB."""
    if page.is_tiled:
        with located("a tile"):
            check_size(page.tilelength * page.tiledepth, page.tilewidth, page.samplesperpixel)
    # tifffile would fill in what is missing with zeros.
    ends = [start + size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)]
    if len(ends) < math.prod(page.chunked) or (max(ends) > len(data) and not page.is_contiguous):
        raise ValueError("it is cut short")
    is_plain_jpeg = page.compression == COMPRESSION.JPEG and page.shaped[0] == 1
    if page.photometric == PHOTOMETRIC.YCBCR and not is_plain_jpeg:
        return _through_libtiff(page, data)
    planes = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -2).reshape(page.imagelength, page.imagewidth, -1)
    return samples.astype(np.uint8) if samples.dtype == np.bool_ else samples


def _through_libtiff(page: TiffPage, data: bytes) -> Array:
    """Only libtiff knows YCbCr's subsampling and ranges. It applies an orientation's flips but no turn."""
    rgb = imagecodecs.tiff_decode(data, page.index, asrgb=True)[..., :3]
    return turned(rgb, (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)


def _extra_samples(page: TiffPage, count: int) -> tuple[int, ...]:
    if not page.extrasamples and count == 1 and page.photometric == PHOTOMETRIC.RGB:
        return (EXTRASAMPLE.UNASSALPHA,)  # how RGBA was written before the tag existed
    return (*page.extrasamples, *[EXTRASAMPLE.UNSPECIFIED] * count)[:count]


def _straight(premultiplied: Array, white: int) -> Array:
    """In floats, since the quotients fall between the levels."""
    samples = premultiplied.astype(np.result_type(premultiplied.dtype, np.float32))
    colour, alpha = samples[..., :-1], samples[..., -1:]
    np.divide(colour * white, alpha, out=colour, where=alpha != 0)
    return samples if premultiplied.dtype.kind == "f" else samples.clip(max=white, out=samples)


def _looked_up(indexed: Picture, page: TiffPage) -> Picture:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    palette, indices = page.colormap.T.astype(np.uint16), indexed.samples[..., 0]
    # The entries have 16 bits, but most are bytes, which writers store as they are, shifted or repeated.
    high, low = divmod(palette, 256)
    if not high.any():
        palette = low.astype(np.uint8)
    elif not low.any() or (low == high).all():
        palette = high.astype(np.uint8)
    rest = replace(indexed, samples=indexed.samples[..., 1:]).scaled_to(palette.dtype)
    return replace(
        indexed,
        samples=np.dstack([palette[indices], rest]),
        dtype=palette.dtype,
        white=white_of(palette.dtype),
        labels=None if rest.size else labels_of(indices, palette),
    )

"""Each way that a file can store a picture gives that picture, or is refused by name."""

import io
import struct
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from resample_ir.support import limits
from tests.cli.command import fail, start, succeed
from tests.cli.image_files import GREY_INKS, noise, png, png_chunk, tensor_of, tiff, write_identity

RGB, DEEP = noise(5, 6, 3), noise(5, 6, 3, most=65535)
GREY = RGB[..., 0]
PALETTE = np.uint8([[0, 0, 0], [128, 0, 0], [0, 128, 0], [7, 8, 9]])


def assert_shows(data, expected, tolerance=1e-7):
    """`expected` runs from 0 for black to 1 for white."""
    expected = np.atleast_3d(expected)
    got = tensor_of(data, f"f64[h, w, {expected.shape[-1]}]")
    np.testing.assert_allclose(got, expected.astype(float), rtol=0, atol=tolerance, strict=True)


def refusal(data, type="f32[h, w, 3]"):
    Path("in.img").write_bytes(data)
    write_identity(type)
    return fail("run m.rir in.img -o out.npy")


def by_pillow(image, format, **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def as_pillow_shows(data, mode="RGB"):
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert(mode)) / 255


def by_tifffile(*pages, bigtiff=False):
    with tifffile.TiffWriter(file := io.BytesIO(), bigtiff=bigtiff) as writer:
        for pixels, options in pages:
            writer.write(pixels, **{"metadata": None, **options})
    return file.getvalue()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_of_16_bits(channels):
    samples = noise(5, 6, channels, most=65535)
    assert_shows(png(samples, 16), samples / 65535)


@pytest.mark.parametrize(("bits", "channels"), [(1, 1), (2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_a_colour_key_becomes_alpha(bits, channels):
    white = 2**bits - 1
    samples = noise(5, 6, channels, most=white)
    key = samples[0, 0]
    samples[0, 1] = key ^ 1  # as near to the key as can be
    expected = np.dstack([samples / white, (samples != key).any(axis=-1)])
    assert_shows(png(samples, bits, tRNS=key.astype(">u2").tobytes()), expected)


def test_an_orientation_behind_the_pixels_of_a_png():
    exif, plain = Image.Exif(), png(DEEP, 16)
    exif[274] = 6
    turned = plain[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + plain[-12:]
    assert_shows(turned, np.rot90(DEEP, -1) / 65535)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("channels", "planar"), [(1, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("bits", [1, 2, 4, 8, 10, 12, 14, 16, 32])
def test_a_tiff_of_any_depth(bits, channels, planar, order):
    samples = noise(5, 7, channels, most=2**bits - 1)
    assert_shows(tiff(samples, bits, order, planar=planar), samples / (2**bits - 1))


@pytest.mark.parametrize("bits", [1, 4, 8, 12, 16])
def test_white_is_zero(bits):
    samples = noise(5, 7, most=2**bits - 1)
    assert_shows(tiff(samples, bits, photometric=0), 1 - samples / (2**bits - 1))


def test_white_is_zero_leaves_alpha_alone():
    assert_shows(tiff(RGB[..., :2], photometric=0, extra=2), np.dstack([~GREY, RGB[..., 1]]) / 255)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32])
def test_signed_samples(dtype):
    most = np.iinfo(dtype).max
    samples = np.array([[-most, -1, 0, 1, most]], dtype)
    assert_shows(tiff(samples), samples / most)
    assert tensor_of(tiff(samples), "i32[h, w]").tolist() == samples.tolist()
    assert "which u16 cannot hold" in refusal(tiff(abs(samples)), "u16[h, w]")


@pytest.mark.parametrize("photometric", [1, None])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_stay_as_they_are(dtype, photometric):
    samples = np.array([[-300.5, 0.1, 1, np.nan, np.inf]], dtype)
    assert_shows(tiff(samples, photometric=photometric), samples, 0)


def test_floats_that_the_input_cannot_hold():
    assert "values that f16 cannot hold" in refusal(tiff(np.float32([[1e6]])), "f16[h, w]")
    assert "runs from 0 to 200" in refusal(tiff(np.float32([[0, 200]])), "u8[h, w, 3]")
    assert tensor_of(tiff(np.float32([[0.2]])), "u8[h, w, 3]").tolist() == [[[51] * 3]]


@pytest.mark.parametrize(("count", "photometric"), [(2, 1), (3, 1), (4, 1), (4, 2), (7, 1), (7, 2)])
@pytest.mark.parametrize("planar", [1, 2])
def test_bands_are_all_passed_or_refused(count, photometric, planar):
    samples = noise(5, 6, count, most=65535)
    extra = [0] * (count - (3 if photometric == 2 else 1))
    data = tiff(samples, photometric=photometric, planar=planar, extra=extra)
    assert_shows(data, samples / 65535)
    assert "bands" in refusal(data, f"f32[h, w, {1 if count == 3 else 3}]")


def test_associated_alpha_is_divided_out():
    stored = np.uint8([[[10, 20, 51, 51], [0, 0, 0, 0], [1, 2, 3, 255]]])
    expected = [[[50, 100, 255, 51], [0, 0, 0, 0], [1, 2, 3, 255]]]
    assert tensor_of(tiff(stored, extra=1), "u8[h, w, 4]").tolist() == expected
    assert_shows(tiff(stored * np.uint16(257), extra=1), np.divide(expected, 255))
    assert_shows(tiff(stored, extra=2), stored / 255)
    assert_shows(tiff(stored), stored / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    expected = as_pillow_shows(by_pillow(RGB, "PNG", exif=exif))
    assert_shows(tiff(RGB, orientation=orientation), expected)
    assert_shows(by_pillow(RGB, "WEBP", lossless=True, exif=exif), expected)
    luma_only = np.dstack([GREY, np.full((5, 6, 2), 128, np.uint8)])
    ycbcr = tiff(luma_only, photometric=6, subsampling=[1, 1], orientation=orientation)
    assert_shows(ycbcr, expected[..., :1])
    for format in ("JPEG", "AVIF"):
        data = by_pillow(RGB, format, exif=exif)
        assert_shows(data, as_pillow_shows(data))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("RGB", "tiff_lzw"),
        ("RGB", "packbits"),
        ("RGB", "tiff_adobe_deflate"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "tiff_lzw"),
        ("1", "group3"),
        ("1", "group4"),
        ("P", "tiff_lzw"),
        ("CMYK", "tiff_lzw"),
    ],
)
def test_a_compressed_tiff(mode, compression):
    data = by_pillow(Image.fromarray(noise(20, 24, 3)).convert(mode), "TIFF", compression=compression)
    assert_shows(data, as_pillow_shows(data))


def test_subsampled_ycbcr():
    """Four lumas share one Cb and one Cr, and red is luma plus 1.402 times Cr."""
    block = bytes([50, 100, 150, 200, 128, 138])
    data = tiff(np.zeros((2, 2, 3), np.uint8), strips=[block], photometric=6, subsampling=[2, 2])
    assert tensor_of(data, "u8[h, w, 3]")[..., 0].tolist() == [[64, 114], [164, 214]]


def test_tiles_in_a_bigtiff():
    samples = noise(20, 40, 3, most=65535)
    options = {"tile": (16, 16), "compression": "lzw", "predictor": True, "planarconfig": "separate"}
    data = by_tifffile((np.moveaxis(samples, -1, 0), {"photometric": "rgb", **options}), bigtiff=True)
    assert_shows(data, samples / 65535)


def test_lab():
    """The coordinates of sRGB's white, middle grey and (0, 0, 255), under D50."""
    lab = np.uint8([[[255, 0, 0], [128, 0, 0], [75, 68, 256 - 112]]])
    assert_shows(tiff(lab, photometric=8), np.array([[[1, 1, 1], [0.468] * 3, [0, 0, 1]]]), 0.015)


def test_overviews_are_passed_over_and_a_mask_is_alpha():
    overview, mask = (RGB[::2, ::2], {"subfiletype": 1}), (GREY > 99, {"subfiletype": 4, "photometric": 4})
    assert_shows(by_tifffile((RGB, {}), overview, overview), RGB / 255)
    assert_shows(by_tifffile(overview, (RGB, {})), RGB / 255)
    assert_shows(by_tifffile((RGB, {}), mask, overview), np.dstack([RGB / 255, GREY > 99]))
    assert "it has 2 frames" in refusal(by_tifffile((RGB, {}), (RGB[::2, ::2], {})))
    assert "only a preview" in refusal(by_tifffile((RGB, {"subfiletype": 1, "subifds": 1}), (RGB, {})))


def test_a_stack_behind_one_page_is_refused():
    tifffile.imwrite(file := io.BytesIO(), noise(7, 5, 6), imagej=True, truncate=True)
    assert "it has 7 frames" in refusal(file.getvalue())


def test_pages_that_go_round_in_a_circle():
    data = by_tifffile((RGB, {}), (RGB, {}))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        link = file.pages.next_page_offset
    assert "it has 2 frames" in refusal(data[:link] + data[4:8] + data[link + 4 :])


@pytest.mark.parametrize("bits", [8, 16])
def test_cmyk_without_a_profile(bits):
    white = 2**bits - 1
    inks = noise(5, 6, 4, most=white)
    expected = (1 - inks[..., :3] / white) * (1 - inks[..., 3:] / white)
    assert_shows(tiff(inks, photometric=5), expected, 0.51 / white)
    assert_shows(tiff(inks, photometric=5), np.dstack([expected, np.ones((5, 6))]), 0.51 / white)


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_cmyk_goes_through_its_profile(format):
    inks = Image.frombytes("CMYK", (6, 5), noise(5, 6, 4).tobytes())
    assert_shows(data := by_pillow(inks, format), as_pillow_shows(data))
    with Image.open(io.BytesIO(data := by_pillow(inks, format, icc_profile=GREY_INKS))) as image:
        expected = ImageCms.profileToProfile(
            image, io.BytesIO(GREY_INKS), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    assert_shows(data, np.asarray(expected) / 255, 1.01 / 255)
    succeed("run m.rir in.img -o out.png")
    with Image.open("out.png") as image:
        assert "icc_profile" not in image.info


@pytest.mark.parametrize(
    "data",
    [
        png(GREY % 4, 2, PLTE=PALETTE.tobytes()),
        png(GREY % 4, 8, PLTE=PALETTE.tobytes()),
        *(tiff(GREY % 4, 2, photometric=3, colormap=PALETTE.T.astype(int) * step) for step in (1, 256, 257)),
    ],
    ids=range(5),
)
def test_a_palette_is_labels_only_for_one_channel_of_integers(data):
    assert tensor_of(data, "i64[1, h, w]").tolist() == [(GREY % 4).tolist()]
    assert tensor_of(data, "u8[h, w, 3]").tolist() == PALETTE[GREY % 4].tolist()
    assert "the image has colour" in refusal(data, "f32[h, w]")


def test_a_palette_of_greys_is_a_grey_picture():
    data = png(np.uint8([[0, 1]]), 1, PLTE=bytes([200] * 3 + [9] * 3))
    assert tensor_of(data, "u8[h, w]").tolist() == [[200, 9]]


@pytest.mark.parametrize("white", [1, 100, 255, 256, 1023, 65535])
@pytest.mark.parametrize(("kind", "channels"), [(2, 1), (3, 3), (5, 1), (6, 3)])
def test_netpbm_with_any_largest_value(kind, channels, white):
    samples = noise(5, 6, channels, most=white)
    text = " ".join(map(str, samples.ravel())).encode()
    body = text if kind < 4 else samples.astype(">u2" if white > 255 else "u1").tobytes()
    assert_shows(b"P%d # 7 7\n6 5\n%d\n" % (kind, white) + body, samples / white)


@pytest.mark.parametrize("data", [b"P1 3 2 011\n1 0 0", b"P4 3 2\n\x60\x80"])
def test_a_netpbm_bitmap_marks_black(data):
    assert_shows(data, np.array([[1, 0, 0], [0, 1, 1]]))


@pytest.mark.parametrize("bits", [8, 10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_avif_of_any_depth(channels, bits):
    samples = noise(8, 8, channels, most=2**bits - 1)
    lossless = imagecodecs.avif_encode(samples, 100, bitspersample=bits, numthreads=1)
    assert_shows(lossless, samples / (2**bits - 1))


def test_a_folder_takes_these_suffixes():
    Path("in").mkdir()
    for name, format in {"a.jfif": "JPEG", "b.avif": "AVIF", "c.ppm": "PPM", "d.pgm": "PPM"}.items():
        Image.fromarray(GREY).save(f"in/{name}", format)
    write_identity("u8[h, w]")
    assert succeed("run m.rir in -o out") == "4 of 4 written to out\n"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (tiff(GREY, photometric=32803), "its pixels are CFA"),
        (tiff(noise(5, 6, 4), photometric=5, inks=2), "its pixels are SEPARATED"),
        (tiff(GREY, photometric=3), "its palette is missing"),
        (tiff(GREY)[:20], "cannot decode the image"),
        (tiff(RGB, planar=2, strips=[GREY.tobytes()] * 2), "cannot decode the image"),
        (by_tifffile((noise(40, 40), {"compression": "lzw", "tile": (16, 16)}))[:-9], "it is cut short"),
        (png(DEEP, 16)[:-40], "cannot decode the image"),
        (b"P5 2 2 255\n123", "it has 3 values where its header promises 4"),
        (b"P2 2 1 9 1 10", "a value outside 0 to 9"),
        (b"P5 0 2 255\n", "it has no pixels"),
        (b"P5 1 1 255\n1" * 2, "several frames"),
        (by_pillow(RGB, "PNG", save_all=True, append_images=[Image.fromarray(~RGB)]), "it has 2 frames"),
        (by_pillow(RGB, "AVIF", save_all=True, append_images=[Image.fromarray(~RGB)]), "it has 2 frames"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(data, message):
    assert message in refusal(data)


def png_header(height, width):
    whole = png(GREY, 8)
    return whole[:8] + png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)) + whole[33:]


@pytest.mark.parametrize(
    "data",
    [
        png_header(60000, 60000),
        b"P5 60000 60000 255\n",
        tiff(np.broadcast_to(np.uint8(0), (60000, 60000)), strips=[b"0"]),
    ],
    ids=["png", "pgm", "tiff"],
)
def test_too_many_pixels_are_refused_from_the_header(data):
    assert "3,600,000,000 pixels; the limit is 268,435,456, and RESAMPLE_IR_MAX_IMAGE_PIXELS" in refusal(data)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "AVIF", "PPM"])
def test_the_limit_is_ours_and_not_pillows(format, monkeypatch):
    data = by_pillow(RGB, format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    monkeypatch.setitem(vars(limits.IMAGE_PIXELS), "value", 30)
    assert tensor_of(data, "u8[h, w, 3]").shape == (5, 6, 3)
    for limit in (29, 1):
        monkeypatch.setitem(vars(limits.IMAGE_PIXELS), "value", limit)
        assert "RESAMPLE_IR_MAX_IMAGE_PIXELS" in refusal(data)


def test_the_libraries_remarks_are_not_shown():
    """In a process of its own, since pytest would catch them."""
    Path("in").mkdir()
    Path("in/a.png").write_bytes(png(RGB, 8, gAMA=bytes(4)))
    Image.fromarray(RGB).save("in/b.jpg", dpi=(9, 9), exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    write_identity("u8[h, w, 3]")
    process = start("run m.rir in -o out", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.communicate() == (b"2 of 2 written to out\n", b"")


def test_a_binary_netpbm_header_may_end_in_crlf():
    assert_shows(b"P6\r\n6 5\r\n255\r\n" + noise(5, 6, 3).tobytes(), noise(5, 6, 3) / 255)
    assert_shows(b"P5\r2 1\r255\r\n\x33", np.array([[10, 51]]) / 255)

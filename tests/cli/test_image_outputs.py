"""An output image keeps the depth, the profile, the palette and the bands of the image that it came from."""

import io
import json
import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import resample_ir as rir
from tests.cli.command import fail, succeed, write_model
from tests.cli.image_files import LINEAR_GREY, LINEAR_RGB, noise, png, tiff, write_array, write_identity

RGB, DEEP = noise(5, 6, 3), noise(5, 6, 3, most=65535)
GREY = RGB[..., 0]
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def through(data, type, name):
    """The command that passes an image through a model that returns it."""
    Path("in.img").write_bytes(data)
    write_identity(type)
    return f"run m.rir in.img -o {name}"


def assert_holds(name, expected):
    pixels = cv2.imread(name, cv2.IMREAD_UNCHANGED)
    pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]] if pixels.ndim == 3 else pixels
    np.testing.assert_array_equal(pixels, expected, strict=True)


def with_profile(samples, profile):
    return png(samples, 8 * samples.itemsize, iCCP=b"name\0\0" + zlib.compress(profile))


def profile_of(name):
    with Image.open(name) as image:
        return image.info.get("icc_profile")


@pytest.mark.parametrize("name", ["out.png", "out.tif"])
@pytest.mark.parametrize("dtype", ["f32", "u16", "i32"])
@pytest.mark.parametrize("samples", [DEEP[..., 0], DEEP, noise(5, 6, 4, most=65535), DEEP >> 9], ids=range(4))
def test_sixteen_bits_in_give_sixteen_out(samples, dtype, name):
    succeed(through(png(samples, 16), f"{dtype}[h, w, {np.atleast_3d(samples).shape[-1]}]", name))
    assert_holds(name, samples)


@pytest.mark.parametrize(("type", "channels"), [("f32[h, w]", 1), ("u16[h, w, 3]", 3)])
def test_twelve_bits_fill_sixteen(type, channels):
    succeed(through(tiff(np.uint16([[0, 1365, 4095]] * 5).repeat(2, 1), 12), type, "out.png"))
    assert_holds("out.png", np.dstack([np.uint16([[0, 21845, 65535]] * 5).repeat(2, 1)] * channels).squeeze())


@pytest.mark.parametrize("dtype", ["u16", "i32"])
def test_twelve_bits_of_grey_keep_their_numbers_in_an_integer_input(dtype):
    counts = noise(5, 6, most=4095)
    succeed(through(tiff(counts, 12), f"{dtype}[h, w]", "out.tif"))
    assert_holds("out.tif", counts)
    succeed(through(tiff(counts, 12), f"{dtype}[h, w, 2]", "out.npy"))
    assert (np.load("out.npy")[..., 1] == 65535).all()


def test_only_a_lossy_format_gives_up_the_low_bits():
    data = png(np.full((8, 8), 257 * 100, np.uint16), 16)
    succeed(through(data, "f32[h, w]", "out.jpg"))
    assert_holds("out.jpg", np.full((8, 8), 100, np.uint8))
    for name in ("out.bmp", "out.webp"):
        assert "has no 16-bit pixels" in fail(through(data, "f32[h, w]", name))


def test_an_8_bit_image_is_not_darkened_by_a_16_bit_model():
    succeed(through(png(GREY, 8), "u16[h, w]", "out.png"))
    assert_holds("out.png", GREY)
    succeed(through(png(RGB, 8), "u16[h, w, 3]", "out.png"))
    assert_holds("out.png", RGB * np.uint16(257))


@pytest.mark.parametrize(
    ("samples", "dtype"),
    [
        (np.float32([[-400.25, 0.1, np.nan]]), "f32"),
        (np.float64([[0.1, 0.2]]), "f64"),
        (np.int16([[-32768, -5, 0, 32767]]), "f32"),
        (np.int16([[3, 5]]), "i32"),
        (np.int8([[-3, 5]]), "i8"),
        (np.int32([[70000, 5]]), "i64"),
    ],
)
def test_a_tiff_keeps_its_type_also_in_a_folder(samples, dtype):
    succeed(through(tiff(samples), f"{dtype}[h, w]", "out/"))
    assert_holds("out/in.tif", samples)


def test_a_float_image_is_not_clipped_into_a_png():
    assert "runs from 0 to 1.1" in fail(through(tiff(np.float32([[0, 0.5, 1.1]])), "f32[h, w]", "out.png"))
    succeed(through(tiff(np.float32([[0, 0.2, 1]])), "f32[h, w]", "out.png"))
    assert_holds("out.png", np.uint16([[0, 13107, 65535]]))


@pytest.mark.parametrize(("count", "colours"), [(2, 1), (4, 1), (4, 3), (7, 1)])
def test_bands_do_not_become_alpha(count, colours):
    samples, extra = noise(5, 6, count), (0,) * (count - colours)
    data = tiff(samples, photometric=2 if colours == 3 else 1, extra=extra)
    assert f"PNG cannot hold {count} bands" in fail(through(data, f"u8[{count}, h, w]", "out.png"))
    succeed("run m.rir in.img -o out.tif")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].extrasamples == extra
        np.testing.assert_array_equal(file.asarray(), samples, strict=True)


@pytest.mark.parametrize(("name", "mode"), [("out.png", "RGBA"), ("out.tif", "RGB")])
def test_labels_keep_their_palette(name, mode):
    palette = np.uint8([[0, 0, 0, 0], [128, 0, 0, 255], [0, 128, 0, 99]])
    data = png(GREY % 3, 8, PLTE=palette[:, :3].tobytes(), tRNS=palette[:, 3].tobytes())
    succeed(through(data, "u8[h, w]", name))
    with Image.open(name) as image:
        assert np.asarray(image).tolist() == (GREY % 3).tolist()
        assert np.asarray(image.convert(mode)).tolist() == palette[GREY % 3, : len(mode)].tolist()
    assert "JPEG would change the labels" in fail("run m.rir in.img -o out.jpg")


@pytest.mark.parametrize("source", ["in.png", "in.jpg", "in.tif", "in.webp", "in.avif"])
@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.tif", "out.webp"])
def test_a_profile_goes_on(source, name):
    Image.fromarray(RGB).save(source, icc_profile=LINEAR_RGB)
    write_identity("f32[1, 3, h, w]")
    succeed(f"run m.rir {source} -o {name}")
    assert profile_of(name) == LINEAR_RGB


def test_a_profile_goes_on_from_16_bits_and_from_a_bmp():
    succeed(through(with_profile(DEEP, LINEAR_RGB), "u16[h, w, 3]", "out.png"))
    assert profile_of("out.png") == LINEAR_RGB
    assert_holds("out.png", DEEP)
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 8, 8, 1, 24, b"DEBM", 124 + 192, len(LINEAR_RGB))
    succeed(
        through(b"BM" + struct.pack("<8xI", 138) + header + bytes(192) + LINEAR_RGB, "u8[h, w, 3]", "b.tif")
    )
    assert profile_of("b.tif") == LINEAR_RGB


@pytest.mark.parametrize(
    ("samples", "profile", "type", "name", "mode"),
    [
        (GREY, LINEAR_GREY, "u8[h, w, 3]", "out.png", "RGB"),
        (GREY, LINEAR_GREY, "u8[h, w]", "out.webp", "RGB"),
        (np.dstack([GREY] * 3), LINEAR_RGB, "u8[h, w]", "out.png", "L"),
    ],
    ids=range(3),
)
def test_grey_keeps_its_tone_curve_as_rgb_and_back(samples, profile, type, name, mode):
    succeed(through(with_profile(samples, profile), type, name))
    with Image.open(name) as image:
        assert image.mode == mode
        shown = ImageCms.profileToProfile(
            image,
            io.BytesIO(profile_of(name)),
            io.BytesIO(SRGB),
            outputMode="RGB",
            flags=ImageCms.Flags.NOOPTIMIZE,
        )
    light = GREY / 255
    expected = np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, 12.92 * light) * 255
    np.testing.assert_allclose(np.asarray(shown), np.dstack([expected] * 3), rtol=0, atol=1)


def first_pixel_in_srgb(name):
    with Image.open(name) as image:
        return ImageCms.profileToProfile(image, io.BytesIO(profile_of(name)), io.BytesIO(SRGB)).getpixel(
            (0, 0)
        )


P3_RED = np.full((8, 8, 3), (234, 51, 35), np.uint8)  # sRGB's red, in Display P3
P3_POINTS = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (png(np.full_like(P3_RED, 55), 8, gAMA=struct.pack(">I", 100000)), (128, 128, 128)),
        (png(P3_RED, 8, cHRM=P3_POINTS), (255, 0, 0)),
        (png(P3_RED, 8, cICP=bytes([12, 13, 0, 1])), (255, 0, 0)),
        (imagecodecs.avif_encode(P3_RED, 100, primaries=12, transfer=13, numthreads=1), (255, 0, 0)),
    ],
    ids=["gAMA", "cHRM", "cICP", "nclx"],
)
def test_a_colour_space_given_by_numbers_becomes_a_profile(data, expected):
    succeed(through(data, "u8[h, w, 3]", "out.png"))
    # Near zero, sRGB's curve makes several levels of the half level that P3_RED is rounded by.
    np.testing.assert_allclose(first_pixel_in_srgb("out.png"), expected, rtol=0, atol=4)


def test_srgb_needs_no_profile_and_hdr_has_none():
    succeed(through(png(RGB, 8, gAMA=struct.pack(">I", 45455)), "u8[h, w, 3]", "out.png"))
    assert profile_of("out.png") is None
    assert "HDR" in fail(through(png(DEEP, 16, cICP=bytes([9, 16, 0, 1])), "u16[h, w, 3]", "out.png"))
    succeed("run m.rir in.img -o out.npy")


def test_a_result_in_other_channels_has_no_profile():
    Path("in.png").write_bytes(with_profile(RGB, LINEAR_RGB))
    write_model("%x: u8[h, w, 3]", "%0 = reduce_max %x {axis = 2} : u8[h, w, 1]", "return %0")
    succeed("run m.rir in.png -o out.png")
    assert profile_of("out.png") is None


def test_a_format_without_profiles_takes_only_srgb():
    assert "BMP cannot hold" in fail(through(with_profile(RGB, LINEAR_RGB), "u8[h, w, 3]", "out.bmp"))
    succeed(through(with_profile(RGB, SRGB), "u8[h, w, 3]", "out.bmp"))
    assert_holds("out.bmp", RGB)


def test_each_output_follows_the_images_that_it_is_computed_from():
    Path("a.png").write_bytes(with_profile(RGB, SRGB))
    Path("b.png").write_bytes(with_profile(DEEP, LINEAR_RGB))
    inputs = "%x: f32[h, w, 3], %y: f32[h, w, 3]"
    write_model(inputs, "%0 = abs %x : f32[h, w, 3]", 'return %0 as "x", %y as "y"')
    succeed("run m.rir a.png b.png -o out/ --format png")
    assert_holds("out/a.x.png", RGB)
    assert_holds("out/a.y.png", DEEP)
    assert (profile_of("out/a.x.png"), profile_of("out/a.y.png")) == (SRGB, LINEAR_RGB)
    write_model(inputs, "%0 = mul %x, %y : f32[h, w, 3]", "return %0")
    assert "different colour profiles" in fail("run m.rir a.png b.png -o out.png")


@pytest.mark.parametrize("mode", ["cubic", "lanczos"])
@pytest.mark.parametrize("dark", [True, False])
def test_the_ringing_around_one_point_saturates(mode, dark):
    point = np.pad(np.float32([[1]]), 4)
    rung = rir.resize(point if dark else 1 - point, scale=4, mode=mode)
    assert rung.min() < -0.05 or rung.max() > 1.05
    write_array(rung)
    succeed("run m.rir in.npy -o out.png")
    assert_holds("out.png", cv2.multiply(rung, 255, dtype=cv2.CV_8U))


@pytest.mark.parametrize("shift", [-0.5, 0.5])
def test_shifted_values_are_not_taken_for_ringing(shift):
    write_array(np.linspace(0, 1, 30, dtype=np.float32).reshape(5, 6) + np.float32(shift))
    assert "but a float image is 0 to 1" in fail("run m.rir in.npy -o out.png")


def write_graded(mode, gain, shift, is_planar):
    """A model that enlarges in.png and grades each channel. Returns the floats that OpenCV makes."""
    pixels = noise(12, 14, 3)
    pixels[:4, :4], pixels[:4, 4:8] = 0, 255
    Image.fromarray(pixels).save("in.png")
    each = (3, 1, 1) if is_planar else (3,)
    resize = {"scale": 2, "axes": [1, 2] if is_planar else [0, 1], "mode": mode, "like": "opencv"}
    document = {
        "inputs": [{"name": "x", "shape": [3, "h", "w"] if is_planar else ["h", "w", 3]}],
        "constants": {"gain": np.reshape(gain, each).tolist(), "shift": shift},
        "nodes": [
            {"op": "PresetResize", "inputs": ["x"], "outputs": ["large"], "attributes": resize},
            {"op": "Mul", "inputs": ["large", "gain"], "outputs": ["scaled"]},
            {"op": "Add", "inputs": ["scaled", "shift"], "outputs": ["y"]},
        ],
        "outputs": ["y"],
    }
    Path("m.json").write_text(json.dumps(document))
    filter = cv2.INTER_CUBIC if mode == "cubic" else cv2.INTER_LINEAR
    return cv2.resize(pixels / np.float32(255), None, fx=2, fy=2, interpolation=filter) * gain + shift


def assert_saturated(name, floats):
    assert floats.min() < -0.02 or floats.max() > 1.02
    np.testing.assert_allclose(Image.open(name), floats.clip(0, 1) * 255, rtol=0, atol=0.51)


@pytest.mark.parametrize("is_planar", [True, False])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(("gain", "shift"), [([1.1] * 3, 0.0), ([1.0, 1.0, 1.1], 0.0), ([1.0] * 3, -0.05)])
def test_a_gain_or_a_shift_saturates_only_when_asked(gain, shift, mode, is_planar):
    floats = write_graded(mode, gain, shift, is_planar)
    assert "or give --clip" in fail("run m.json in.png -o out.png")
    succeed("run m.json in.png -o out.png --clip")
    assert_saturated("out.png", floats)


@pytest.mark.parametrize("is_planar", [True, False])
def test_a_folder_tells_ringing_from_a_gain_too(is_planar):
    floats = write_graded("cubic", [1.0] * 3, 0.0, is_planar)
    succeed("run m.json in.png -o out/")
    assert_saturated("out/in.png", floats)
    floats = write_graded("cubic", [1.1] * 3, 0.0, is_planar)
    assert "or give --clip" in fail("run m.json in.png -o out/")
    succeed("run m.json in.png -o out/ --clip")
    assert_saturated("out/in.png", floats)


def test_clip_takes_any_value_but_nan():
    write_array(np.float32([[-np.inf, -3, 0.2, 3e38]]))
    succeed("run m.rir in.npy -o out.png --clip")
    assert_holds("out.png", np.uint8([[0, 0, 51, 255]]))
    write_array(np.float32([[0, np.nan]]))
    assert "runs from nan" in fail("run m.rir in.npy -o out.png --clip")

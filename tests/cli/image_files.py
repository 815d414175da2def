"""Image files and colour profiles, built from their specifications and not by the libraries under test."""

import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from resample_ir.ir.types import Tensor
from tests.cli.command import succeed, write_model

TAGS = {"photometric": 262, "orientation": 274, "planar": 284, "inks": 332, "extra": 338, "format": 339}
TAGS |= {"colormap": 320, "subsampling": 530}


def noise(*shape, most=255):
    return np.random.default_rng(0).integers(0, most, shape, np.min_scalar_type(most), endpoint=True)


def pixels_of(path):
    with Image.open(path) as image:
        return np.array(image)


def write_identity(type):
    write_model(f"%x: {type}", "return %x")


def write_array(array):
    """As in.npy, with a model that returns it."""
    np.save("in.npy", array)
    write_identity(Tensor.of(array).type)


def tensor_of(data, type):
    """What `run` makes of a file, for an input of that type."""
    Path("in.img").write_bytes(data)
    write_identity(type)
    succeed("run m.rir in.img -o out.npy")
    return np.load("out.npy")


def packed_rows(samples, bits, order=">"):
    """Each row starts on a byte."""
    rows = samples.reshape(len(samples), -1)
    if bits == 8 * samples.itemsize:
        return [row.astype(row.dtype.newbyteorder(order)).tobytes() for row in rows]
    return [np.packbits(row[:, None] >> np.arange(bits)[::-1] & 1).tobytes() for row in rows]


def png(samples, bits, **chunks):
    height, width, channels = np.atleast_3d(samples).shape
    kind = 3 if "PLTE" in chunks else {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in packed_rows(samples, bits)))
    chunks = {"IHDR": header, **chunks, "IDAT": pixels, "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(name.encode(), data) for name, data in chunks.items())


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def tiff(samples, bits=None, order="<", strips=None, **more):
    """Uncompressed, with one strip for each plane. A tag that is None is left out."""
    samples = np.atleast_3d(samples)
    (height, width, channels), bits = samples.shape, bits or 8 * samples.itemsize
    planes = np.moveaxis(samples, -1, 0) if more.get("planar") == 2 else [samples]
    strips = strips or [b"".join(packed_rows(plane, bits, order)) for plane in planes]
    sizes = list(map(len, strips))
    tags = {256: width, 257: height, 258: [bits] * channels, 259: 1, 277: channels, 278: height, 279: sizes}
    tags |= {273: 8 + np.cumsum([0, *sizes[:-1]]), 262: 1 if channels < 3 else 2}
    tags |= {339: ["uif".index(samples.dtype.kind) + 1] * channels} | {TAGS[x]: more[x] for x in more}
    body, entries = b"".join(strips), []
    for code, values in sorted((code, np.ravel(x)) for code, x in tags.items() if x is not None):
        field = struct.pack(f"{order}{len(values)}H", *values)
        if len(field) > 4:
            field, body = struct.pack(f"{order}I", 8 + len(body)), body + field
        entries.append(struct.pack(f"{order}HHI", code, 3, len(values)) + field.ljust(4, b"\0"))
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(entries)) + b"".join(entries) + bytes(4)


def _profile(kind, space, connection, tags):
    white = struct.pack(">3i", 63190, 65536, 54061)  # D50
    tags, table, body = {b"wtpt": b"XYZ " + bytes(4) + white, **tags}, b"", b""
    start = 132 + 12 * len(tags)
    for name, data in tags.items():
        table += name + struct.pack(">II", start + len(body), len(data))
        body += data + bytes(-len(data) % 4)
    header = struct.pack(">I4xI", start + len(body), 0x02100000) + kind + space + connection
    header = (header + bytes(12) + b"acsp").ljust(68, b"\0") + white
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


_STRAIGHT_CURVE = b"curv" + bytes(8)
LINEAR_GREY = _profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": _STRAIGHT_CURVE})
_PRIMARIES = {b"r": (28578, 14581, 912), b"g": (25241, 46981, 6362), b"b": (9376, 3972, 46799)}  # sRGB's
LINEAR_RGB = _profile(
    b"mntr",
    b"RGB ",
    b"XYZ ",
    {name + b"XYZ": b"XYZ " + struct.pack(">4x3i", *xyz) for name, xyz in _PRIMARIES.items()}
    | {name + b"TRC": _STRAIGHT_CURVE for name in _PRIMARIES},
)
# A press on which every ink is grey: the lightness falls by a fifth for each of them.
_CORNERS = bytes(x for corner in range(16) for x in (255 - 51 * corner.bit_count(), 128, 128))
_TABLE = b"mft1" + struct.pack(">4x4B9i", 4, 3, 2, 0, *np.eye(3, dtype=int).ravel() << 16)
GREY_INKS = _profile(
    b"prtr", b"CMYK", b"Lab ", {b"A2B0": _TABLE + bytes(range(256)) * 4 + _CORNERS + bytes(range(256)) * 3}
)

"""PBM, PGM and PPM, as text or binary. Pillow would cut a deep PPM to 8 bits, and imagecodecs has none."""

import re
from typing import Any

import numpy as np

from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.picture import Picture, check_size

_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|%b)++(\d{1,10})" % _COMMENT
_END = rb"(?:%b)?\s" % _COMMENT


def netpbm(data: bytes) -> Picture:
    kind = int(data[1:2])
    is_bilevel, is_text, channels = kind in (1, 4), kind <= 3, 3 if kind in (3, 6) else 1
    if not (header := re.match(b"P." + _NUMBER * (2 if is_bilevel else 3) + _END, data)):
        raise ValueError("its header is cut short or damaged")
    width, height, white = (*map(int, header.groups()), 1)[:3]
    check_size(height, width)
    if not 0 < white <= 65535:
        raise ValueError(f"its largest value is {white}, and must be 1 to 65535")
    dtype, body = np.dtype(np.uint8 if white <= 255 else np.uint16), data[header.end() :]
    if is_text:
        text = re.sub(_COMMENT, b"", body)
        numbers = re.findall(rb"\S", text) if is_bilevel else text.split()
        samples = _exactly(np.array(numbers, np.bytes_).astype(np.int64), height, width * channels)
    else:
        columns = -(-width // 8) if is_bilevel else width * channels
        # One blank ends the header, but a program on Windows writes CRLF. The length tells that from a pixel.
        if data.startswith(b"\r\n", header.end() - 1) and len(body) > height * columns * dtype.itemsize:
            body = body[1:]
        samples = _binary(body, dtype, height, columns)
        samples = np.unpackbits(samples, axis=1, count=width) if is_bilevel else samples
    if samples.min() < 0 or samples.max() > white:
        raise ValueError(f"it has a value outside 0 to {white}")
    samples = samples.astype(dtype).reshape(height, width, channels)
    return Picture(1 - samples if is_bilevel else samples, dtype, white)


def _binary(body: bytes, dtype: np.dtype[Any], rows: int, columns: int) -> Array:
    size = rows * columns * dtype.itemsize
    if re.match(rb"\s*P[1-6]\s", body[size:]):
        raise ResampleError("it has several frames; save one of them, or give a .npy file")
    count = min(size, len(body)) // dtype.itemsize
    return _exactly(np.frombuffer(body, dtype.newbyteorder(">"), count), rows, columns)


def _exactly(values: Array, rows: int, columns: int) -> Array:
    if values.size != rows * columns:
        raise ValueError(f"it has {values.size:,} values where its header promises {rows * columns:,}")
    return values.reshape(rows, columns)

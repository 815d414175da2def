"""Each of NumPy's operations gives the same when it is traced."""

import math  # noqa: F401 (the sources below use it)

import numpy as np
import pytest

from resample_ir import ResampleError
from resample_ir.frontend.numpy.dispatch import UFUNCS
from tests.frontend.numpy.oracle import check_interpreted, photo, quietly

MEAN = np.float32([0.485, 0.456, 0.406])
PALETTE = np.arange(768).reshape(256, 3)[::-1].astype(np.uint8)
GREY = np.array([0.299, 0.587, 0.114])
PHOTOS = [(photo(*size),) for size in [(21, 34), (35, 18), (20, 20)]]

EXACT = """
(x.astype(np.float32) / 255 - MEAN).transpose(2, 0, 1)
x / 255, x * 0.5, x + 1, 255 - x, x * np.float32(2), x + np.int16(300), x // 7, x % 7, -x, x * True
x > 100, x < 300, x >= -1, x == x[::-1], (x > 9) & (x < 99) | ~(x > 200), x >> 2, x << 1, x & 15
x[2:-3, 1::2], x[::-1, ::-2, ::-1], x[5], x[-1, 3], x[1, 2, 0], x[..., 0], x[None, :, None], x[99:], x[3:1]
x[..., [2, 1, 0]], x[[0, 5], [1, 2]], x[[0, 5], :, [1, 2]]
x[0, :, [1, 2]], x[:, [[0], [1]], [1, 2]], x[:, 0, [1]]
x[np.arange(x.shape[0]) // 2], x[np.arange(3)[:, None], np.arange(x.shape[1])[::2]], x[x[0, 0, 0] % 3]
PALETTE[x[..., 0]], np.take(PALETTE, x[..., 1], axis=0), np.take(x, [1, 0], 2), (np.arange(256) * 3)[x]
np.clip(x, 10, 200), np.clip(x, -5, 300), x.clip(max=99), np.clip(x, 0.5, None), np.clip(x, x[0], 250)
np.where(x > 99, x, 0), np.where(x > 99, 1.5, x), np.where(x, 1, 2), np.where(x[..., :1] > 9, MEAN, x)
np.pad(x, 2), np.pad(x, ((1, 2), (3, 0), (0, 0)), constant_values=114)
np.pad(x, (0, 1), constant_values=(3, 4))
[np.pad(x, ((2, 40), (5, 3), (0, 0)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
np.pad(x, ((0, -x.shape[0] % 16), (0, -x.shape[1] % 16), (0, 0)), constant_values=x.max())
np.stack([x, x + 1]), np.stack([x[..., 0], x[..., 1] / 2], -1)
np.concatenate([x, x[:4]]), np.concatenate(x[:2], None)
np.hstack([x, x]), np.vstack([x, x]), np.dstack([x[..., 0], x]), np.split(x, 3, 2), np.split(x, [4, 9])
np.round(x / 7), np.round(x / 7, 2), np.round(x, -1), (x / 3).round().astype(np.int16), np.round(x)
x.argmax(2), np.argmin(x, 0, keepdims=True), x.argmax(), x.max((0, 1)), x.min(), np.ptp(x, 2)
x.sum(), x.sum(2), x.sum(0, np.uint8), (x > 9).sum(), x.sum(2) / 3, x.mean(2), x.mean(), x.sum(2) > 300
x.any(2), x.all(), np.all(x[:0], 0), x - x.mean((0, 1), keepdims=True)
x.T, np.moveaxis(x, -1, 0), x.swapaxes(0, 1), x.transpose([1, 2, 0]), np.ascontiguousarray(x.T), x.copy()
x.reshape(-1, 3), x.reshape(x.shape[0], -1), x.ravel(), x.flatten(), x[:8, :8].reshape(2, 4, 2, 4, 3)
np.expand_dims(x, (0, -1)), x[:1].squeeze(0), x[:1, :, :1].squeeze()
np.atleast_3d(x[0]), np.broadcast_to(x[0], x.shape)
np.flip(x), np.flip(x, 1), np.fliplr(x), np.flipud(x), [np.rot90(x, k) for k in range(-1, 4)]
np.roll(x, 5, 1), np.roll(x, (-50, 2), (0, 2)), np.roll(x, 7), np.roll(x, x.shape[1] // 2, 1)
x.repeat(2, 0).repeat(3, 1), np.repeat(x[..., :1], 3, 2), np.repeat(x / 2, 2, 1), np.tile(x, (2, 1, 2, 1))
np.take_along_axis(x, x.argmax(2, keepdims=True), 2), np.nan_to_num((x - 9.0) / (x // 99))
np.astype(x, np.int8)
np.zeros_like(x), np.ones_like(x, float), np.full_like(x, 7)
np.zeros(x.shape[:2], bool), np.full((x.shape[1], 3), MEAN)
np.meshgrid(np.arange(x.shape[1]), np.arange(2, x.shape[0], 3)), np.linspace(-1, 1, x.shape[1]), np.eye(2)
np.array(x), np.asarray(x, np.float32), np.float32(x)
np.array(x.shape), np.float32([[1, x.shape[0]], [0.5, 2]])
x.shape, x.size, x.ndim, len(x), x.nbytes, np.prod(x.shape), min(x.shape[:2]), max(*x.shape, 30), sum(x.shape)
int(x.shape[0] * 0.7), round(x.shape[1] / 4), math.ceil(x.shape[0] / 8), x.shape[0] / 3, -x.shape[1] // 4 % 5
math.sqrt(x.size), x.shape[0] ** 2, abs(x.shape[0] - 30)
divmod(x.shape[1], 5), x.shape[0] & ~7, x.shape[1] >> 1
x[: int(np.round(x.shape[0] * 0.3)), : np.minimum(*x.shape[:2])], x[: (np.array(x.shape) // 2).max()]
float(x.max()), int(x.mean()), x[0, 0].tolist(), x / max(float(x.min()), 1.0), x * (x.shape[0] > x.shape[1])
isinstance(x, np.ndarray), isinstance(x.shape[0], int), type(x) == np.ndarray
x.dtype == np.uint8, np.cumsum(np.ones(3))
x.sum(2) // 3, np.clip(x.sum(2), 9, 255), np.where(x[0, :, 0] > 9, x.sum(2), 0), np.stack([x.sum(2)] * 2)
np.array(x, ndmin=5), np.rollaxis(x, 2), np.rollaxis(x, 0, 3), np.count_nonzero(x > 9, 1), PALETTE[:, ::-1][x]
(x - 99.5) // 2, (x - 99.5) % 32, x.shape[0] * -1.3 // 4, x.shape[1] * 0.7 % 3, x.astype(np.result_type(x))
"""
ROUNDED = """
x @ GREY, np.dot(x, np.eye(3)[::-1] * 0.3), x.std(), np.var(x, 0, ddof=1), x.astype(np.float32).mean((0, 1))
(x / 255) ** 2.2, x.astype(np.float32) ** 3
math.cos(x.shape[0]), np.linalg.inv(x[:2, 0, :2] + np.eye(2) * 600)
"""


@pytest.mark.parametrize("source", EXACT.strip().splitlines())
def test_an_exact_operation(source):
    check_interpreted(eval(f"lambda x: ({source})"), *PHOTOS)


@pytest.mark.parametrize("source", ROUNDED.strip().splitlines())
def test_an_operation_that_rounds(source):
    for number in range(len(eval(f"lambda x: ({source})")(*PHOTOS[0]))):
        check_interpreted(eval(f"lambda x: ({source})[{number}]"), *PHOTOS, ulps=8)


WRITES = """
y[2:5, 3:] = 7
y[..., 0] = x[..., 2]; y[1] = (1, 2, 3); y[-1, -1, -1] = 9.9
y[::2, ::-3] = x[0, 0]; y[::-1] = x; y[50:] = 1
y[:, :4] += 100; y[..., 1] //= 2
view = y[3:].T; view[0] = 5; y[4] = 6; y = view
row = y[0]; y *= 2; y[1] = row
y[y > 99] = 0; y[x[..., 0] < 50] = (255, 0, 0)
y[x[..., 0] > 99, 0] = 255; y[x[..., 1] > 99, 1:] = (1, 2); y[x[:, 0, 0] > 99, ...] = 4
y = PALETTE.copy(); y[0, 2] = x.shape[0]
y[[1, 3]] = 0; y[:, [2, 0], 1] = x[:, :2, 0]
np.add(y, 1, out=y); np.clip(y, 9, 99, out=y); y[5].fill(3)
y = y.reshape(-1, 3); y -= 1
corner = y[0, 0, 0]; corner += 1; y[1, 1] = corner
y = np.full((40, 40, 3), 114, np.uint8); y[2 : 2 + x.shape[0], 40 - x.shape[1] :] = x
y = np.eye(3); y[0, 2] = x.shape[1] / 2; y[:2, :2] *= x.shape[0]
"""


@pytest.mark.parametrize("source", WRITES.strip().splitlines())
def test_a_write(source):
    exec(f"def write(x):\n y = x.copy(); {source}\n return y", globals(), found := {})
    check_interpreted(found["write"], *PHOTOS)


def samples(dtype):
    values = np.array([-128, -7, -2.5, -1, 0, 0.5, 1, 2, 3, 7.5, 100, 127, np.inf, np.nan])
    return values.astype(dtype) if np.dtype(dtype).kind == "f" else values[:-2].astype(int).astype(dtype)


# NumPy's vector routines for these are good to 4 units in the last place, and differ between processors.
APPROXIMATE = np.power, np.exp, np.exp2, np.log, np.log2, np.log10, np.sin, np.cos, np.tan, np.tanh
APPROXIMATE += np.deg2rad, np.radians, np.rad2deg, np.degrees  # and these may round their factor otherwise
UNTRACED = (
    "f64 has no exact remainder",
    "only a shift by a constant",
    "needs a constant exponent",
    "no negative powers",
)


@pytest.mark.parametrize("ufunc", [x for x in UFUNCS if x is not np.matmul], ids=lambda x: x.__name__)
def test_a_ufunc_promotes_and_computes_as_numpy_does(ufunc):
    types = [bool, np.uint8, np.int8, np.uint16, np.int32, np.int64, np.float16, np.float32, np.float64]
    columns = [samples(dtype)[:, None] for dtype in types]
    others = [samples(np.uint8), samples(np.int16), samples(np.float32), 3, -0.5, True]
    calls = [(x,) for x in columns] if ufunc.nin == 1 else [(x, y) for x in columns for y in others]
    checked = 0
    for x, *rest in calls:
        try:
            quietly(ufunc, x, *rest)
        except (TypeError, ValueError):
            continue
        try:
            check_interpreted(lambda x, rest=rest: ufunc(x, *rest), (x,), ulps=8 * (ufunc in APPROXIMATE))
            checked += 1
        except ResampleError as error:
            assert any(cause in str(error) for cause in UNTRACED), error
    assert checked >= 6

"""What no installed library computes, against formulas written pixel by pixel."""

import math

import numpy as np
import pytest

import resample_ir as rir
from tests.frontend.presets.cases import check, noise, sizes


def separable(x, size, weights):
    """`weights(n, m)` is the matrix of one axis."""
    x = x.astype(np.float64)
    for axis, m in zip(range(-len(size), 0), size, strict=True):
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ weights(x.shape[axis], m).T, -1, axis)
    return x


def mxnet_weights(n, m, corners):
    f32, matrix = np.float32, np.zeros((m, n))
    step = f32(0) if m == 1 else f32(n - 1) / f32(m - 1) if corners else f32(n) / f32(m)
    for j in range(m):
        x = step * f32(j) if corners else max(step * f32(j + 0.5) - f32(0.5), 0)
        matrix[j, int(x)] += 1 - (x - int(x))
        matrix[j, min(int(x) + 1, n - 1)] += x - int(x)
    return matrix


def cubic_weights(n, m, antialias):
    a, stretch = (-0.5, max(n / m, 1)) if antialias else (-0.75, 1)
    matrix = np.zeros((m, n))
    for j in range(m):
        x = (j + 0.5) * n / m - 0.5
        for i in range(math.ceil(x - 2 * stretch), math.floor(x + 2 * stretch) + 1):
            d = abs(i - x) / stretch
            weight = (a + 2) * d**3 - (a + 3) * d**2 + 1 if d <= 1 else a * (d - 1) * (d - 2) ** 2
            if 0 <= i < n or not antialias:
                matrix[j, min(max(i, 0), n - 1)] += weight
    return matrix / matrix.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("align_corners", [None, True, False])
def test_mxnet(align_corners):
    for lengths, size in [*sizes(5), ((9, 8), (1, 5)), ((1, 1920), (3, 1333))]:
        x = noise((1, 2, *lengths))
        expected = separable(x, size, lambda n, m: mxnet_weights(n, m, align_corners is not False))
        check(x, expected.astype(x.dtype), 4e-6, size=size, like="mxnet", align_corners=align_corners)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"scale": (0.7, 1.5)}, (7, 10)),
        ({"scale": 2.0, "size_rule": "odd_scale"}, (20, 13)),
        ({"scale": 0.5, "size_rule": "odd_scale"}, (5, 4)),
        ({"size_rule": "to_even_down"}, (10, 6)),
        ({"size_rule": "to_even_up"}, (10, 8)),
        ({"size_rule": "to_odd_down"}, (9, 7)),
        ({"size_rule": "to_odd_up"}, (11, 7)),
    ],
    ids=str,
)
def test_mxnet_size_rules_set_only_the_size(options, size):
    x = noise((1, 2, 10, 7))
    expected = separable(x, size, lambda n, m: mxnet_weights(n, m, corners=False))
    check(x, expected.astype(x.dtype), 4e-6, like="mxnet", align_corners=False, **options)


@pytest.mark.parametrize("antialias", [False, True])
def test_tricubic(antialias):
    for lengths, size in sizes(3, axes=3, most=16):
        x = noise(lengths, np.float64)
        expected = separable(x, size, lambda n, m: cubic_weights(n, m, antialias))
        check(x, expected, 1e-12, size=size, mode="tricubic", antialias=antialias)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.int32])
def test_integers_round_once_and_saturate(dtype):
    x, size, limits = noise((4, 8, 8), dtype), (8, 16, 16), np.iinfo(dtype)
    exact = separable(x, size, lambda n, m: cubic_weights(n, m, antialias=False))
    assert exact.min() < limits.min and exact.max() > limits.max
    y = rir.resize(x, size, mode="cubic")
    assert y.dtype == dtype
    arithmetic = (1e-12 if dtype is np.int32 else 4e-6) * limits.max
    assert np.abs(y - exact.clip(limits.min, limits.max)).max() <= 0.5 + arithmetic


def test_int64_saturates_without_wrapping():
    limits = np.iinfo(np.int64)
    y = rir.resize(np.repeat([limits.min, limits.max], 4), 16, mode="cubic")
    assert y[6] == limits.min and y[9] >= limits.max - 1024

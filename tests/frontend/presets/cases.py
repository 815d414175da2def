"""Seeded random problems, and the ways to run a resize."""

from dataclasses import replace

import numpy as np

import resample_ir as rir
from resample_ir.api.resizing import resize_graph
from resample_ir.frontend.presets.resize import Request, default_mode, weighs_alpha
from resample_ir.ir.types import DType
from resample_ir.support.hosts import to_numpy

SCALES = [0.29, 1 / 3, 0.5, 0.7, 0.99, 1.0, 1.01, 1.2, 1.7, 2.0, 2.5]


def noise(shape, dtype=np.float32, seed=0):
    """Floats in [0, 1), or integers over their whole range."""
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.random(shape).astype(dtype)


def sizes(count, axes=2, least=1, most=60):
    """Pairs of input and output lengths."""
    drawn = np.random.default_rng([count, axes, most]).integers(least, most, (count, 2, axes), endpoint=True)
    return [(tuple(lengths), tuple(size)) for lengths, size in drawn.tolist()]


def scales(count, axes=2):
    """Pairs of input lengths and scales."""
    rng = np.random.default_rng([count, axes])
    return [(lengths, tuple(rng.choice(SCALES, axes).tolist())) for lengths, _ in sizes(count, axes, least=7)]


def graph_of(x, like="torch", **options):
    defaults = dict.fromkeys(Request.__dataclass_fields__) | {"mode": default_mode(like), "like": like}
    request, dtype = Request(**defaults | options), DType.of(to_numpy(x).dtype)
    return resize_graph(replace(request, alpha=weighs_alpha(request, dtype, x.shape)), dtype, x.ndim)


def check(x, expected, tolerance=0, **options):
    """`rir.resize`, and the interpreter on its graph after printing and parsing, give `expected`."""
    expected = to_numpy(expected)
    interpreted = rir.evaluate(rir.parse(str(graph_of(x, **options))), x)
    for runner, y in {"interpreter": interpreted, "compiled": rir.resize(x, **options)}.items():
        assert type(y) is type(x)
        y, case = to_numpy(y), f"{runner}, {x.dtype}{list(x.shape)}, {options}"
        assert (y.dtype, y.shape) == (expected.dtype, expected.shape), case
        if tolerance:
            np.testing.assert_allclose(y.astype(float), expected.astype(float), 0, tolerance, err_msg=case)
        else:
            np.testing.assert_array_equal(y, expected, err_msg=case)

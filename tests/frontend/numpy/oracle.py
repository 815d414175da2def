"""The undecorated function is the oracle."""

import warnings

import numpy as np

import resample_ir as rir
from resample_ir.frontend.numpy.forms import argument_form


def photo(height, width, *channels, dtype=np.uint8):
    generator = np.random.default_rng([height, width])
    return generator.integers(0, 256, (height, width, *(channels or [3]))).astype(dtype)


def leaves(results):
    items = results.values() if isinstance(results, dict) else results
    return (
        [x for item in items for x in leaves(item)] if isinstance(results, tuple | list | dict) else [results]
    )


def assert_same(results, expected, ulps=0):
    """Floats may differ by `ulps` of the largest one, for sums in another order and for other libms."""
    assert type(results) is type(expected)
    for ours, theirs in zip(leaves(results), leaves(expected), strict=True):
        assert type(ours) is type(theirs)
        assert_same_values(np.asarray(ours), np.asarray(theirs), ulps)


def assert_same_values(ours, theirs, ulps):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.kind == "f" and ulps:
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        np.testing.assert_allclose(
            ours, theirs, rtol=0, atol=ulps * float(np.finfo(ours.dtype).eps) * largest
        )
    else:
        np.testing.assert_array_equal(ours, theirs)


def quietly(function, *arguments):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def check_compiled(function, *calls, ulps=0):
    jitted = rir.jit(function)
    for arguments in calls:
        assert_same(jitted(*arguments), quietly(function, *arguments), ulps)
    return jitted


def check_interpreted(function, *calls, ulps=0):
    """It compiles nothing, and so is quick. The graphs go through their text."""
    jitted = rir.jit(function)
    for arguments in calls:
        argument_form(arguments, arrays := [])
        results = rir.evaluate(rir.parse(str(jitted.graph(*arguments))), *arrays)
        for ours, theirs in zip(
            leaves(results), map(np.asarray, leaves(quietly(function, *arguments))), strict=True
        ):
            assert_same_values(ours.view(theirs.dtype) if theirs.dtype == np.uint64 else ours, theirs, ulps)

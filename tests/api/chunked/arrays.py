"""Sources for the tests of Dask arrays."""

import dask.array as da
import numpy as np


def noise(random, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return random.random(shape).astype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), True).astype(dtype)


class Store:
    """It keeps its reads. Like a Zarr array, it is only indexed."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim
        self.reads = []

    def __getitem__(self, index):
        part = self.array[index]
        assert part.size < 2**24
        self.reads += [index] * (part.size > 0)
        return part.copy()


def from_store(store, chunks):
    return da.from_array(store, chunks, name=False)


def randomly_chunked(random, x):
    """In uneven chunks, of which some are empty: from a store, in memory, or computed."""
    cuts = (np.sort(random.integers(0, n + 1, random.integers(4))) for n in x.shape)
    chunks = tuple(tuple(np.diff([0, *at, n]).tolist()) for at, n in zip(cuts, x.shape, strict=True))
    match random.integers(3):
        case 0:
            return from_store(Store(x), chunks)
        case 1:
            return da.from_array(x, chunks)
    return da.from_array(x, chunks).map_blocks(np.copy, meta=x[(slice(0),) * x.ndim])


def assert_same(lazy, whole, tolerance, random=None):
    """Also that each chunk is as declared, and that they are regular, as Zarr needs.

    With `random`, only a few chunks are drawn, since the interpreter would take seconds for them all.
    """
    assert (lazy.shape, lazy.dtype) == (whole.shape, whole.dtype)
    assert all(len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0] for sizes in lazy.chunks)

    def check(chunk, block_info):
        expected = whole[tuple(slice(*ends) for ends in block_info[0]["array-location"])]
        if tolerance:
            assert chunk.dtype == expected.dtype
            np.testing.assert_allclose(chunk.astype(float), expected.astype(float), 0, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(chunk, expected, strict=True)
        return chunk

    checked = lazy.map_blocks(check, meta=lazy._meta)
    if random:
        checked = checked.blocks[
            tuple(slice(random.integers(n - n // 2), None, n // 2 or 1) for n in lazy.numblocks)
        ]
    checked.compute(scheduler="synchronous")

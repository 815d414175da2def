"""A resize in chunks gives the pixels of the whole, and reads no more than it needs."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

import resample_ir as rir
from resample_ir.frontend.presets.resize import LIBRARIES
from tests.api.chunked.arrays import Store, assert_same, from_store, noise, randomly_chunked

PRESETS = [(like, mode) for like, library in LIBRARIES.items() for mode in library.modes]
HWC = {"axes": (0, 1)}
# The graphs that have more than one node, or rules that depend on the lengths.
INTRICATE = {
    "alpha": ("u1", (41, 50, 4), {"like": "pillow", "size": (30, 71), **HWC}, 0),
    "height first": ("u1", (90, 40, 3), {"like": "pillow", "size": (20, 33), **HWC}, 0),
    "passes": ("u2", (61, 50), {"like": "pillow", "size": (20, 44), "box": (9.5, 12, 40, 55.25)}, 0),
    "odd halving": ("u1", (43, 51, 3), {"like": "opencv", "scale": 0.5, **HWC}, 0),
    "two channels": ("u1", (44, 52, 2), {"like": "opencv", "scale": 0.5, **HWC}, 0),
    "one row": ("u1", (51,), {"like": "opencv", "size": 80}, 0),
    "torch's bytes": ("u1", (2, 40, 50), {"size": (25, 61), "mode": "cubic", "antialias": True}, 0),
    "volume": (">i2", (20, 30, 40), {"size": (31, 19, 50)}, 1),
    "labels": ("u4", (20, 30, 40), {"size": (31, 19, 50), "mode": "nearest"}, 0),
}


def random_call(random, like, mode, dtype):
    library, flags = LIBRARIES[like], LIBRARIES[like].modes[mode]
    rank = random.integers(1, 4)
    shape = random.integers(1, [90, 40, 16][rank - 1], rank)
    axes = random.permutation(rank)[: random.integers(1, min(rank, 3 - library.images_only) + 1)]
    options = {"like": like, "mode": mode, "axes": axes.tolist()}
    options |= {name: random.choice(getattr(flags, name)) for name in ("antialias", "align_corners")}
    scales = np.maximum(
        random.choice([0.5, 1, 2, *random.uniform(0.2, 2.5, 5)], len(axes)), 1.01 / shape[axes]
    )
    options |= (
        {"scale": scales} if random.integers(2) else {"size": np.ceil(shape[axes] * scales).astype(int)}
    )
    if library.takes_box and len(axes) == 2 and "size" in options and random.integers(2):
        lengths = shape[axes[::-1]]
        options["box"] = [*random.uniform(0, 0.5, 2) * lengths, *random.uniform(0.5, 1, 2) * lengths]
    return noise(random, shape, dtype), options


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("like", "mode"), PRESETS)
def test_every_preset_over_random_chunkings(like, mode):
    """The interpreter adds a pixel's taps in one order, so here even floats are equal."""
    random = np.random.default_rng(list(f"{like} {mode}".encode()))
    for dtype in ("f4", "u1", random.choice(["f2", "f8", "i2", "u2", ">f4", "u4", "?"])):
        x, options = random_call(random, like, mode, dtype)
        try:
            whole = rir.resize(x, **options)
        except rir.ResampleError as error:
            assert dtype != "f4"
            with pytest.raises(rir.ResampleError) as refusal:
                rir.resize(randomly_chunked(random, x), **options)
            assert str(refusal.value) == str(error)
        else:
            assert_same(rir.resize(randomly_chunked(random, x), **options), whole, 0)


@pytest.mark.parametrize("name", INTRICATE)
def test_compiled_chunks(name):
    dtype, shape, options, tolerance = INTRICATE[name]
    x = noise(np.random.default_rng(0), shape, dtype)
    lazy = rir.resize(da.from_array(x, tuple(max(n // 2, 4) for n in shape)), **options)
    assert lazy.npartitions > 1
    assert_same(lazy, rir.resize(x, **options), tolerance)


def test_a_spline_in_chunks_is_scipys():
    """Its three axes are two nodes. The last column's position rounds upwards, so it is filled."""
    x = noise(np.random.default_rng(0), (90, 64, 64), "i2") // 4
    lazy = rir.resize(da.from_array(x, 32), size := (50, 41, 47), like="scipy")
    assert min(lazy.numblocks) > 1
    expected = ndimage.zoom(x, np.divide(size, x.shape))
    assert not expected[..., -1].any()
    assert_same(lazy, expected, 0)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("like", ["jax", "tensorflow"])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "u4"])
def test_a_preset_that_gives_floats(like, dtype):
    x = noise(np.random.default_rng(0), (12, 15), dtype)
    lazy = rir.resize(da.from_array(x, 8), (9, 20), like=like)
    assert lazy.dtype == rir.resize(da.from_array(x[None][:0]), (9, 20), like=like).dtype == np.float32
    assert_same(lazy, rir.resize(x, (9, 20), like=like), 0)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("name", INTRICATE)
def test_a_chunk_of_a_vast_array_holds_nothing_vast(name):
    """The interpreter stores the result of every node, where it can be counted."""
    dtype, shape, options, _ = INTRICATE[name]
    grown = 100 if len(shape) < 3 or min(shape) < 5 else 20
    vast = tuple(n * grown + 1 if n > 4 else n for n in shape)
    options = options | {key: np.multiply(options[key], grown) for key in ("size", "box") if key in options}
    store = Store(np.broadcast_to(np.ones((), dtype), vast))
    lazy = rir.resize(from_store(store, tuple(n // 8 + 4 for n in vast)), **options)
    assert not store.reads
    for corner in (0, -1):
        tracemalloc.start()
        lazy.blocks[(corner,) * len(shape)].compute(scheduler="synchronous")
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        (window,), store.reads = store.reads, []
        assert store.array[window].size <= store.array.size / 4 ** sum(n > 5 for n in shape)
        assert peak < 2**22 + 64 * store.array[window].size


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(("like", "mode"), PRESETS)
def test_both_ends_of_a_window_are_needed(like, mode):
    """A NaN reaches just the outputs that weigh it."""
    store, options = Store(np.zeros(600)), {"size": 377, "like": like, "mode": mode}
    lazy = rir.resize(from_store(store, 100), **options)
    lazy.blocks[1].compute()
    ((window,),), step = store.reads, lazy.chunksize[0]
    for position in (window.start - 1, window.start, window.stop - 1, window.stop):
        whole = rir.resize(np.where(np.arange(600) == position, np.nan, 0), **options)
        assert np.isnan(whole[step : 2 * step]).any() == (window.start <= position < window.stop)


@pytest.mark.parametrize(
    ("chunks", "options", "expected"),
    [
        ((64, 64, 64), {"scale": 0.5}, (32, 32, 32)),
        ((64, 64, 64), {"scale": 1 / 16, "mode": "area"}, (4, 4, 4)),
        ((64, 64, 64), {"scale": 2}, (64, 64, 64)),
        ((1, 256, 256), {"scale": (1, 0.5, 0.5)}, (1, 128, 128)),
    ],
)
def test_chunks_and_windows_stay_near_the_size_of_the_sources(chunks, options, expected):
    x = da.zeros((256, 256, 256), dtype=np.float32, chunks=chunks)
    assert rir.resize(x, axes=(0, 1, 2), **options).chunksize == expected

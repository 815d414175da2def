"""A warp in chunks gives the pixels of the whole, and reads no more than it needs."""

import dask.array as da
import numpy as np
import pytest

import resample_ir as rir
from tests.api.chunked.arrays import Store, assert_same, from_store, noise, randomly_chunked

MODES = ["nearest", "linear", "cubic", "spline"]
PADDINGS = ["constant", "border", "reflect", "symmetric", "wrap"]
HORIZON = np.array([[1, 0.1, -300], [0.05, 1, -250], [0.001, 0.05, -13]])


def random_matrix(random, lengths, kind):
    """It reaches a few periods beyond the image. One of halves puts positions on ties and on edges."""
    count = len(lengths)
    matrix = np.eye(count + 1) * random.choice([1, 1, -1], count + 1)
    matrix[:-1] += random.normal(0, 0.3, (count, count + 1))
    matrix[:-1, -1] = random.normal(0, random.choice([0.2, 2]), count) * lengths[::-1]
    if kind == "perspective":
        matrix[-1, :-1] = random.normal(0, random.choice([0.2, 2]), count) / lengths[::-1]
        return matrix
    return np.round(matrix[:-1] * 2) / 2 if kind == "halves" else matrix[:-1]


def tolerance(mode, dtype):
    """The border of the whole rounds as it folds a coordinate, and that of a chunk has less to fold."""
    return 0 if mode == "nearest" else {"f8": 1e-9, "f4": 1e-4}.get(dtype, 1)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
def test_random_matrices_over_random_chunkings(mode, padding):
    random = np.random.default_rng(list(f"{mode} {padding}".encode()))
    for kind in ("affine", "halves", "perspective") * 2:
        count = 2 if mode in ("cubic", "spline") else random.integers(2, 4)
        rank = count + random.integers(2)
        axes, shape = random.permutation(rank)[:count], np.full(rank, 3)
        shape[axes] = random.integers(1, 60 if count == 2 else 24, count)
        dtype = "f8" if kind == "perspective" else random.choice(["f4", "u1", ">u4"])
        x, matrix = noise(random, shape, dtype), random_matrix(random, shape[axes], kind)
        options = {"axes": axes, "mode": mode, "padding": padding, "size": shape[axes] + random.integers(8)}
        if padding == "constant":
            options["fill"] = (1, 0, 2) if rank > count and random.integers(2) else 1
        lazy = rir.warp(randomly_chunked(random, x), matrix, **options)
        assert_same(lazy, rir.warp(x, matrix, **options), tolerance(mode, dtype), random)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("mode", "length"), [("cubic", 23), ("spline", 230)])
def test_every_period_of_a_padding(mode, length, padding):
    """The row is longer than a window, even under the spline's prefilter."""
    x = noise(np.random.default_rng(0), (1, length), "f8")
    options = {"size": (1, 6 * length), "mode": mode, "padding": padding}
    matrix = [[1, 0, -3 * length - 1.25], [0, 1, 0]]
    lazy = rir.warp(da.from_array(x, length // 4), matrix, **options)
    assert_same(lazy, rir.warp(x, matrix, **options), 1e-12)


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize(
    ("shape", "batch"), [((5, 30, 40), (5,)), ((1, 2, 30, 40), (3,)), ((4, 30, 40), (1,)), ((30, 40), (2, 3))]
)
def test_a_batch_of_matrices(shape, batch):
    random = np.random.default_rng(1)
    x = noise(random, shape, "u1")
    matrices = np.eye(2, 3) + random.normal(0, [0.1, 0.1, 3], (*batch, 2, 3))
    lazy = rir.warp(from_store(Store(x), (2, 2, 15, 20)[-len(shape) :]), matrices, mode="nearest")
    assert_same(lazy, rir.warp(x, matrices, mode="nearest"), 0)


@pytest.mark.parametrize(
    ("dtype", "matrix", "options"),
    [
        ("f4", [[0.8, -0.6, 40], [0.6, 0.8, -10]], {"mode": "cubic", "fill": np.inf}),
        ("f4", [[0.8, -0.6, 40], [0.6, 0.8, -10]], {"mode": "spline", "padding": "wrap"}),
        ("u1", [[0.5, 0.5, -30], [-0.5, 1.5, 0]], {"mode": "nearest", "padding": "wrap"}),
        ("f4", [[1, 0.1, -30], [0, 1, -25], [0.001, 0.05, -1.3]], {"fill": (0.5, 0.25)}),
    ],
)
def test_compiled_chunks(dtype, matrix, options):
    x = noise(np.random.default_rng(0), (2, 64, 96), dtype)
    lazy = rir.warp(da.from_array(x, (2, 32, 48)), matrix, **options)
    assert_same(lazy, rir.warp(x, matrix, **options), 1e-6 * (dtype == "f4"))


def reads_of_each_chunk(matrix, **options):
    store = Store(np.ones((400, 400), np.float32))
    lazy, reads = rir.warp(from_store(store, 50), matrix, **options), {}
    for block in np.ndindex(lazy.numblocks):
        lazy.blocks[block].compute(scheduler="synchronous")
        reads[block], store.reads = [store.array[index].size for index in store.reads], []
    return lazy, reads


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_shift_reads_a_chunk_and_a_rim(padding):
    lazy, reads = reads_of_each_chunk([[1, 0, 220.5], [0, 1, -30.5]], size=(100, 400), padding=padding)
    assert lazy.chunksize == (50, 50)
    assert max(map(sum, reads.values())) == 51 * 51
    assert (reads[0, 7] == []) == (padding == "constant")


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("padding", PADDINGS)
def test_a_spline_reads_a_chunk_and_the_reach_of_its_prefilter(padding):
    """That is 12 pixels on each side for float32, beyond the four taps."""
    matrix = [[1, 0, 220.5], [0, 1, -30.5]]
    lazy, reads = reads_of_each_chunk(matrix, size=(54, 324), mode="spline", padding=padding)
    assert min(lazy.chunksize) > 24
    assert 0 < max(map(sum, reads.values())) <= np.add(lazy.chunksize, 3 + 24).prod()


def test_the_chunks_of_a_spline_are_not_mostly_overlap():
    turn = [[0.98, -0.2, 0, 50], [0.2, 0.98, 0.05, -40], [0, -0.05, 1, 10]]
    for chunks in (64, (1, 512, 512)):
        x = da.zeros((300, 512, 512), dtype=np.float32, chunks=chunks)
        assert min(rir.warp(x, turn, axes=(0, 1, 2), mode="spline").chunksize) > 24


@pytest.mark.usefixtures("interpreted")
def test_a_horizon_does_not_have_its_chunks_read_everything():
    lazy, reads = reads_of_each_chunk(HORIZON, size=(300, 300))
    crossed = [sum(reads[block]) for block in reads if block[0] == 257 // lazy.chunksize[0]]
    assert 0 in crossed
    assert max(map(sum, reads.values())) > 0
    assert_same(lazy, rir.warp(np.ones((400, 400), np.float32), HORIZON, size=(300, 300)), 1e-6)


@pytest.mark.usefixtures("interpreted")
def test_a_strong_shrink_has_small_windows():
    _, reads = reads_of_each_chunk([[8, -6, 100], [6, 8, -100]], size=(40, 40), padding="reflect")
    assert max(map(sum, reads.values())) <= 2.5 * 50 * 50

"""What a call on a Dask array takes and refuses, and what its tasks are like."""

import pickle
import tracemalloc
from functools import partial

import cloudpickle
import dask.array as da
import numpy as np
import pytest
import zarr

import resample_ir as rir
from resample_ir.api.chunked import tasks
from resample_ir.backends.llvm.core.loading import loaded
from tests.api.chunked.arrays import assert_same, noise
from tests.support.checks import code_blocks

X = noise(np.random.default_rng(0), (40, 50), "f4")
LAZY, SHIFT = da.from_array(X, 20), np.array([[1, 0, 2.5], [0, 1, -1]])
CALLS = {
    "resize": lambda x, **more: rir.resize(x, (60, 33), **more),
    "warp": lambda x, **more: rir.warp(x, SHIFT, **more),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (LAZY[LAZY[:, 0] > 0.5], {}, "sizes of its chunks are unknown; call its compute_chunk_sizes"),
        (da.ma.masked_less(LAZY, 0.5), {}, "chunks are of type MaskedArray.*np.ma.filled"),
        (LAZY, {"out": X.copy()}, "out: the result of a Dask array is lazy"),
        (LAZY, {"threads": 0}, "threads must be a whole number"),
        (LAZY, {"mode": "smooth"}, "smooth"),
        (LAZY > 0.5, {}, "cannot blend (a )?bool"),
        (LAZY.astype(complex), {}, "complex"),
        (LAZY[:0], {"axes": (0, 5)}, "axis 5 is out of range"),
        (da.zeros((40, 50, 3)), {}, "axes="),
        (zarr.array(X), {}, "not a Zarr array; .* dask.array.from_zarr"),
    ],
)
def test_refusals_come_with_the_call(name, x, options, message):
    with pytest.raises(rir.ResampleError, match=f"{name}: .*{message}"):
        CALLS[name](x, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rir.resize(LAZY, scale=0.001), "would be resized to length 0"),
        (lambda: rir.resize(LAZY, 9, like="pillow", box=(0, 0, 51, 40)), "the box must lie within"),
        (lambda: rir.warp(LAZY, flow=np.zeros((40, 50, 2))), "flow: a Dask array is warped only by a matrix"),
        (lambda: rir.warp(X, grid=da.zeros((40, 50, 2))), "grid: .*not a Dask array"),
        (lambda: rir.warp(LAZY, SHIFT * np.nan), "matrix: .*not finite"),
        (lambda: rir.jit(CALLS["resize"])(LAZY), "not a Dask array.*map_blocks"),
        (lambda: rir.compile(rir.jit(lambda x: x + 1).graph(X))(LAZY), "not a Dask array.*map_blocks"),
    ],
)
def test_other_refusals(call, message):
    with pytest.raises(rir.ResampleError, match=message):
        call()


def test_an_empty_result():
    assert rir.resize(da.zeros((0, 8, 9)), 5).compute().shape == (0, 5, 5)
    assert rir.warp(LAZY, SHIFT, size=(0, 7)).compute().shape == (0, 7)


def test_names_follow_from_the_arguments_alone():
    assert rir.warp(LAZY, SHIFT).name == rir.warp(da.from_array(X, 20), SHIFT.tolist()).name
    others = [rir.warp(LAZY, SHIFT, **x) for x in ({}, {"fill": 1}, {"size": (40, 49)}, {"mode": "cubic"})]
    others += [rir.warp(LAZY, SHIFT * 2), rir.warp(LAZY + 1, SHIFT)]
    others += [rir.resize(LAZY, scale=scale) for scale in (2, 2.001)]
    assert len({x.name for x in others}) == len(others)


@pytest.mark.usefixtures("interpreted")
def test_a_matrix_may_change_after_the_call():
    lazy = rir.warp(LAZY, matrix := SHIFT.astype(np.float32))
    matrix[:] = 0
    assert_same(lazy, rir.warp(X, SHIFT), 1e-6)


def test_pickled_tasks_share_one_module_and_hold_none():
    tasks._module.cache_clear()
    for x in (X, X[:38]):
        lazy = CALLS["resize"](da.from_array(x, 20))
        lazy.compute(scheduler="synchronous")
        data = pickle.dumps(lazy)
        assert b"resample_ir.runtime" not in data
        assert_same(pickle.loads(data), CALLS["resize"](x), 1e-6)
    assert tasks._module.cache_info().misses == 1


@pytest.mark.parametrize("call", [partial(rir.resize, scale=0.75), partial(rir.warp, matrix=SHIFT)])
def test_chunks_of_new_places_and_sizes_compile_nothing(call):
    """They are all wide, since a short row may have a loop of its own, as in a whole array."""
    x = noise(np.random.default_rng(0), (1200, 1200), "f4")
    call(da.from_array(x, 400)).compute(scheduler="synchronous")
    compiled = loaded.cache_info().misses
    for length, chunks in ((1120, 280), (1104, (200, 368))):
        call(da.from_array(x[:length, :length], chunks)).compute(scheduler="synchronous")
    assert loaded.cache_info().misses == compiled


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("options", [{}, {"inline_array": True}])
def test_a_task_reads_its_window_straight_from_zarr(tmp_path, options):
    """So no chunk of the source waits in memory for its neighbours."""
    zarr.create_array(tmp_path / "in", data=X, chunks=(20, 25))
    x = da.from_zarr(tmp_path / "in", **options)
    lazy = CALLS["resize"](x)
    assert not any(
        key[0] == x.name for task in lazy.dask.layers[lazy.name].values() for key in task.dependencies
    )
    lazy.to_zarr(tmp_path / "out")
    np.testing.assert_allclose(zarr.open_array(tmp_path / "out")[...], CALLS["resize"](X), atol=1e-6)


@pytest.mark.usefixtures("interpreted")
def test_memory_mapped_files(tmp_path):
    da.to_npy_stack(tmp_path / "stack", LAZY)
    assert_same(CALLS["resize"](da.from_npy_stack(tmp_path / "stack")), CALLS["resize"](X), 1e-6)


@pytest.mark.usefixtures("interpreted")
def test_the_guides_mapped_file_is_neither_copied_nor_sent(tmp_path):
    (recipe,) = (x for x in code_blocks("docs/guide/volumes.md", "python") if x.startswith("class"))
    exec(recipe, names := {"np": np})
    file = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (4096, 4096))
    file[:40, :50] = X
    tracemalloc.start()
    try:
        x = da.from_array(names["MappedFile"](file.filename), chunks=256)
        corner = rir.resize(x, scale=2, mode="nearest")[:80, :100]
        pixels = cloudpickle.loads(cloudpickle.dumps(corner)).compute()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(pixels, X.repeat(2, 0).repeat(2, 1))
    assert peak < file.nbytes / 2

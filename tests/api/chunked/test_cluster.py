"""The example, whose tasks run in the processes of a local cluster."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import zarr
from scipy import ndimage

from tests.api.chunked.arrays import noise
from tests.support.checks import ROOT

EXAMPLE = ROOT / "examples/respace_volume.py"
SPACINGS = ["--spacing", "2.5", "0.7", "0.7", "--to", "1", "1", "1"]
SHAPE = (22, 101, 90)


@pytest.fixture
def arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    # scipy takes labels through float64, so these have 52 bits.
    volume, labels = noise(random, SHAPE, "i2") // 32, noise(random, SHAPE, "u8") >> 12
    zarr.create_array("ct", data=volume, chunks=(8, 32, 32))
    zarr.create_array("organs", data=labels, chunks=(22, 20, 45))
    return volume, labels


def run_here(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, *arguments])
    runpy.run_path(str(EXAMPLE), run_name="__main__")


def test_the_example_gives_what_scipy_gives_for_the_whole(arrays, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_ARRAY__CHUNK_SIZE", "512KiB")  # so that even this volume has seams
    command = [sys.executable, EXAMPLE, "ct", "organs", "new", *SPACINGS]
    assert "100% Completed" in subprocess.check_output(command, text=True)
    group = zarr.open_group("new", mode="r")
    for name, x, order in zip(("volume", "labels"), arrays, (3, 0), strict=True):
        assert group[name].nchunks > 1
        expected = ndimage.zoom(x, (2.5, 0.7, 0.7), order=order, mode="mirror", grid_mode=True)
        np.testing.assert_array_equal(group[name][...], expected, strict=True)
    assert group.attrs["spacing"] == pytest.approx([1, 70.7 / 71, 1])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ct", "new", "organs"]


@pytest.mark.parametrize("result", ["ct", "organs/c", "."])
def test_the_example_writes_over_nothing(arrays, monkeypatch, capsys, result):
    with pytest.raises(SystemExit, match="2"):
        run_here(monkeypatch, "ct", "organs", result, *SPACINGS)
    assert "exists already" in capsys.readouterr().err
    for name, x in zip(("ct", "organs"), arrays, strict=True):
        np.testing.assert_array_equal(zarr.open_array(name)[...], x)


@pytest.mark.usefixtures("arrays", "interpreted")
def test_a_failed_run_leaves_no_result_with_holes(tmp_path, monkeypatch):
    """The cluster is reached by its address, as a remote one is."""
    from distributed import LocalCluster

    (tmp_path / "ct/c/1/1/1").write_bytes(b"damaged")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, processes=False, **local) as cluster,
        pytest.raises(SystemExit, match="cannot make new: Zstd"),
    ):
        run_here(monkeypatch, "ct", "organs", "new", *SPACINGS, "--scheduler", cluster.scheduler_address)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ct", "new.partial", "organs"]
    with pytest.raises(SystemExit, match="2"):
        run_here(monkeypatch, "ct", "organs", "new", *SPACINGS)

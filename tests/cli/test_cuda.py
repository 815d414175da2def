"""`run`, `verify` and `bench` with `--target cuda`."""

from pathlib import Path

import numpy as np
import pytest

from tests.cli.command import REPEAT, fail, succeed
from tests.gpu.conftest import device, hardware, stand_in  # noqa: F401

RUN = "run m.rir x.npy --value scale=2 -o y.npy --target cuda"


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    Path("m.rir").write_text(REPEAT)
    np.save("x.npy", np.float32([1, 2, 3]))


def test_run_copies_there_and_back(device):  # noqa: F811
    succeed(RUN)
    assert np.load("y.npy").tolist() == [1, 1, 2, 2, 3, 3]


def test_verify_checks_the_gpu_code(device):  # noqa: F811
    assert "interpreter: agrees" in succeed("verify m.rir x.npy --value scale=2 --target cuda")


def test_a_batch_runs_there_from_worker_threads(device):  # noqa: F811
    np.save("z.npy", np.float32([4]))
    succeed("run m.rir *.npy --value scale=2 -o out --target cuda")
    assert [np.load(f"out/{name}.npy").tolist() for name in "xz"] == [[1, 1, 2, 2, 3, 3], [4, 4]]


def test_run_never_falls_back_to_the_cpu(stand_in):  # noqa: F811
    stand_in.capabilities.clear()
    assert "no NVIDIA GPU is visible" in fail(RUN)


def test_bench_points_to_what_can_time_a_gpu():
    assert "benchmarks.gpu" in fail("bench m.rir x.npy --value scale=2 --target cuda")

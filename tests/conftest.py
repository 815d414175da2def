import gc
import logging
import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A pool that spins would take the core of another worker, and OpenBLAS's cannot be told not to.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

# The libraries that give the expected values are held back along with our kernels. Each reads its own
# variable once, so this must come before any of them is imported.
LIBRARIES_HELD_TO = {
    "x86-64-v3": {
        "ATEN_CPU_CAPABILITY": "avx2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
        "OPENCV_IPP": "avx2",
        "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    },
}
os.environ.update(LIBRARIES_HELD_TO.get(os.environ.get("RESAMPLE_IR_MAX_ARCH"), {}))

# Seeded, so that a failure repeats. HYPOTHESIS_PROFILE=long searches further, with fresh seeds.
settings.register_profile(
    "default", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("default"), derandomize=False, max_examples=2000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "default"))


def pytest_addoption(parser):
    parser.addoption(
        "--refresh", action="store_true", help="Write the expected text of tests/filetests anew."
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Tracing makes millions of objects, and each full collection would walk the libraries too."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()
        # pytest gives handlers to a logger that does not propagate, and with any on this one, PyTorch
        # writes out each graph and gathers a stack for each guard.
        logging.getLogger("torch.__trace").propagate = True
        logging.getLogger("torch.__trace").handlers.clear()


def pytest_configure(config):
    """The run has a code cache of its own, which xdist's workers and other subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        folder = os.environ["RESAMPLE_IR_CACHE_DIR"] = tempfile.mkdtemp(prefix="resample_ir-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture(autouse=True, scope="session")
def free_borders():
    """Tests are too small for a split to pay, and would leave all their resampling to the framework."""
    from resample_ir.frontend.common.payoff import Payoff

    estimate, Payoff.pays = Payoff.pays, lambda *_: True
    return estimate


@pytest.fixture
def real_borders(free_borders, monkeypatch):
    """Models are split as they are for a user."""
    monkeypatch.setattr("resample_ir.frontend.common.payoff.Payoff.pays", free_borders)

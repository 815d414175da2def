"""Where modules for target cuda run: on the driver's stand-in, or on a card. And the arrays there."""

from importlib import import_module

import pytest

from resample_ir import ResampleError
from resample_ir.runtime.cuda import device as devices
from resample_ir.runtime.cuda import driver, kernels


def _forget_the_driver():
    for cached in (driver.bindings, devices.opened_device, kernels.loaded_kernel):
        cached.cache_clear()


@pytest.fixture
def stand_in(monkeypatch):
    """A driver with an sm_90 card and an sm_75 one, as a process finds it before its first call."""
    from tests.gpu.stand_in import StandIn

    stand_in = StandIn()
    stand_in.install(monkeypatch)
    monkeypatch.setattr(devices, "SLAB_BYTES", 0)  # so that a read past a plan's tables is out of bounds
    _forget_the_driver()
    yield stand_in
    _forget_the_driver()
    assert not stand_in.contexts, "a context was pushed and never popped"


@pytest.fixture
def hardware():
    try:
        devices.find_device(None)
    except ResampleError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["simulated", pytest.param("hardware", marks=pytest.mark.gpu)])
def device(request):
    """The stand-in, or None on a card."""
    return request.getfixturevalue("stand_in" if request.param == "simulated" else "hardware")


@pytest.fixture
def libraries():
    """Imported late, since it loads torch, which most users of this file do not need."""
    return import_module("tests.gpu.libraries")


@pytest.fixture
def tensors(libraries, device, monkeypatch):
    return libraries.TorchImitation(device, monkeypatch) if device else libraries.RealTorch()


@pytest.fixture(params=["torch", "cupy"])
def arrays(request, libraries, device, monkeypatch):
    """The real library on a card, and its imitation on the stand-in."""
    if request.param == "torch":
        return request.getfixturevalue("tensors")
    return libraries.CuPyImitation(device, monkeypatch) if device else libraries.RealCuPy()


@pytest.fixture(params=["TorchImitation", "CuPyImitation"])
def imitation(request, libraries, stand_in, monkeypatch):
    return getattr(libraries, request.param)(stand_in, monkeypatch)


@pytest.fixture
def calls(monkeypatch):
    """`calls(function)` gives the names of the driver's functions that it calls, on a card too."""

    def record(function):
        names, bindings = [], driver.bindings()

        class Recorder:
            def __getattr__(self, name):
                names.append(name)
                return getattr(bindings, name)

        with monkeypatch.context() as patch:
            patch.setattr(driver, "bindings", Recorder)
            function()
        return names

    return record

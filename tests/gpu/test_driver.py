"""What works without a driver or a card, and how a missing or unfit one is named."""

import sys
from contextlib import nullcontext

import pytest

import resample_ir as rir
from resample_ir.runtime.cuda import device as devices
from resample_ir.runtime.cuda import driver
from tests.gpu.graphs import UP, X, cuda
from tests.support.graphs import exit_code


def test_compiling_and_dumping_need_no_driver(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    driver.bindings.cache_clear()
    devices.opened_device.cache_clear()
    module = cuda(UP, arch="sm_90")
    assert isinstance(module, rir.Module)
    assert module.stages == ("import", "simplify", "fuse", "tile", "llvm", "ptx")
    assert "nvptx64" in module.dump("llvm")
    assert ".target sm_90" in module.dump("ptx")
    assert ".target sm_75" in cuda(UP).dump("ptx")
    with pytest.raises(rir.ResampleError, match=r"needs cuda-bindings.*resample-ir\[cuda\]"):
        module(X)


@pytest.mark.parametrize(
    ("options", "message"), [({"threads": 2}, "threads is for target cpu"), ({"arch": "aarch64"}, "sm_75")]
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rir.ResampleError, match=message):
        cuda(UP, **options)


def test_a_missing_driver_library_is_named(stand_in, monkeypatch):
    def missing(flags):
        raise RuntimeError("Failed to dlopen libcuda.so.1")

    monkeypatch.setattr("cuda.bindings.driver.cuInit", missing)
    with pytest.raises(rir.ResampleError, match="driver library, libcuda, cannot be loaded"):
        cuda(UP)(X)


def test_a_missing_card_is_named(stand_in):
    stand_in.capabilities.clear()
    assert ".target sm_75" in cuda(UP).dump("ptx")
    with pytest.raises(rir.ResampleError, match="no NVIDIA GPU is visible"):
        cuda(UP)(X)


@pytest.mark.parametrize(
    ("capability", "arch", "message"),
    [
        ((8, 6), "sm_90", "sm_86 card, too old for sm_90 code; compile with arch=None"),
        ((9, 0), "sm_100", "too old for sm_100"),
        ((6, 1), None, 'too old for sm_75 code; use target="cpu"'),
    ],
)
def test_an_old_card_is_named(stand_in, capability, arch, message):
    stand_in.capabilities[0] = capability
    with pytest.raises(rir.ResampleError, match=f"cuda:0 .*{message}"):
        cuda(UP, arch=arch)(X)


def test_an_old_driver_is_named_with_its_log(stand_in):
    stand_in.error_log = b"ptxas fatal: Unsupported .version 8.7"
    with pytest.raises(rir.ResampleError, match=r"CUDA 12\.4.*too old.*\n  ptxas fatal: Unsupported.* 8\.7$"):
        cuda(UP)(X)


def test_only_a_call_starts_the_driver_and_then_a_fork_is_refused(stand_in):
    def in_a_child(expectation):
        def call():
            with expectation:
                module(X)

        assert exit_code(call) == 0

    module = cuda(UP)
    assert not stand_in.calls
    in_a_child(nullcontext())
    module(X)
    in_a_child(pytest.raises(rir.ResampleError, match=r"forked.*spawn"))

"""What stays on the device, when it is freed, and that a failure leaks nothing."""

import gc

import pytest

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.ops.pointwise import Mul
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.cuda import device as devices
from resample_ir.runtime.cuda import kernels
from resample_ir.runtime.cuda.module import CudaModule
from tests.gpu.graphs import TWO_KERNELS, UP, X, cuda
from tests.runtime.graphs import ANY_SIZE
from tests.support.graphs import assert_agrees, build, noise, resize


def test_code_and_tables_go_to_the_device_once(imitation):
    module, stand_in = cuda(ANY_SIZE), imitation.stand_in
    for x in (X, noise(2, 11, 24), X):
        stand_in.calls.clear()
        module(imitation.put(x))
    cuda(ANY_SIZE)(X)
    assert stand_in.calls.index("cuLaunchKernel") == 1
    assert len(stand_in.modules) == 1


def test_old_plans_are_freed_but_not_under_running_kernels(imitation, monkeypatch):
    monkeypatch.setattr(CudaModule, "_MOST_PLANS", 2)
    monkeypatch.setattr(devices, "_MOST_RETIRED", 0)
    module, images, held = cuda(ANY_SIZE), [noise(1, 4, 4 * n) for n in range(1, 9)], []
    results = []
    for image in images:
        results.append(module(imitation.put(image)))
        kernels.loaded_kernel.cache_clear()
        held.append((len(imitation.stand_in.allocations), len(imitation.stand_in.modules)))
    assert held[-1] == held[-4]
    assert_agrees(list(map(imitation.get, results)), [rir.evaluate(ANY_SIZE, image) for image in images])


def test_a_full_device_gives_up_dead_plans_first(stand_in):
    cuda(UP)(X)
    gc.collect()
    dead = set(stand_in.allocations)
    stand_in.fail("cuMemAlloc", "OUT_OF_MEMORY")
    module = cuda(UP)
    module(X)
    assert dead and not dead & set(stand_in.allocations)
    stand_in.fail("cuMemAlloc", "OUT_OF_MEMORY")
    with pytest.raises(rir.ResampleError, match="not enough memory on cuda:0 for a buffer of 1,440 bytes"):
        module(X)


def test_each_failure_is_reported_and_leaks_nothing(stand_in):
    def first_call():
        kernels.loaded_kernel.cache_clear()
        return cuda(TWO_KERNELS)(X)

    first_call()
    stand_in.calls.clear()
    first_call()
    names = [name for name in stand_in.calls if name not in ("cuCtxPopCurrent", "cuMemFree")]
    for index, name in enumerate(names):
        stand_in.fail(name, "UNKNOWN", after=names[:index].count(name))
        with pytest.raises(rir.ResampleError, match=f"{name} gave CUDA_ERROR_UNKNOWN"):
            first_call()
        assert not stand_in.contexts
        stand_in.forget_work()
    assert_agrees(first_call(), rir.evaluate(TWO_KERNELS, X))
    kernels.loaded_kernel.cache_clear()
    gc.collect()
    with (device := devices.find_device(0)):
        device.release_retired()
    assert not stand_in.allocations and not stand_in.modules


def test_a_new_size_is_one_upload_and_no_wait(arrays, calls, monkeypatch):
    monkeypatch.setattr(devices, "SLAB_BYTES", 1 << 20)
    devices.find_device(0)._slab = None  # or an earlier test may have all but filled it
    gain = noise(400)  # a constant that is too large to travel with every plan
    graph = build(
        lambda e, x: e.add(Mul(), resize(e, x, {0: 12, 1: 400}), e.constant(gain)),
        TensorType(DType.F32, (Symbol("h"), Symbol("w"))),
    )
    module, images = cuda(graph), [noise(9 + n, 300 + n) for n in range(3)]
    first, *others = map(arrays.put, images)
    module(first)
    for x, image in zip(others, images[1:], strict=True):
        new, again = ([name for name in calls(lambda x=x: module(x)) if "Ctx" not in name] for _ in range(2))
        assert new == ["cuMemcpyHtoDAsync", "cuEventRecord", "cuStreamWaitEvent", "cuLaunchKernel"]
        assert again == ["cuLaunchKernel"]
        assert_agrees(arrays.get(module(x)), rir.evaluate(graph, image))

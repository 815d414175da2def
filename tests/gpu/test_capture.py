"""Calls that are captured into a CUDA graph."""

import gc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.runtime.cuda import device as devices
from resample_ir.support.hosts import to_numpy
from tests.gpu.graphs import ADD, CHECKED, SCALED, TWO_KERNELS, UP, X, cuda
from tests.runtime.graphs import RAMP
from tests.support.graphs import assert_agrees


@contextmanager
def capturing(imitation):
    with imitation.on_another_stream():
        imitation.stand_in.capturing.add(imitation.stream)
        yield
        imitation.stand_in.capturing.clear()


def test_a_captured_plan_outlives_its_module(imitation):
    module, x, stand_in = cuda(UP), imitation.put(X), imitation.stand_in
    module(x)
    with capturing(imitation):
        module(x)
    tables = dict(stand_in.allocations)
    del module
    gc.collect()
    with (device := devices.find_device(0)):
        device.release_retired()
    assert tables and stand_in.allocations == tables


def test_a_captured_workspace_never_returns_to_cupys_pool(libraries, stand_in, monkeypatch):
    cupy, made = libraries.CuPyImitation(stand_in, monkeypatch), []
    module, x = cuda(TWO_KERNELS), cupy.put(X)
    create = cupy.type.__init__
    monkeypatch.setattr(
        cupy.type, "__init__", lambda self, *x: made.append(weakref.ref(self)) or create(self, *x)
    )
    module(x)
    with capturing(cupy):
        module(x)
    assert [array() is not None for array in made] == [False, False, False, True]  # results and workspaces


def test_sizes_that_only_map_has_run_are_refused(imitation):
    module, x = cuda(UP), imitation.put(X)
    module.map([x, x])
    with capturing(imitation), pytest.raises(rir.ResampleError, match="only map has run these sizes"):
        module(x)


def test_what_a_graph_cannot_replay_is_refused(imitation):
    x, index, scale = imitation.put(X), imitation.put(np.int64([0, 1])), imitation.put(np.float32([2]))
    for graph, inputs, warmed, message in [
        (UP, [x], False, "need a plan.*call the module with such arrays first"),
        (ADD, [x, X], True, 'input "y": it is on the host.*move it to cuda:0'),
        (SCALED, [imitation.put(RAMP), scale], True, 'input "s": its values set shapes'),
        (CHECKED, [index], True, "checks indices"),
    ]:
        module = cuda(graph)
        if warmed:
            module(*inputs)
        with capturing(imitation), pytest.raises(rir.ResampleError, match=message):
            module(*inputs)


@pytest.mark.gpu
def test_torch_replays_a_captured_call(hardware):
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    module, x, graph = cuda(TWO_KERNELS), torch.zeros(X.shape, device="cuda"), torch.cuda.CUDAGraph()
    module(x)
    with torch.cuda.graph(graph):
        result = module(x)
    x.copy_(torch.from_numpy(X))
    graph.replay()
    assert_agrees(to_numpy(result), rir.evaluate(TWO_KERNELS, X))


@pytest.mark.gpu
def test_cupy_replays_a_captured_call(hardware):
    cupy = pytest.importorskip("cupy")
    module, x, out = cuda(TWO_KERNELS), cupy.zeros(X.shape, X.dtype), cupy.zeros((2, 9, 12), X.dtype)
    module(x, out=out)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        module(x, out=out)
        graph = stream.end_capture()
        x.set(X)
        bystanders = [cupy.ones(size, np.uint8) for size in range(512, 4096, 512)]  # from the same pool
        graph.launch()
        assert_agrees(out.get(), rir.evaluate(TWO_KERNELS, X))
        assert all(array.get().min() == array.get().max() == 1 for array in bystanders)

"""Calling a module for target cuda on arrays that are on the host."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.runtime.cuda import device as devices
from tests.gpu.graphs import CHECKED, UP, X, cuda
from tests.runtime.graphs import ANY_SIZE
from tests.support.graphs import assert_agrees, build, noise, resize


def test_host_arrays_come_back_as_their_own_kind(device):
    module, expected = cuda(UP), rir.evaluate(UP, X)
    assert_agrees(module(X), expected)
    result = module(x=torch.from_numpy(X))
    assert result.is_cpu
    assert_agrees(result.numpy(), expected)


def test_host_arrays_may_have_any_strides(device):
    unaligned = np.ndarray(X.shape, X.dtype, np.empty(X.size * 5 + 1, np.uint8), 1, (900, 100, 5))
    unaligned[...] = X
    module = cuda(UP)
    for x in (
        unaligned,
        X[::-1, ::-1, ::-1],
        np.broadcast_to(X[:1, :, :1], X.shape),
        np.asfortranarray(X),
        noise(2, 9, 21)[..., 1:],
        noise(2, 9, 4000)[..., ::200],
    ):
        result = module(x)
        assert_agrees(result, rir.evaluate(UP, x))
        assert result.strides == rir.compile(UP)(x).strides


def test_a_wrong_input_is_refused_also_after_a_right_one(device):
    module = cuda(UP)
    module(X)
    for x, message in [(X[0], r"got f32\[9, 20\]"), (X.astype(object), "object"), (X.tolist(), "not list")]:
        with pytest.raises(rir.ResampleError, match=f'input "x": .*{message}'):
            module(x)


def test_intermediates_and_several_results(device):
    graph = build(lambda e, x: [x, resize(e, resize(e, x, {2: 31}), {2: 12})], X)
    assert_agrees(cuda(graph)(X), rir.evaluate(graph, X))


def test_an_index_out_of_range_refuses_only_its_own_call(device):
    module = cuda(CHECKED)
    with pytest.raises(rir.ResampleError, match=r"bounded.*an index is out of range"):
        module(np.int64([0, 3]))
    assert module(np.int64([2, 1])).tolist() == [2, 1]


def test_a_module_that_has_run_pickles(device):
    module = cuda(UP, arch="sm_75")
    expected, copy = module(X), pickle.loads(pickle.dumps(module))
    assert ".target sm_75" in copy.dump("ptx")
    assert_agrees(copy(X), expected, 0)


def test_one_module_serves_many_threads_at_once(device):
    module = cuda(ANY_SIZE)
    images = [noise(1, 4 + n % 2, 8) + n for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(module, images * 3))
    assert_agrees(results, [rir.evaluate(ANY_SIZE, image) for image in images] * 3, 1e-5)


def test_the_callers_context_picks_the_card_and_is_left_as_it_was(stand_in):
    module = cuda(UP)
    assert ".target sm_90" in module.dump("ptx")
    module(X)
    with devices.find_device(1):
        module(X)
        assert stand_in.contexts == [1]
    assert [launch.ordinal for launch in stand_in.launches] == [0, 1]
    assert [(n, ".target sm_75" in ptx) for n, ptx in stand_in.modules.values()] == [(0, False), (1, True)]

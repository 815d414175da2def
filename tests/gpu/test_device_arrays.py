"""Calling a module on arrays that are on the device: streams, `out`, and several cards or libraries."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import resample_ir as rir
from resample_ir.ir.ops.pointwise import Mul
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.types import DType, Tensor
from tests.gpu.graphs import ADD, SCALED, TWO_KERNELS, UP, UP_SHAPE, X, cuda
from tests.gpu.libraries import CuPyImitation, TorchImitation
from tests.runtime.graphs import ANY_SIZE, RAMP
from tests.support.graphs import assert_agrees, build, noise

WAITS_AND_COPIES = {"cuStreamSynchronize", "cuCtxSynchronize", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"}


@pytest.mark.parametrize(
    "view",
    [lambda x: x[:, :9, :20], lambda x: x[:, 1:10, 1:21], lambda x: x[:, :20, 2:20:2].swapaxes(1, 2)],
    ids=["cropped", "off alignment", "transposed"],
)
def test_device_arrays_are_used_in_place_with_no_wait(arrays, calls, view):
    module, whole = cuda(TWO_KERNELS), noise(2, 24, 24)
    x = view(arrays.put(whole))
    result = module(x)
    assert isinstance(result, arrays.type)
    assert_agrees(arrays.get(result), rir.evaluate(TWO_KERNELS, view(whole)))
    launches = ["cuLaunchKernel"] * len(module.kernels)
    assert calls(lambda: module(x)) == ["cuCtxPushCurrent", *launches, "cuCtxPopCurrent"]


def test_each_alignment_has_a_plan_of_its_own(arrays):
    module, whole = cuda(ADD), noise(2, 9, 24)
    on_device = arrays.put(whole)
    for start in range(4):
        x, part = on_device[..., start : start + 20], whole[..., start : start + 20]
        assert_agrees(arrays.get(module(x, x)), 2 * part)


@pytest.mark.parametrize("dtype", [DType.BF16, DType.F16, DType.U8, DType.BOOL])
def test_tensors_keep_their_type_and_memory_format(tensors, dtype):
    x = (noise(2, 4, 5, 3) > 0).astype(dtype.numpy)
    result = rir.resize(tensors.put(x).permute(0, 3, 1, 2), scale=2, mode="nearest")
    assert result.is_cuda
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert_agrees(tensors.get(result), x.transpose(0, 3, 1, 2).repeat(2, 2).repeat(2, 3), 0)


def test_kernels_run_on_the_current_stream(arrays):
    module, x = cuda(TWO_KERNELS), arrays.put(0 * X)
    module(x)
    with arrays.on_another_stream():
        arrays.fill_late(x, X)
        assert_agrees(arrays.get(module(x)), rir.evaluate(TWO_KERNELS, X))


def test_a_host_input_beside_a_device_one_is_read_before_the_call_returns(arrays):
    y = X.copy()
    result = cuda(ADD)(arrays.put(X), y)
    y[...] = 0
    assert_agrees(arrays.get(result), 2 * X)


def test_values_that_set_shapes_may_be_anywhere(arrays, calls):
    module, x = cuda(SCALED), arrays.put(RAMP)
    assert arrays.get(module(x, np.float32([0.5]))).tolist() == [2, 6]
    assert not WAITS_AND_COPIES & set(calls(lambda: module(x, np.float32([0.5]))))
    assert arrays.get(module(x, arrays.put(np.float32([1.5])))).tolist() == [2, 2, 4, 6, 6, 8]
    assert arrays.get(module(x, np.float32([0.5]), gain=np.float32(-1))).tolist() == [-1, -3]


def test_a_live_param_is_read_where_it_lies(tensors, calls):
    weights = [torch.from_numpy(X)]
    graph = build(lambda e, x: e.add(Mul(), x, e.add(Param("w", Tensor.of(X), lambda: weights[0]))), X)
    module, x = cuda(graph), tensors.put(X)
    assert_agrees(tensors.get(module(x)), X * X)
    weights[0] = tensors.put(2 * X)
    assert_agrees(tensors.get(module(x)), 2 * X * X)
    assert not WAITS_AND_COPIES & set(calls(lambda: module(x)))
    assert_agrees(module(X), 2 * X * X)
    assert_agrees(rir.evaluate(rir.parse(str(graph)), X), 2 * X * X)


def test_a_tensor_that_requires_grad_is_refused_with_out(tensors):
    module = cuda(UP)
    with pytest.raises(rir.ResampleError, match='input "x" takes part in autograd'):
        module(tensors.put(X).requires_grad_(), out=module(tensors.put(X)))


def test_an_empty_result_launches_nothing(arrays, calls):
    module = cuda(ANY_SIZE)
    for x in (X[:0], arrays.put(X)[:0]):
        assert tuple(module(x).shape) == (0, 18, 40)
        assert "cuLaunchKernel" not in calls(lambda x=x: module(x))


def test_out_may_be_anywhere(arrays):
    module, expected = cuda(UP), rir.evaluate(UP, X)
    for x in (X, arrays.put(X)):
        on_host = np.zeros(UP_SHAPE, np.float32, "F")
        assert module(x, out=on_host) is on_host
        assert_agrees(on_host, expected)
        transposed = arrays.put(np.zeros((2, 52, 18), np.float32)).swapaxes(1, 2)
        assert module(x, out=transposed) is transposed
        assert_agrees(arrays.get(transposed), expected)


def test_out_may_start_off_alignment(arrays):
    block = arrays.put(np.zeros(18, np.float32))
    cuda(SCALED)(RAMP, np.float32([4]), out=block[1:17])
    assert arrays.get(block).tolist() == [0, *(2 * RAMP).repeat(4), 0]


def test_an_unusable_out_is_refused(arrays):
    module, block = cuda(UP), arrays.put(np.zeros((2, 18, 104), np.float32))
    fitting = arrays.put(np.zeros(UP_SHAPE, np.float32))
    for x, out, message in [
        (X, block, r"expected f32\[2, 18, 52\], got f32\[2, 18, 104\]"),
        (X, block[..., ::2], "gaps"),
        (X, np.broadcast_to(np.float32(0), UP_SHAPE), "read-only"),
        (X, (block, block), "1 output, not 2"),
        (fitting[:, :9, :20], fitting, "overlaps an input"),
    ]:
        with pytest.raises(rir.ResampleError, match=f"out: .*{message}"):
            module(x, out=out)
    assert not arrays.get(block).any()


def test_resize_and_warp_stay_on_the_device(arrays):
    x, matrix, flow = arrays.put(X), np.float32([[1, 0.1, 0.5], [0, 0.9, 1]]), noise(9, 20, 2)
    assert_agrees(arrays.get(rir.resize(x, (5, 33))), rir.resize(X, (5, 33)))
    for given in (matrix.tolist(), arrays.put(matrix)):
        assert_agrees(arrays.get(rir.warp(x, given)), rir.warp(X, matrix), 2e-5)
    assert_agrees(arrays.get(rir.warp(x[0], matrix[None])), rir.warp(X[0], matrix[None]), 2e-5)
    assert_agrees(arrays.get(rir.warp(x, flow=arrays.put(flow))), rir.warp(X, flow=flow), 2e-5)
    with pytest.raises(rir.ResampleError, match="warp: flow: it is on a GPU and x is not"):
        rir.warp(X, flow=arrays.put(flow))


def test_resize_and_warp_write_to_out(arrays):
    x, shift = arrays.put(X), [[[1, 0, 1], [0, 1, 0]]] * 2
    plane = X.reshape(-1, *X.shape[-2:])[0]
    for call, expected in [
        (partial(rir.resize, x, scale=2, mode="nearest"), X.repeat(2, -1).repeat(2, -2)),
        (partial(rir.warp, arrays.put(plane), shift), np.stack([np.pad(plane[:, 1:], [(0, 0), (0, 1)])] * 2)),
    ]:
        out = arrays.put(np.zeros_like(expected))
        assert call(out=out) is out
        assert np.array_equal(arrays.get(out), expected)
        assert np.array_equal(call(out=np.zeros_like(expected)), expected)
        with pytest.raises(rir.ResampleError, match="threads is for arrays on the host"):
            call(threads=1)
    for call in partial(rir.resize, X, scale=1), partial(rir.warp, X, np.eye(3)):
        with pytest.raises(rir.ResampleError, match="out: it is on a GPU and x is not"):
            call(out=x)


def test_a_nearest_warp_has_float64_coordinates(arrays):
    labels, step = np.arange(160, dtype=np.uint8)[None], 15 / 14 - 1e-11
    matrix, positions = np.array([[step, 0, -1], [0, 1, 0]]), np.arange(149) * step - 1
    grid = np.dstack([positions, np.zeros(149)])
    expected = np.floor(positions + 0.5).astype(int)[None] % 160
    assert (np.floor(np.float32(positions) + 0.5) % 160 != expected).any()
    for transform in {"matrix": matrix}, {"matrix": arrays.put(matrix)}, {"grid": arrays.put(grid)}:
        result = rir.warp(arrays.put(labels), **transform, size=(1, 149), mode="nearest", padding="wrap")
        assert np.array_equal(arrays.get(result), expected)


@pytest.mark.parametrize(("shape", "dtype"), [((9, 12, 4), np.uint8), ((9, 12), np.uint16)])
def test_pillows_alpha_and_sixteen_bits(arrays, shape, dtype):
    x = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    result = rir.resize(arrays.put(x), (5, 17), axes=(0, 1), mode="lanczos", like="pillow")
    assert np.array_equal(arrays.get(result), Image.fromarray(x).resize((17, 5), Image.Resampling.LANCZOS))


def test_a_channels_last_cupy_array_needs_axes(stand_in, monkeypatch):
    x = CuPyImitation(stand_in, monkeypatch).put(noise(9, 20, 3))
    for call in lambda: rir.resize(x, scale=2), lambda: rir.warp(x, np.eye(3)):
        with pytest.raises(rir.ResampleError, match="looks like channels"):
            call()


def test_a_cpu_module_points_to_the_cuda_target(arrays):
    with pytest.raises(rir.ResampleError, match=r'input "x": .*compile with target="cuda"'):
        rir.compile(UP)(arrays.put(X))
    with pytest.raises(rir.ResampleError, match=r'out: .*compile with target="cuda"'):
        rir.compile(UP)(X, out=arrays.put(np.zeros(UP_SHAPE, np.float32)))


def test_dumps_take_device_arrays(arrays):
    module = cuda(ANY_SIZE)
    assert module.dump("tile", {"x": arrays.put(X)}) == module.dump("tile", {"x": X})


def test_arrays_pick_their_own_card(imitation):
    module, far = cuda(ADD), imitation.put(X, ordinal=1)
    assert_agrees(imitation.get(module(far, far)), 2 * X)
    assert imitation.stand_in.launches[0].ordinal == 1
    with pytest.raises(rir.ResampleError, match='input "x" is on cuda:0 and input "y" is on cuda:1'):
        module(imitation.put(X), far)
    with pytest.raises(rir.ResampleError, match='input "x" is on cuda:1 and out is on cuda:0'):
        module(far, far, out=imitation.put(X))


def test_a_misaligned_device_array_is_refused(stand_in, monkeypatch):
    cupy = CuPyImitation(stand_in, monkeypatch)
    for offset, strides in [(2, (720, 80, 4)), (0, (900, 100, 5))]:
        x = cupy.wrap(np.ndarray(X.shape, X.dtype, cupy.allocate(2000, 0).view, offset, strides))
        with pytest.raises(rir.ResampleError, match=r'input "x": .*multiples of its item size, 4'):
            cuda(UP)(x)


def test_two_libraries_wait_for_each_other(stand_in, monkeypatch):
    first, second = TorchImitation(stand_in, monkeypatch), CuPyImitation(stand_in, monkeypatch)
    x, y = first.put(X), second.put(0 * X)
    with second.on_another_stream():
        second.fill_late(y, X)
        result = cuda(ADD)(x, y)
    assert not stand_in.pending
    assert_agrees(first.get(result), 2 * X)


def test_any_array_with_the_cuda_interface_is_read_and_written(stand_in):
    def exported(array, read_only=False, **fields):
        address = stand_in.reserve(array.nbytes)
        stand_in.enqueue(0, stream, lambda: stand_in.memory.write(address, array))
        fields = {
            "shape": array.shape,
            "typestr": "<f4",
            "data": (address, read_only),
            "stream": stream,
        } | fields
        return SimpleNamespace(__cuda_array_interface__=fields)

    module, stream = cuda(ADD), stand_in.new_stream()
    x, out = exported(X, read_only=True), exported(0 * X)
    assert module(x, X, out=out) is out
    assert stand_in.memory.read(out.__cuda_array_interface__["data"][0], X.nbytes) == (2 * X).tobytes()
    for y, given, message in [
        (X, None, "cannot be made as a SimpleNamespace; give out="),
        (X, exported(X, read_only=True), "read-only"),
        (exported(X, mask=x), out, "has a mask"),
        (exported(X, stream=0), out, "stream 0"),
    ]:
        with pytest.raises(rir.ResampleError, match=message):
            module(x, y, out=given)


def test_a_repeated_resize_or_warp_still_checks_and_follows_its_arguments(tensors):
    x, shift = tensors.put(X), np.float32([[1, 0, 1], [0, 1, 0]])
    for size, box in [((5, 7), (1, 1, 9, 8)), ((5, 7), (2, 0.5, 19, 9)), ((6, 7), (1, 1, 9, 8))] * 2:
        expected = rir.resize(X, size, box=box, like="pillow", axes=(1, 2))
        assert_agrees(tensors.get(rir.resize(x, size, box=box, like="pillow", axes=(1, 2))), expected)
    for size, box in [
        ((5, 7.0), (1, 1, 9, 8)),
        ((5, -7), (1, 1, 9, 8)),
        ((5, 7), (1, 1, 99, 8)),
        ((5, 7), (1, 1, 9)),
    ]:
        with pytest.raises(rir.ResampleError, match=r"^resize: "):
            rir.resize(x, size, box=box, like="pillow", axes=(1, 2))
    for matrix in shift, 2 * shift, shift / 2:
        for given in matrix, tensors.put(matrix):
            assert_agrees(tensors.get(rir.warp(x, given, fill=3)), rir.warp(X, matrix, fill=3), 2e-5)
    with pytest.raises(rir.ResampleError, match="matrix: it holds a number that is not finite"):
        rir.warp(x, shift * np.nan, fill=3)
    assert rir.warp(x, tensors.put(shift).requires_grad_(), fill=3).requires_grad

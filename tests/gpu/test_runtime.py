"""Calling a module for target cuda: arrays, streams, memory, and what is missing.

Tests that take `arrays` run with real torch and CuPy on a card, and with imitations on the stand-in.
"""

import gc
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import resample_ir as rir
from benchmarks import gpu as gpu_benchmark
from resample_ir.ir.expr import Symbol
from resample_ir.ir.hosts import to_numpy, to_torch
from resample_ir.ir.ops.pointwise import Add, Bounded, Mul
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.types import DType, Tensor, TensorType
from resample_ir.runtime import module as modules
from resample_ir.runtime.cuda import device as devices
from resample_ir.runtime.cuda import driver, kernels
from tests.compiler.helpers import assert_agrees, build, noise, resize
from tests.compiler.test_module import RAMP
from tests.compiler.test_module import SCALED as SCALED_TEXT

X = noise(2, 9, 20)
UP = build(lambda e, x: resize(e, x, {1: 18, 2: 52}), X)
UP_SHAPE = (2, 18, 52)
ADD = build(lambda e, x, y: e.add(Add(), x, y), X, X)
ANY_SIZE = build(
    lambda e, x: resize(e, x, {1: x.shape[1] * 2, 2: x.shape[2] * 2}),
    TensorType(DType.F32, (Symbol("n"), Symbol("h"), Symbol("w"))),
)
TWO_KERNELS = build(lambda e, x: resize(e, resize(e, x, {2: 31}), {2: 12}), X)
CHECKED = build(lambda e, x: e.add(Bounded(), x, e.scalar(3, DType.I64)), np.int64([0, 1]))
SCALED = rir.parse(SCALED_TEXT)
WAITS_AND_COPIES = {"cuStreamSynchronize", "cuCtxSynchronize", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync"}


def cuda(graph, **options):
    return rir.compile(graph, "cuda", **options)


class Imitation:
    """A library whose device arrays are views of the stand-in's memory."""

    def __init__(self, stand_in):
        self.stand_in, self.ordinal, self.stream, self.blocks = stand_in, 0, 0, []

    def allocate(self, size, ordinal):
        address = self.stand_in.reserve(size, ordinal)
        view = self.stand_in.memory.view(address, size)
        self.blocks.append(SimpleNamespace(ptr=address, view=view, ordinal=ordinal))
        return self.blocks[-1]

    def locate(self, pointer):
        """The device and the address of the byte that the host sees at `pointer`."""
        for block in self.blocks:
            if 0 <= (offset := pointer - block.view.ctypes.data) < len(block.view):
                return block.ordinal, block.ptr + offset
        return 0, 0

    def put(self, array, ordinal=0):
        view = np.ndarray(array.shape, array.dtype, self.allocate(array.nbytes, ordinal).view)
        view[...] = array
        return self.wrap(view)

    def get(self, array):
        view = self.unwrap(array)
        self.stand_in.drain(self.locate(view.ctypes.data)[0], self.stream)
        return view.copy(order="K")

    def fill_late(self, array, values):
        self.stand_in.enqueue(0, self.stream, lambda: np.copyto(self.unwrap(array), values))

    @contextmanager
    def on_another_stream(self):
        self.stream = self.stand_in.new_stream()
        yield
        self.stream = 0


class TorchImitation(Imitation):
    def __init__(self, stand_in, monkeypatch):
        super().__init__(stand_in)
        library = self

        class CudaTensor(torch.Tensor):
            is_cuda, is_cpu = True, False
            device = property(lambda self: torch.device("cuda", self.get_device()))

            def data_ptr(self):
                return library.locate(super().data_ptr())[1]

            def get_device(self):
                return library.locate(super().data_ptr())[0]

            def cpu(self):
                return to_torch(library.get(self))

        def empty_strided(shape, strides, *, dtype, device):
            size = dtype.itemsize * int(np.prod(shape))
            if not size:
                return torch.empty(shape, dtype=dtype).as_subclass(CudaTensor)
            flat = torch.from_numpy(self.allocate(size, device.index).view).view(dtype)
            return flat.as_strided(shape, strides).as_subclass(CudaTensor)

        self.type = CudaTensor
        monkeypatch.setattr(torch, "empty_strided", empty_strided)
        monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: self.stream, raising=False)

    def wrap(self, view):
        return to_torch(view).as_subclass(self.type)

    def unwrap(self, tensor):
        return to_numpy(tensor.as_subclass(torch.Tensor))


class CuPyImitation(Imitation):
    def __init__(self, stand_in, monkeypatch):
        super().__init__(stand_in)
        library = self

        class CuPyArray:
            __cuda_array_interface__ = None  # it has no bf16, so the attributes must be read instead

            def __init__(self, shape, dtype, memptr, strides):
                self.view = np.ndarray(shape, dtype, memptr.view, 0, strides)

            def __getattr__(self, name):
                ordinal, address = library.locate(self.view.ctypes.data)
                own = {"data": SimpleNamespace(ptr=address), "device": SimpleNamespace(id=ordinal)}
                return own[name] if name in own else getattr(self.view, name)

            def __getitem__(self, index):
                return library.wrap(self.view[index])

            def swapaxes(self, *axes):
                return library.wrap(self.view.swapaxes(*axes))

        @contextmanager
        def device(ordinal):
            self.ordinal = ordinal
            yield
            self.ordinal = 0

        functions = SimpleNamespace(
            Device=device,
            alloc=lambda size: self.allocate(size, self.ordinal),
            get_current_stream=lambda: SimpleNamespace(ptr=self.stream),
        )
        self.type = CuPyArray
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=functions))

    def wrap(self, view):
        array = object.__new__(self.type)
        array.view = view
        return array

    def unwrap(self, array):
        return array.view


class RealTorch:
    type = torch.Tensor

    def put(self, array):
        return to_torch(np.array(array)).cuda()

    def get(self, tensor):
        return to_numpy(tensor.cpu())

    def fill_late(self, tensor, values):
        values = self.put(values)
        torch.cuda._sleep(200_000_000)
        tensor.copy_(values)

    def on_another_stream(self):
        torch.cuda.synchronize()
        return torch.cuda.stream(torch.cuda.Stream())


class RealCuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        self.type, self.put = self.cupy.ndarray, self.cupy.array

    def get(self, array):
        return array.get()

    def fill_late(self, array, values):
        values = self.put(values)
        source = 'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 200000000;); }'
        self.cupy.RawKernel(source, "spin")((1,), (1,), ())
        array[...] = values

    def on_another_stream(self):
        self.cupy.cuda.Device().synchronize()
        return self.cupy.cuda.Stream(non_blocking=True)


@pytest.fixture
def tensors(device, monkeypatch):
    if device is None and not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    return TorchImitation(device, monkeypatch) if device else RealTorch()


@pytest.fixture(params=["torch", "cupy"])
def arrays(request, device, monkeypatch):
    if request.param == "torch":
        return request.getfixturevalue("tensors")
    return CuPyImitation(device, monkeypatch) if device else RealCuPy()


@pytest.fixture(params=[TorchImitation, CuPyImitation])
def imitation(request, stand_in, monkeypatch):
    return request.param(stand_in, monkeypatch)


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


# Without a GPU.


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

        child = multiprocessing.get_context("fork").Process(target=call)
        child.start()
        child.join(60)
        assert child.exitcode == 0

    module = cuda(UP)
    assert not stand_in.calls
    in_a_child(nullcontext())
    module(X)
    in_a_child(pytest.raises(rir.ResampleError, match=r"forked.*spawn"))


# Arrays on the host.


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


# Arrays on the device.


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


def test_a_tensor_that_requires_grad_draws_a_warning_with_out(tensors):
    module = cuda(UP)
    with pytest.warns(UserWarning, match='input "x" requires grad') as warnings:
        module(tensors.put(X).requires_grad_(), out=module(tensors.put(X)))
    assert warnings[0].filename == __file__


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


# Memory and failures.


def test_code_and_tables_go_to_the_device_once(imitation):
    module, stand_in = cuda(ANY_SIZE), imitation.stand_in
    for x in (X, noise(2, 11, 24), X):
        stand_in.calls.clear()
        module(imitation.put(x))
    cuda(ANY_SIZE)(X)
    assert stand_in.calls.index("cuLaunchKernel") == 1
    assert len(stand_in.modules) == 1


def test_old_plans_are_freed_but_not_under_running_kernels(imitation, monkeypatch):
    monkeypatch.setattr(modules, "_MOST_PLANS", 2)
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


# CUDA graphs.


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
    assert stand_in.allocations == tables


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
    module, x, out = cuda(UP), cupy.zeros(X.shape, X.dtype), cupy.zeros(UP_SHAPE, X.dtype)
    module(x, out=out)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        module(x, out=out)
        graph = stream.end_capture()
        x.set(X)
        graph.launch()
        assert_agrees(out.get(), rir.evaluate(UP, X))


# The benchmark.


def test_the_benchmark_writes_graphs_but_times_nothing_without_a_card(stand_in, tmp_path, capsys):
    stand_in.capabilities.clear()
    assert gpu_benchmark.main(["area_down", "--write-graphs", str(tmp_path)]) == 0
    assert cuda(rir.load(tmp_path / "area_down.rir")).kernels
    assert gpu_benchmark.main(["area_down", "--read-graphs", str(tmp_path)]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert "no NVIDIA GPU is visible" in printed.err


def test_the_benchmark_gives_no_mean_over_a_wrong_answer():
    right = gpu_benchmark.Outcome("area_down", {"resample_ir": 1, "eager": 8, "torch.compile": 2}, 1, 50, [])
    wrong = gpu_benchmark.Outcome("max_pool_3x3", {"eager": 8}, 1, 50, [])
    assert gpu_benchmark.row(right, bandwidth=100).endswith("| 2.00x | 0.0 | 50% |")
    assert "**2.00x** (target: 1.5x)" in next(gpu_benchmark.summary([right]))
    assert "none" in next(gpu_benchmark.summary([right, wrong]))

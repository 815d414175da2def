"""Split models and the `torch.compile` back end, on CUDA tensors."""

import copy

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.frontend.torch.aten.promotion import kernels_of_device
from resample_ir.frontend.torch.aten.table import convert
from resample_ir.torch_backend import backend
from tests.gpu.graphs import cuda
from tests.gpu.libraries import CuPyImitation
from tests.support.graphs import assert_agrees, build, noise

IMAGE = noise(1, 3, 12, 16)
SPLIT = rir.parse("""rir 1 import
graph net(%x: f32[1, 3, h, w]) {
  %0 = extern %x {dialect = "aten", operator = "cumsum.default", types = [f32[1, 3, h, w]], arguments = [
      {key = "self", value = "%0"}, {key = "dim", value = 1}]} : f32[1, 3, h, w]
  %1 = interpolate %0 {filter = linear, axes = [{axis = 3, size = 2 * w, scale = 2, coord = half_pixel}]}
      : f32[1, 3, h, 2 * w]
  %2 = extern %1 {dialect = "aten", operator = "cumsum.default", types = [f32[1, 3, h, 2 * w]], arguments = [
      {key = "self", value = "%0"}, {key = "dim", value = 1}]} : f32[1, 3, h, 2 * w]
  return %2
}""")


def expected(x):
    wider = F.interpolate(torch.from_numpy(x).cumsum(1), scale_factor=(1, 2), mode="bilinear")
    return wider.cumsum(1).numpy()


class Decoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 8, 3, padding=1), torch.nn.Conv2d(8, 2, 1)

    def forward(self, x):
        x = F.interpolate(self.first(x).relu(), scale_factor=2.0, mode="bilinear")
        return F.max_pool2d(self.second(x) + torch.eye(x.shape[2], x.shape[3], device=x.device), 3, 2, 1)


@pytest.fixture
def card(hardware, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def test_regions_take_turns_on_the_current_stream(tensors):
    module, x = cuda(SPLIT), tensors.put(0 * IMAGE)
    assert "PyTorch: cumsum" in str(module)
    tensors.run_networks()
    module(x)
    with tensors.on_another_stream():
        tensors.fill_late(x, IMAGE)
        result = module(x)
        assert result.is_cuda
        assert_agrees(tensors.get(result), expected(IMAGE))


def test_host_arrays_and_out(tensors):
    module, out = cuda(SPLIT), np.zeros((1, 3, 12, 32), np.float32)
    tensors.run_networks()
    assert_agrees(module(IMAGE), expected(IMAGE))
    assert module(torch.from_numpy(IMAGE)).is_cpu
    assert module(tensors.put(IMAGE), out=out) is out
    assert_agrees(out, expected(IMAGE))
    with pytest.raises(rir.ResampleError, match=r"out: expected f32\[1, 3, 12, 32\]"):
        module(IMAGE, out=np.zeros_like(IMAGE))


@pytest.fixture(scope="module")
def stored():
    """Export does not work once an imitation has changed torch, so this must come first."""
    convolution = torch.nn.Conv2d(3, 2, 1)
    return convolution, rir.parse(str(rir.from_torch(convolution, torch.from_numpy(IMAGE))))


def test_stored_weights_go_to_the_card_once(stored, tensors, monkeypatch):
    convolution, graph = stored
    module, x = cuda(graph), tensors.put(IMAGE)
    tensors.run_networks()
    module(x)
    monkeypatch.delattr("resample_ir.runtime.partitioned.tensors.to_torch")
    assert_agrees(tensors.get(module(x)), convolution(torch.from_numpy(IMAGE)).detach().numpy(), 2e-3)  # TF32


def test_onnxruntime_gets_copies(tensors):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 18]>
        g (float[1,3,12,16] x) => (float[1,3,96,128] y) <float[4] s = {1,1,8,8}> {
        t = LRN<size = 3>(x)  y = Resize<mode = "linear">(t, , s) }""")
    module = cuda(rir.from_onnx(model))
    tensors.run_networks()
    (wanted,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": IMAGE})
    assert_agrees(tensors.get(module(tensors.put(IMAGE))), wanted)


def test_another_librarys_array_is_refused(stand_in, monkeypatch):
    with pytest.raises(rir.ResampleError, match=r'input "x": "net" is split.*torch.as_tensor'):
        cuda(SPLIT)(CuPyImitation(stand_in, monkeypatch).put(IMAGE))


def test_a_split_model_dumps_without_a_card():
    assert ".entry" in cuda(SPLIT, arch="sm_90").dump("ptx", {"x": IMAGE})


HALF_ONLY_ON_A_GPU = {
    "aten._upsample_bicubic2d_aa.vec": (
        (1, 2, 20, 30),
        ([7, 9], False, None),
        lambda x: F.interpolate(x, (7, 9), mode="bicubic", antialias=True),
    ),
    "aten.avg_pool3d.default": ((1, 2, 4, 6, 8), ([2, 2, 2],), lambda x: F.avg_pool3d(x, 2)),
}


@pytest.mark.parametrize("target", HALF_ONLY_ON_A_GPU)
def test_a_gpu_has_kernels_for_more_types(device, target):
    shape, arguments, eager = HALF_ONLY_ON_A_GPU[target]
    x = noise(*shape, dtype=np.float16)
    with kernels_of_device(on_gpu=True):
        graph = build(lambda emit, x: convert(emit, target, [x, *arguments], {}), x)
    assert_agrees(cuda(graph)(x), eager(torch.from_numpy(x).float()).half().numpy(), 2**-10)


@pytest.mark.gpu
@pytest.mark.parametrize("target", HALF_ONLY_ON_A_GPU)
def test_a_model_on_a_card_has_its_types(card, target):
    shape, _, eager = HALF_ONLY_ON_A_GPU[target]
    x = torch.from_numpy(noise(*shape, dtype=np.float16)).cuda()
    torch.testing.assert_close(cuda(rir.from_torch(eager, x), strict=True)(x), eager(x), rtol=0, atol=2**-9)


@pytest.mark.gpu
@pytest.mark.parametrize("route", ["compile", "torch.compile"])
@pytest.mark.filterwarnings("error:PyTorch runs this graph")
def test_a_network_runs_and_trains_like_eager(card, route):
    model, x = Decoder().cuda(), torch.from_numpy(noise(4, 3, 96, 128)).cuda()
    twin = copy.deepcopy(model)
    if route == "compile":
        ours = cuda(rir.from_torch(model, x))
        assert "compiled: interpolate" in str(ours)
    else:
        torch.compiler.reset()
        ours = torch.compile(model, backend=backend)
    with torch.no_grad(), torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        torch.testing.assert_close(ours(x), twin(x))
    ours(x).square().mean().backward()
    twin(x).square().mean().backward()
    for mine, theirs in zip(model.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, theirs.grad, rtol=1e-3, atol=1e-5)

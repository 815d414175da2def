"""kornia's and MONAI's resampling compiles whole, from PyTorch and from exported ONNX."""

import pytest
import torch
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import resample_ir as rir
from benchmarks.library_models import Kornia, library_calls
from resample_ir.ir.types import DType
from resample_ir.tools.compare import compare, tolerance

CALLS = library_calls(side=48)
PASSES_OVER_MEMORY = {"kornia_resize": 2, "kornia_pyramid": 7}


def imported(route, model, inputs, folder, **shapes):
    if route == "torch":
        return rir.from_torch(model, inputs, **shapes)
    torch.onnx.export(model, inputs, folder / "m.onnx", dynamo=route == "onnx", opset_version=20, **shapes)
    return rir.load(folder / "m.onnx")


def assert_agrees(results, model, inputs):
    image = inputs[0].numpy()
    allowed = tolerance(DType.F32, image, other_coordinates=image.shape[2:])
    for result, expected in zip(tree_leaves(results), tree_leaves(model(*inputs)), strict=True):
        assert (report := compare(result.numpy(), expected.numpy(), allowed)), report


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["torch", "onnx", "legacy onnx"])
@pytest.mark.parametrize("name", CALLS)
def test_it_is_native_and_agrees(name, route, tmp_path):
    torch.manual_seed(0)
    model, inputs = CALLS[name]()
    graph = imported(route, model.eval(), inputs, tmp_path)
    module = rir.compile(graph, strict=True)
    _, others = CALLS[name]()
    assert_agrees(module(*others), model, others)
    assert_agrees(rir.evaluate(rir.parse(str(graph)), *others), model, others)
    if route == "torch":
        assert len(module.kernels) == PASSES_OVER_MEMORY.get(name, 1)
    if name in ("kornia_warp_affine", "kornia_rotate"):
        assert module.dump("fuse").count("= kernel") == 2, "the matrices take one prelude"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["torch", "onnx"])
def test_a_warp_serves_any_size(route, tmp_path):
    def inputs(*shape):
        return torch.rand(shape), torch.eye(2, 3) + 0.1 * torch.randn(shape[0], 2, 3)

    torch.manual_seed(0)
    model = Kornia("warp_affine", (20, 24)).eval()
    shapes = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, {0: Dim.DYNAMIC}]
    graph = imported(route, model, inputs(2, 3, 30, 40), tmp_path, dynamic_shapes=shapes)
    module = rir.compile(graph, strict=True)
    for others in (inputs(2, 3, 17, 55), inputs(5, 3, 64, 9)):
        assert_agrees(module(*others), model, others)

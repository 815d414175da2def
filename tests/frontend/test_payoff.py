"""A network is split only where that pays, whichever framework it comes from."""

import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import resample_ir as rir
from benchmarks.network_routes import traced_to_onnx
from benchmarks.runners import Job
from tests.frontend.torch.eager import ANY_SIZE, channels_last, noise, up

pytestmark = pytest.mark.usefixtures("real_borders")


class Between(nn.Module):
    """A function of a convolution's result, and then another convolution unless it `is_last`."""

    def __init__(self, function, is_last=False):
        super().__init__()
        self.function, self.first = function, nn.Conv2d(32, 32, 1)
        self.second = nn.Identity() if is_last else nn.Conv2d(32, 4, 1)

    def forward(self, x):
        return self.second(self.function(self.first(x)))


def excited(x):
    return x * F.adaptive_avg_pool2d(x, 1).sigmoid()


def pooled(x):
    return F.max_pool2d(x, 3, 2, 1)


def enlarged_by_half(x):
    return F.interpolate(x, scale_factor=1.5, mode="bilinear")


def graph_of(model, x, framework):
    if framework == "PyTorch":
        return rir.from_torch(torch.export.export(model, (x,)))
    return rir.from_onnx(onnx.load_from_string(traced_to_onnx(Job(model.eval(), (x,), 1))))


@pytest.mark.parametrize(
    ("model", "side", "paying"),
    [
        pytest.param(Between(excited), 128, [], id="global_pool"),
        pytest.param(Between(up), 4, [], id="tiny"),
        pytest.param(Between(pooled), 128, ["PyTorch"], id="pool"),
        pytest.param(Between(up), 128, ["PyTorch"], id="doubled"),
        pytest.param(Between(up, is_last=True), 128, ["PyTorch", "onnxruntime"], id="doubled_last"),
        pytest.param(Between(enlarged_by_half), 128, ["PyTorch", "onnxruntime"], id="not_by_a_whole_factor"),
    ],
)
@pytest.mark.parametrize("framework", ["PyTorch", "onnxruntime"])
@torch.no_grad()
def test_resampling_is_compiled_only_where_it_pays(model, side, paying, framework):
    x = noise(1, 32, side, side)
    module = rir.compile(graph_of(model, x, framework))
    assert bool(module.kernels) == (framework in paying)
    for text in (str(module), module.dump("fuse")):
        assert ("would gain less than its borders cost" in text) == (framework not in paying)
    torch.testing.assert_close(module(x), model(x), atol=1e-4, rtol=0)


def test_pytorch_is_quicker_with_the_channels_last():
    model, x = Between(up), noise(1, 32, 32, 32)
    assert [bool(rir.compile(graph_of(model, y, "PyTorch")).kernels) for y in (x, channels_last(x))] == [
        True,
        False,
    ]


def test_a_model_without_externs_is_compiled_whole():
    assert rir.compile(rir.from_torch(excited, noise(1, 2, 3, 3)), strict=True).kernels


def test_strict_blames_only_what_cannot_be_compiled():
    with pytest.raises(rir.ResampleError) as caught:
        rir.compile(rir.from_torch(Between(up), noise(1, 32, 4, 4)), strict=True)
    assert "conv2d" in str(caught.value)
    assert "upsample" not in str(caught.value)


def test_a_size_that_is_not_fixed_counts_as_a_usual_one():
    assert rir.compile(rir.from_torch(Between(up), noise(1, 32, 4, 4), ANY_SIZE)).kernels


def test_a_form_that_onnxruntime_gets_wrong_is_never_handed_to_it():
    """It ignores the roi of an axis whose length is kept."""
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        g (float[1,1,1,5] x) => (float[1,1,1,5] y)
        <float[8] roi = {0,0,0,0,1,1,1,0.5}, int64[4] n = {1,1,1,5}> {
        t = Erf(x)
        y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">(t, roi, , n) }""")
    x = noise(1, 1, 1, 5)
    expected = F.interpolate(x.erf()[..., :3], (1, 5), mode="bilinear", align_corners=True)
    torch.testing.assert_close(rir.compile(rir.from_onnx(model))(x), expected)


def test_the_pieces_of_a_split_make_no_region():
    def shuffled(x):
        return torch.cat(x.chunk(2, 1)[::-1], 1)

    assert "compiled" not in str(rir.compile(rir.from_torch(Between(shuffled), noise(1, 32, 8, 8))))

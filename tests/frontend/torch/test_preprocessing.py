"""Libraries' own preprocessing, as it stands, at any size."""

import numpy as np
import pytest
import torch
from torch.export import Dim
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.models import ResNet18_Weights
from torchvision.transforms import v2

import resample_ir as rir
from resample_ir.ir.cases import each_case
from tests.frontend.torch.eager import TOLERANCE, noise

# Around a target of 32 and a crop of 28.
SIZES = [(40, 60), (61, 39), (50, 50), (32, 32), (32, 47), (45, 32), (28, 28), (20, 50), (33, 17), (9, 11)]
SIZES += [(5, 300), (200, 6)]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
CORNERS = [[0, 0], [30, 0], [30, 30], [0, 30]], [[2, 3], [28, 1], [27, 29], [1, 25]]


def image(height, width):
    return noise(3, height, width, dtype=torch.uint8)


def decoded(height, width):
    """With its channels innermost, as `decode_jpeg` gives it."""
    return noise(height, width, 3, dtype=torch.uint8).permute(2, 0, 1)


def floats(height, width):
    return noise(3, height, width)


@pytest.fixture
def check(tmp_path):
    def check(transform, make=image, sizes=SIZES, atol=lambda size: 0, length=Dim.DYNAMIC):
        graph = rir.from_torch(transform, (make(40, 60),), ({1: length, 2: length},))
        (module := rir.compile(graph, strict=True)).save(tmp_path / "m.rirm")
        loaded = rir.load_module(tmp_path / "m.rirm")
        for size in sizes:
            expected = transform(x := make(*size))
            expected = tuple(expected.values()) if hasattr(expected, "keys") else (expected,)
            for run in (module, loaded):
                results = results if isinstance(results := run(x), tuple) else (results,)
                for result, wanted in zip(results, expected, strict=True):
                    np.testing.assert_allclose(result, wanted, 0, atol(size), err_msg=str(size), strict=True)
        return graph

    return check


def normalized(size):
    return TOLERANCE[torch.float32] / min(STD)


def assert_is_one_kernel_of_fixed_shape(graph):
    assert graph.outputs[0].type.is_fixed
    assert {len(rir.compile(case).kernels) for case in each_case(graph)} == {1}


def test_the_classification_preset(check):
    # It resizes in floats and rounds to bytes, so a sum that lies on a tie may go either way.
    preset = ResNet18_Weights.DEFAULT.transforms(resize_size=32, crop_size=28)
    assert_is_one_kernel_of_fixed_shape(check(preset, decoded, atol=lambda size: 1.001 / 255 / min(STD)))


def test_timm(check):
    from timm.data import create_transform

    check(create_transform(28), floats, atol=normalized)


def test_v2_resize_of_a_decoded_image(check):
    steps = [v2.ToImage(), v2.Resize((32, 32)), v2.Pad(2)]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    check(v2.Compose(steps), decoded, atol=normalized)


def test_v2_resize_of_a_mask(check):
    check(v2.Resize(32), lambda *size: tv_tensors.Mask(image(*size)))


def test_v2_center_crop_pads_a_small_image(check):
    check(v2.CenterCrop(28), sizes=[*SIZES, (28, 9), (9, 28), (1, 1)])


def test_v1_pad(check):
    check(v1.Pad([1, 2, 3, 4], padding_mode="reflect"))


@pytest.mark.parametrize("library", [v1, v2], ids=["v1", "v2"])
def test_warps(check, library):
    def warps(x):
        functions, bilinear = library.functional, library.InterpolationMode.BILINEAR
        return {
            "rotated": functions.rotate(x, 30.0, bilinear),
            "sheared": functions.affine(x, 10.0, [2, 3], 1.1, [4.0, 0.0], bilinear, [0.5], [3, 4]),
            "in_perspective": functions.perspective(x, *CORNERS),
        }

    # The bound of docs/reference/pytorch.md for a computed grid, on values that range over 2.
    check(warps, floats, atol=lambda size: TOLERANCE[torch.float32] + 2**-22 * sum(size) * 2)


def test_a_rotation_that_expands_has_eagers_size():
    def turned(x):
        return v2.functional.rotate(x, 30.0, expand=True)

    x = image(40, 60)
    assert rir.from_torch(turned, (x,)).outputs[0].shape == turned(x).shape
    module = rir.compile(rir.from_torch(turned, (x,), ({1: Dim.DYNAMIC, 2: Dim.DYNAMIC},)))
    for other in (x, image(33, 21)):
        assert module(other).shape == turned(other).shape


def test_quarter_turns(check):
    check(lambda x: {str(angle): v2.functional.rotate(x, angle, expand=True) for angle in (90, 180, 270)})


def processor(name, **settings):
    import transformers

    process = getattr(transformers, f"{name}ImageProcessor")(**settings)
    return lambda image: process(image, return_tensors="pt")


# A width of 3 or 4 might be the channels, which adds ways that only log a warning.
WIDER_THAN_CHANNELS = Dim.DYNAMIC(min=5)


def test_vit(check):
    check(processor("ViT", size={"height": 32, "width": 32}), sizes=[*SIZES, (9, 3), (1, 1)], atol=normalized)


def test_clip(check):
    clip = processor("CLIP", size={"shortest_edge": 32}, crop_size={"height": 28, "width": 28})
    assert_is_one_kernel_of_fixed_shape(check(clip, atol=normalized, length=WIDER_THAN_CHANNELS))


def test_detr(check):
    detr = processor("Detr", size={"shortest_edge": 32, "longest_edge": 53})
    check(detr, sizes=[*SIZES, (20, 53), (53, 20)], atol=normalized, length=WIDER_THAN_CHANNELS)


def test_qwen2_vl(check):
    qwen = processor("Qwen2VL", size={"shortest_edge": 56 * 56, "longest_edge": 84 * 84})
    sizes = [*SIZES[:6], (56, 56), (56, 84), (84, 56), (84, 84), (112, 140), (150, 97), (30, 160)]
    check(qwen, sizes=sizes, atol=normalized, length=Dim.DYNAMIC(min=30, max=160))

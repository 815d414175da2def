"""torchvision's networks, with random weights: alone, and between their pre- and post-processing."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from benchmarks.workloads import Builder, Function, Workload

Finish = Callable[[Tensor, Tensor], Tensor]  # from one of a network's results and the photo


class Network(nn.Module):
    """One of torchvision's, with its results in a tuple."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(tree_leaves(self.network(image)))


class Pipeline(Network):
    """From a photo's interleaved bytes to what a user wants to know of it."""

    def __init__(self, network: nn.Module, side: int | None, finish: Finish) -> None:
        super().__init__(network)
        self.side, self.finish = side, finish
        self.mean, self.deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(
            2, 3, 1, 1
        )

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        image = photo.permute(0, 3, 1, 2).contiguous().float() / 255
        if self.side:  # a detector resizes and normalizes for itself
            image = (
                F.interpolate(image, (self.side, self.side), mode="bilinear") - self.mean
            ) / self.deviation
        return tuple(self.finish(x, photo) for x in super().forward(image))


def _probabilities(scores: Tensor, photo: Tensor) -> Tensor:
    return scores.softmax(1)


def scores_of_pixels(scores: Tensor, photo: Tensor) -> Tensor:
    return F.interpolate(scores, photo.shape[1:3], mode="bilinear")


def _labels(scores: Tensor, photo: Tensor) -> Tensor:
    return scores_of_pixels(scores, photo).argmax(1)


def _unchanged(result: Tensor, photo: Tensor) -> Tensor:
    return result


def _by_name(name: str, side: int, **options: Any) -> nn.Module:
    from torchvision.models import get_model

    return _settled(get_model(name, **options), side)


def _segmenter(side: int, is_tiny: bool) -> nn.Module:
    from torchvision.models import _utils, mobilenet_v3_small, segmentation

    if not is_tiny:
        return _by_name("lraspp_mobilenet_v3_large", side, weights_backbone=None)
    backbone = _utils.IntermediateLayerGetter(mobilenet_v3_small().features, {"1": "low", "2": "high"})
    return _settled(segmentation.LRASPP(backbone, 16, 24, num_classes=21, inter_channels=8), side)


def _pyramid(side: int, width: int) -> nn.Module:
    from torchvision.models.detection.backbone_utils import BackboneWithFPN
    from torchvision.models.resnet import BasicBlock, ResNet

    levels = {f"layer{number + 1}": str(number) for number in range(4)}
    return _settled(BackboneWithFPN(ResNet(BasicBlock, [1] * 4), levels, [64, 128, 256, 512], width), side)


def _detector(side: int, width: int) -> nn.Module:
    from torchvision.models.detection import MaskRCNN

    limits = {"rpn_post_nms_top_n_test": side // 4, "box_detections_per_img": side // 32}
    detector: nn.Module = MaskRCNN(_pyramid(side, width), 3, min_size=side * 3 // 4, max_size=side, **limits)
    return detector


@torch.no_grad()
def _settled(network: nn.Module, side: int) -> nn.Module:
    """With statistics that suit its weights. Without them its values would fade to nothing, or explode."""
    for layer in network.eval().modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1
    network(torch.randn(2, 3, side, side))
    return network.eval()


def zoo(side: int = 224, is_tiny: bool = False) -> dict[str, Builder]:
    """Tests ask for tiny backbones. Each framework's own tool quantizes the "_int8" ones."""
    lraspp, width = partial(_segmenter, side, is_tiny), 8 if is_tiny else 64
    googlenet = partial(_by_name, "googlenet", side, aux_logits=False, init_weights=False)
    networks: dict[str, tuple[Callable[[], nn.Module], Finish]] = {
        "efficientnet_b0": (partial(_by_name, "efficientnet_b0", side), _probabilities),
        "mobilenet_v3": (partial(_by_name, "mobilenet_v3_small", side), _probabilities),
        "googlenet": (googlenet, _probabilities),
        "lraspp": (lraspp, _labels),
        "lraspp_int8": (lraspp, _labels),
        "resnet_fpn": (partial(_pyramid, side, width), _unchanged),
        "mask_rcnn": (partial(_detector, side, width), _unchanged),
    }

    def alone(name: str) -> Workload:
        return Network(networks[name][0]()), (torch.rand(1, 3, side, side),)

    def from_photo(name: str) -> Workload:
        build, finish = networks[name]
        photo = torch.randint(0, 256, (1, side * 15 // 7, side * 20 // 7, 3), dtype=torch.uint8)
        return Pipeline(build(), None if name == "mask_rcnn" else side, finish), (photo,)

    return {name: partial(alone, name) for name in networks} | {
        f"photo_{name}": partial(from_photo, name) for name in networks
    }


def roi_align(count: int = 300) -> Workload:
    """Faster R-CNN's second stage, on one level of an 800 by 1088 image."""
    from torchvision import ops

    corners, sides = torch.rand(count, 2) * torch.tensor([800, 500]), 32 + 256 * torch.rand(count, 2)
    boxes = torch.cat([torch.zeros(count, 1), corners, corners + sides], 1)
    pool = partial(ops.roi_align, output_size=7, spatial_scale=1 / 16, sampling_ratio=2)
    return Function(pool), (torch.randn(1, 256, 50, 68), boxes)

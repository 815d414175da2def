"""The jobs that are more than one call of `resize` or `warp`, as PyTorch functions and as ONNX models."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import Tensor

from benchmarks.everyday.jobs import Job
from resample_ir.ir.types import Array

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
YUV_TO_RGB = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]], np.float32)  # BT.601


def torch_model(job: Job) -> Callable[..., Tensor]:
    if job.op == "pyramid":
        return _pyramid(job)
    if job.op.startswith("nv12"):
        return _nv12(job) if job.op == "nv12" else partial(_nv12_to_network, job.size)
    if job.op.startswith("mean"):
        return lambda x: F.adaptive_avg_pool2d(x, 1)
    mode = "nearest" if job.mode == "nearest" else "trilinear" if job.op == "volume" else "bilinear"
    return lambda x: F.interpolate(x, job.size, mode=mode)


def _pyramid(job: Job) -> Callable[[Tensor], Tensor]:
    gauss = torch.tensor([1.0, 4, 6, 4, 1]) / 16
    weight = torch.outer(gauss, gauss).expand(job.channels, 1, 5, 5).contiguous()

    def pyramid(image: Tensor) -> Tensor:
        planes = image.reshape(1, *job.source, job.channels).permute(0, 3, 1, 2).float()
        small = F.conv2d(F.pad(planes, (2, 2, 2, 2), "reflect"), weight, stride=2, groups=job.channels)
        return small.round().to(torch.uint8)[0].permute(1, 2, 0).contiguous()

    return pyramid


def _nv12(job: Job) -> Callable[[Tensor, Tensor], Tensor]:
    (height, width), (of_y, of_u, of_v) = job.source, (torch.tensor(column) for column in YUV_TO_RGB.T)

    def nv12(y: Tensor, uv: Tensor) -> Tensor:
        u, v = F.interpolate(uv.permute(2, 0, 1)[None], scale_factor=(1.0, 2.0))[0].float() - 128
        luma = y.reshape(height // 2, 2, width, 1).float() - 16
        colours: Tensor = luma * of_y + u[:, None, :, None] * of_u + v[:, None, :, None] * of_v
        return colours.clamp(0, 255).round().to(torch.uint8).reshape(height, width, 3)

    return nv12


def _nv12_to_network(size: tuple[int, ...], y: Tensor, uv: Tensor) -> Tensor:
    luma = (F.interpolate(y[None, None].float(), size, mode="bilinear")[0, 0] - 16) * 1.164
    u, v = (x - 128 for x in F.interpolate(uv.permute(2, 0, 1)[None].float(), size, mode="bilinear")[0])
    colours = luma + 1.596 * v, luma - 0.391 * u - 0.813 * v, luma + 2.018 * u
    return torch.stack(
        [(x.clamp(0, 255) / 255 - m) / d for x, m, d in zip(colours, MEAN, DEVIATION, strict=True)]
    )


def onnx_model(job: Job, inputs: Sequence[Array]) -> onnx.ModelProto:
    names, constants = ["x", "boxes", "batch"][: len(inputs)], []
    if job.op == "roi_align":
        height, width = job.size
        node = helper.make_node(
            "RoiAlign", names, ["y"], output_height=height, output_width=width, sampling_ratio=2
        )
    elif job.op.startswith("mean"):
        node = helper.make_node("GlobalAveragePool", names, ["y"])
    else:
        constants = [numpy_helper.from_array(np.array([*inputs[0].shape[:2], *job.size]), "sizes")]
        node = helper.make_node("Resize", ["x", "", "", "sizes"], ["y"], mode=job.mode)
        if job.mode == "nearest":
            rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            node.attribute.extend(helper.make_attribute(*rule) for rule in rules.items())
    typed = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=True)
    ]
    result = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * inputs[0].ndim)
    graph = helper.make_graph([node], "job", typed, [result], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)

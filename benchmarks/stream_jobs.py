"""What each stream does to one image."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias, cast

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

import resample_ir as rir
from benchmarks.everyday.jobs import Job
from benchmarks.runners import Call
from resample_ir.ir.types import Array

_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)
_DEVIATION = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)


class Calls(NamedTuple):
    ours: Call
    peers: dict[str, Call]  # the first one's answer is the right one
    byte_error: int = 0
    resize: tuple[Job, Array] | None = None  # the call as an everyday job and its input, for more peers


StreamJob: TypeAlias = Callable[[Array, np.random.Generator], Calls]


def _as_job(image: Array, filter: str, size: tuple[int, ...]) -> tuple[Job, Array]:
    return Job("resize", filter, "uint8", 3, image.shape[:2], size), np.ascontiguousarray(image)


def _torch_resize(image: Array, size: tuple[int, ...], mode: str) -> Call:
    batch = torch.from_numpy(image).permute(2, 0, 1)[None]
    return lambda: F.interpolate(batch, size, mode=mode, antialias=True)[0].permute(1, 2, 0)


def _pillow_resize(image: Array, size: tuple[int, ...], mode: Image.Resampling) -> Call:
    picture, (height, width) = Image.fromarray(image), size
    return lambda: picture.resize((width, height), mode)


def _square(threads: int, image: Array, generator: np.random.Generator) -> Calls:
    return Calls(
        lambda: rir.resize(image, (224, 224), axes=(0, 1), threads=threads, like="opencv"),
        {"opencv": lambda: cv2.resize(image, (224, 224))},
        resize=_as_job(image, "linear", (224, 224)),
    )


def _short_side(threads: int, image: Array, generator: np.random.Generator) -> Calls:
    size = tuple(256 * length // min(image.shape[:2]) for length in image.shape[:2])
    return Calls(
        lambda: rir.resize(image, size, axes=(0, 1), threads=threads, mode="cubic", like="pillow"),
        {
            "pillow": _pillow_resize(image, size, Image.Resampling.BICUBIC),
            "eager": _torch_resize(image, size, "bicubic"),
        },
        resize=_as_job(image, "aa_cubic", size),
    )


def _random_crop(threads: int, image: Array, generator: np.random.Generator) -> Calls:
    top, left, bottom, right = generator.integers(1, 100, 4)
    crop = image[top:-bottom, left:-right]
    return Calls(
        lambda: rir.resize(crop, (224, 224), axes=(0, 1), threads=threads, antialias=True),
        {
            "eager": _torch_resize(crop, (224, 224), "bilinear"),
            "pillow": _pillow_resize(crop, (224, 224), Image.Resampling.BILINEAR),
        },
        resize=_as_job(crop, "aa_linear", (224, 224)),
    )


def _random_affine(threads: int, image: Array, generator: np.random.Generator) -> Calls:
    matrix = cv2.getRotationMatrix2D((112, 112), generator.uniform(-30, 30), generator.uniform(0.8, 1.5))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return Calls(
        lambda: rir.warp(image, matrix, size=(224, 224), axes=(0, 1), threads=threads),
        {"opencv": lambda: cv2.warpAffine(image, matrix, (224, 224), flags=flags)},
        byte_error=1,
    )


def _classify(image: Tensor) -> Tensor:
    shortest = cast(int, torch.sym_min(*image.shape[:2]))
    height, width = (256 * length // shortest for length in image.shape[:2])
    small: Tensor = F.interpolate(
        image.permute(2, 0, 1)[None], (height, width), mode="bilinear", antialias=True
    )[0]
    centre = small.narrow(1, (height - 224) // 2, 224).narrow(2, (width - 224) // 2, 224)
    return (centre / 255 - _MEAN) / _DEVIATION


def _letterbox(image: Tensor) -> Tensor:
    longest = cast(int, torch.sym_max(*image.shape[:2]))
    height, width = (640 * length // longest for length in image.shape[:2])
    small = F.interpolate(image.permute(2, 0, 1)[None], (height, width), mode="bilinear")[0]
    return F.pad(small, (0, 640 - width, 0, 640 - height), value=114) / 255


def _compiled(model: Callable[[Tensor], Tensor], threads: int) -> StreamJob:
    example = torch.zeros(375, 500, 3, dtype=torch.uint8)
    free = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    module = rir.compile(rir.from_torch(model, (example,), (free,)), threads=threads)
    return lambda image, _: Calls(lambda: module(image), {"eager": lambda: model(torch.from_numpy(image))})


# Each takes a count of threads.
STREAMS: dict[str, Callable[[int], StreamJob]] = {
    "square": partial(partial, _square),
    "short_side": partial(partial, _short_side),
    "random_crop": partial(partial, _random_crop),
    "random_affine": partial(partial, _random_affine),
    "classify": partial(_compiled, _classify),
    "letterbox_640": partial(_compiled, _letterbox),
}

"""Pillow, on mode F planes or RGB images. It has no threads of its own, so ours share the planes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image, Resampling, Transform, fromarray
from PIL.ImageFilter import MaxFilter

from benchmarks.models import AffineWarp, MaxPool, Resize, Size
from benchmarks.peers.glue import pixel_matrices
from benchmarks.peers.image_libraries import Box, image_by_image, resizing_ways
from benchmarks.runners import Job, Way
from resample_ir.ir.types import Array

_FILTERS = {
    "nearest": Resampling.NEAREST,
    "bilinear": Resampling.BILINEAR,
    "bicubic": Resampling.BICUBIC,
    "area": Resampling.BOX,
}


@dataclass
class _Pillow:
    threads: int

    def wrap(self, pixels: Array) -> Image:
        return fromarray(np.ascontiguousarray(pixels))

    def unwrap(self, image: Image) -> Array:
        return np.asarray(image)

    def float_parts(self, image: Image, box: Box) -> list[Image]:
        part = image if box == (0, 0, *image.size) else image.crop(box)
        return [band.convert("F") for band in part.split()]

    def resizer(self, model: Resize, box: Box, size: Size) -> Callable[[Image], Image]:
        height, width = size
        if model.mode == "bilinear" and not model.antialias and box == (0, 0, 2 * width, 2 * height):
            return lambda image: image.reduce(2)  # `resize` always antialiases
        resampling = _FILTERS[model.mode]
        return lambda image: image.resize((width, height), resampling, box)


def ways(job: Job) -> list[Way]:
    library, model = _Pillow(job.threads), job.model
    height, width = job.reference.shape[-2:]
    match model:
        case MaxPool(dilation=1) if model.window == 2 * model.padding + 1:
            stride, maximum = model.stride, MaxFilter(model.window)
            pick = (stride, 0, (1 - stride) / 2, 0, stride, (1 - stride) / 2)
            return image_by_image(
                library,
                job,
                lambda x, _: x.filter(maximum).transform((width, height), Transform.AFFINE, pick),
            )
        case AffineWarp() if job.reference.ndim == 4:
            # Pillow does not blend with the zeros around an image, so a ring of them is added.
            source, ring = job.arrays[0].shape[2:], [0, 0, 1]
            matrices = (pixel_matrices(job.arrays[1], source, (height, width)) + ring).reshape(-1, 6).tolist()

            def warp(x: Image, entry: int) -> Image:
                padded = x.crop((-1, -1, x.width + 1, x.height + 1))
                return padded.transform(
                    (width, height), Transform.AFFINE, matrices[entry], Resampling.BILINEAR
                )

            return image_by_image(library, job, warp)
    return resizing_ways(library, job)

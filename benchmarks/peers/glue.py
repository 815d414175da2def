"""The NumPy that goes around an image library's calls in the pipelines."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from benchmarks.models import Letterbox, Preprocess, Size
from resample_ir.ir.types import Array

Finish: TypeAlias = Callable[[Sequence[Array]], Array]  # from resized planes to the pipeline's result


def planes_of(image: Array) -> list[Array]:
    return [image] if image.ndim == 2 else list(image.transpose(2, 0, 1))


def normalizer(model: Preprocess) -> Finish:
    mean, std = model.mean.numpy().ravel(), model.std.numpy().ravel()
    gains, offsets = 1 / (255 * std), mean / std

    def normalize(planes: Sequence[Array]) -> Array:
        result = np.empty((1, len(planes), *planes[0].shape), np.float32)
        for plane, target, gain, offset in zip(planes, result[0], gains, offsets, strict=True):
            np.multiply(plane, gain, out=target)
            target -= offset
        return result

    return normalize


def framer(model: Letterbox) -> Finish:
    (height, width), bar = model.size, model.bar

    def frame(planes: Sequence[Array]) -> Array:
        result = np.empty((1, len(planes), height + 2 * bar, width), np.float32)
        result[:, :, :bar] = result[:, :, bar + height :] = model.grey / 255
        for plane, target in zip(planes, result[0], strict=True):
            np.multiply(plane, np.float32(1 / 255), out=target[bar : bar + height])
        return result

    return frame


def running_argmax(planes: Iterable[Array]) -> Array:
    """For up to 256 planes. It is several times faster than `argmax` along the first axis of their stack."""
    remaining = iter(planes)
    best = next(remaining).copy()
    labels = np.zeros(best.shape, np.uint8)
    for label, plane in enumerate(remaining, 1):
        np.maximum(labels, (plane > best).view(np.uint8) * np.uint8(label), out=labels)
        np.maximum(best, plane, out=best)
    return labels.astype(np.int64)[None]


def pixel_matrices(theta: Array, source: Size, target: Size) -> Array:
    """`affine_grid`'s matrices as maps from output to input positions, where pixel 0 spans 0 to 1."""
    (source_height, source_width), (height, width) = source, target
    to_unit = np.array([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1]])
    half = np.array([[source_width / 2], [source_height / 2]])
    matrices: Array = half * (theta @ to_unit + [0, 0, 1])
    return matrices

"""OpenCV, with NumPy where it needs it. Where it lacks a filter, it gets the one that its users reach for."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import cv2
import numpy as np

from benchmarks.models import (
    AffineWarp,
    AveragePool,
    FlowWarp,
    InFloat32,
    Letterbox,
    MaxPool,
    Merge,
    Preprocess,
    Resize,
    Segment,
    Size,
)
from benchmarks.peers import glue
from benchmarks.peers.sharing import shared_map
from benchmarks.runners import Call, Job, Way
from resample_ir.ir.types import Array

# Writes one image's result into its second argument. Any further ones belong to that image's batch entry.
Step: TypeAlias = Callable[..., object]

_FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}
_INVERSE_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def ways(job: Job) -> list[Way]:
    own_threads = partial(cv2.setNumThreads, job.threads)
    model = job.model.op if isinstance(job.model, InFloat32) else job.model
    x = job.arrays[0]
    if calls := _pipeline(model, x, job.reference.shape):
        return [Way(call, configure=own_threads) for call in calls]
    steps = _steps(model, x.shape[2:], job.reference.shape[2:])
    if x.dtype.itemsize == 2 and not (isinstance(model, Resize) and model.mode == "nearest"):
        # It filters neither half type, and its Python binding has no bf16 to convert.
        steps = list(map(_through_float32, steps)) if x.dtype == np.float16 else []
    found = []
    for step in steps:
        found.append(Way(_image_by_image(job, model, step, 1), configure=own_threads))
        if job.threads > 1 and len(_images(x, _interleaved(x))) > 1:
            # Its own threads split one image at a time, and leave a small one whole.
            shared = _image_by_image(job, model, step, job.threads)
            found.append(Way(shared, configure=partial(cv2.setNumThreads, 1)))
    return found


def _steps(model: object, source: Size, target: Size) -> list[Step]:
    match model:
        case Resize(mode="trilinear", align_corners=None | False):
            return [_resize_volume]
        case _ if len(source) != 2:
            return []
        case Resize():
            return [_resizer(model, source, target)]
        case MaxPool():
            return [_max_pool(model)]
        case AveragePool():
            return [_average_pool(model)]
        case AffineWarp():
            return [lambda x, out, matrix: cv2.warpAffine(x, matrix, target[::-1], out, _INVERSE_LINEAR)]
        case FlowWarp():
            return [
                lambda x, out, at: cv2.remap(x, at[0], at[1], cv2.INTER_LINEAR, out, cv2.BORDER_REPLICATE)
            ]
        case Merge():
            return [_merge]
    return []


def _interleaved(x: Array) -> bool:
    return x.ndim == 4 and not x.flags.c_contiguous


def _images(x: Array, interleaved: bool) -> Array:
    """A view of `x` as a stack of HWC images or of planes."""
    return x.transpose(0, 2, 3, 1) if interleaved else x.reshape(-1, *x.shape[2:])


def _image_by_image(job: Job, model: object, step: Step, threads: int) -> Call:
    x, shape = job.arrays[0], job.reference.shape
    interleaved = _interleaved(x)
    images = list(_images(x if x.dtype.kind in "uf" else x.view(np.uint16), interleaved))
    stack_shape = _images(job.reference, interleaved).shape
    per_entry = len(images) // len(x)
    operands = _operands(job, model, interleaved)

    def call() -> Array:
        stack = np.empty(stack_shape, images[0].dtype)
        if not operands:
            shared_map(lambda n: step(images[n], stack[n]), len(images), threads)
        else:
            values = operands()
            divisor = 1 if len(values) == len(images) else per_entry
            shared_map(lambda n: step(images[n], stack[n], values[n // divisor]), len(images), threads)
        return (stack.transpose(0, 3, 1, 2) if interleaved else stack.reshape(shape)).view(x.dtype)

    return call


def _operands(job: Job, model: object, interleaved: bool) -> Callable[[], Array] | None:
    """What makes a step's third arguments from the job's second input. That is a part of each call."""
    source, target = job.arrays[0].shape[2:], job.reference.shape[2:]

    def matrices() -> Array:
        matrices = glue.pixel_matrices(job.arrays[1], source, target)
        matrices[:, :, 2] += (matrices[:, :, 0] + matrices[:, :, 1] - 1) / 2  # OpenCV's centres are whole
        return matrices

    match model:
        case AffineWarp():
            return matrices
        case FlowWarp():
            positions = np.indices(source, np.float32)[::-1].copy()
            return lambda: np.add(positions, job.arrays[1], dtype=np.float32)
        case Merge():
            return lambda: _images(job.arrays[1], interleaved)
    return None


def _resizer(model: Resize, source: Size, target: Size) -> Step:
    size = target[::-1]
    shrinks = any(new < old for new, old in zip(target, source, strict=True))
    flag = cv2.INTER_AREA if model.antialias and shrinks else _FILTERS[model.mode]
    if model.align_corners:  # cv2.resize cannot, but a warp can
        down, across = ((old - 1) / max(new - 1, 1) for new, old in zip(target, source, strict=True))
        matrix, flags = np.array([[across, 0, 0], [0, down, 0]]), flag | cv2.WARP_INVERSE_MAP
        return lambda x, out: cv2.warpAffine(x, matrix, size, out, flags, cv2.BORDER_REPLICATE)
    return lambda x, out: cv2.resize(x, size, out, interpolation=flag)


def _resize_volume(volume: Array, out: Array) -> None:
    """The depth first, as the height of an image whose rows are whole slices."""
    depth, height, width = out.shape
    slices = cv2.resize(volume.reshape(len(volume), -1), (volume[0].size, depth))
    for plane, target in zip(slices.reshape(depth, *volume.shape[1:]), out, strict=True):
        cv2.resize(plane, (width, height), target)


def _strided(filtered: Step, stride: int) -> Step:
    """OpenCV's filters have no stride, so a pool is a filter of which some outputs are kept."""

    def pool(x: Array, out: Array) -> None:
        if stride == 1 and out.shape == x.shape:
            filtered(x, out)
        else:
            every: Any = filtered(x, None)
            out[...] = every[::stride, ::stride][: out.shape[0], : out.shape[1]]

    return pool


def _max_pool(model: MaxPool) -> Step:
    extent, anchor = model.dilation * (model.window - 1) + 1, (model.padding, model.padding)
    kernel = np.zeros((extent, extent), np.uint8)
    kernel[:: model.dilation, :: model.dilation] = 1
    return _strided(lambda x, out: cv2.dilate(x, kernel, out, anchor), model.stride)


def _average_pool(model: AveragePool) -> Step:
    window, anchor = model.window, (model.padding, model.padding)

    def whole_blocks(x: Array, out: Array) -> None:
        height, width = out.shape[:2]
        cv2.resize(x[: height * window, : width * window], (width, height), out, interpolation=cv2.INTER_AREA)

    if model.stride == window and not model.padding:
        return whole_blocks
    return _strided(
        lambda x, out: cv2.blur(x, (window, window), out, anchor, cv2.BORDER_CONSTANT), model.stride
    )


def _merge(top: Array, out: Array, lateral: Array) -> None:
    cv2.resize(top, (out.shape[1], out.shape[0]), out, interpolation=cv2.INTER_NEAREST)
    cv2.add(out, lateral, out)


def _through_float32(step: Step) -> Step:
    def convert(x: Array, out: Array, depth: int) -> Array:
        """Much faster than NumPy's casts of f16."""
        cv2.multiply(x.reshape(len(x), -1), 1.0, out.reshape(len(out), -1), dtype=depth)
        return out

    def widened(x: Array, out: Array, *operands: Array) -> None:
        wide = np.empty(out.shape, np.float32)
        step(convert(x, np.empty(x.shape, np.float32), cv2.CV_32F), wide, *operands)
        convert(wide, out, cv2.CV_16F)

    return widened


def _pipeline(model: object, x: Array, shape: Size) -> Sequence[Call]:
    match model:
        case Preprocess():
            normalize, size, crop = glue.normalizer(model), model.size[::-1], (model.rows, model.columns)
            return [lambda: normalize(cv2.split(cv2.resize(x[0], size, interpolation=cv2.INTER_AREA)[crop]))]
        case Letterbox():
            frame, size = glue.framer(model), model.size[::-1]
            return [
                lambda: frame(cv2.split(cv2.resize(x[0], size))),  # the usual way, which rounds to bytes
                lambda: frame(cv2.split(cv2.resize(x[0].astype(np.float32), size))),
                lambda: frame([cv2.resize(plane.astype(np.float32), size) for plane in cv2.split(x[0])]),
            ]
        case Segment():
            enlarge: Any = _resizer(model.resize, x.shape[2:], shape[1:])
            return [lambda: glue.running_argmax(enlarge(plane, None) for plane in x[0])]
    return []

"""The jobs, for a library that resizes images held in a container of its own.

Putting the inputs into containers and taking a result out of them is not timed. Doing so between the
steps of a pipeline is.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from benchmarks.models import Letterbox, Merge, Preprocess, Resize, Segment, Size
from benchmarks.peers import glue
from benchmarks.peers.sharing import shared_map
from benchmarks.runners import Call, Job, Way
from resample_ir.ir.types import Array

Image: TypeAlias = Any


class Box(NamedTuple):
    """A part of an image, in coordinates where pixel 0 spans 0 to 1."""

    left: float
    top: float
    right: float
    bottom: float


class Library(Protocol):
    threads: int  # how many of ours share the images

    def wrap(self, pixels: Array) -> Image:
        """An f32 plane or HWC bytes."""

    def unwrap(self, image: Image) -> Array: ...

    def float_parts(self, image: Image, box: Box) -> Sequence[Image]:
        """Whole pixels of an RGB image, as f32 images that hold its channels in order."""

    def resizer(self, model: Resize, box: Box, size: Size) -> Callable[[Image], Image]:
        """From `box` to a new image of `size`, by the filter that is most like the model's."""


def resizing_ways(library: Library, job: Job) -> list[Way]:
    model, x, shape = job.model, job.arrays[0], job.reference.shape
    match model:
        case Resize() if box := _box(model, x.shape[2:], shape[2:]):
            resize = library.resizer(model, box, shape[2:])
            return image_by_image(library, job, lambda image, _: resize(image))
        case Preprocess():
            return list(map(Way, _preprocess(library, model, x[0])))
        case Letterbox():
            return list(map(Way, _letterbox(library, model, x[0])))
        case Segment() if box := _box(model.resize, x.shape[2:], shape[1:]):
            enlarge, planes = library.resizer(model.resize, box, shape[1:]), list(map(library.wrap, x[0]))
            return [Way(lambda: glue.running_argmax(_resized_planes(library, enlarge, planes)))]
        case Merge():
            return [Way(_merge(library, model, x[0], job.arrays[1]))]
    return []


def image_by_image(library: Library, job: Job, step: Callable[[Image, int], Image]) -> list[Way]:
    """`step` takes an image and the number of its batch entry."""
    x, shape = job.arrays[0], job.reference.shape
    rgb = x.dtype == np.uint8 and x.shape[1] == 3
    if x.ndim != 4 or not (rgb or x.dtype == np.float32):
        return []
    images = list(map(library.wrap, x.transpose(0, 2, 3, 1) if rgb else x.reshape(-1, *x.shape[2:])))
    per_entry = len(images) // len(x)

    def call() -> list[Image]:
        return shared_map(lambda n: step(images[n], n // per_entry), len(images), library.threads)

    def read(results: list[Image]) -> Array:
        return np.array([glue.planes_of(library.unwrap(image)) for image in results]).reshape(shape)

    return [Way(call, read)]


def _box(model: Resize, source: Size, target: Size) -> Box | None:
    """The part of the source that the output covers, if it is inside an image."""
    if len(source) != 2:
        return None
    height, width = source
    if not model.align_corners:
        return Box(0, 0, width, height)
    top, left = ((1 - (old - 1) / max(new - 1, 1)) / 2 for old, new in zip(source, target, strict=True))
    return Box(left, top, width - left, height - top) if min(top, left) >= 0 else None


def _resized_planes(
    library: Library, resize: Callable[[Image], Image], images: Sequence[Image]
) -> list[Array]:
    results = shared_map(lambda n: library.unwrap(resize(images[n])), len(images), library.threads)
    return [plane for result in results for plane in glue.planes_of(result)]


def _preprocess(library: Library, model: Preprocess, pixels: Array) -> list[Call]:
    """Only what the crop keeps is resized, and only what that reads is converted."""
    height, width = pixels.shape[:2]
    down, across = height / model.size[0], width / model.size[1]
    rows, columns = model.rows, model.columns
    size = (rows.stop - rows.start, columns.stop - columns.start)
    box = Box(columns.start * across, rows.start * down, columns.stop * across, rows.stop * down)
    reach = math.ceil(max(down, across))
    left, top = max(int(box.left) - reach, 0), max(int(box.top) - reach, 0)
    read = Box(left, top, min(int(box.right) + reach + 1, width), min(int(box.bottom) + reach + 1, height))
    box_in_read = Box(box.left - left, box.top - top, box.right - left, box.bottom - top)

    image, normalize = library.wrap(pixels), glue.normalizer(model)
    of_bytes, of_floats = (library.resizer(model.resize, part, size) for part in (box, box_in_read))
    return [
        lambda: normalize(_resized_planes(library, of_bytes, [image])),  # the usual way, which rounds
        lambda: normalize(_resized_planes(library, of_floats, library.float_parts(image, read))),
    ]


def _letterbox(library: Library, model: Letterbox, pixels: Array) -> list[Call]:
    whole = Box(0, 0, pixels.shape[1], pixels.shape[0])
    image, frame = library.wrap(pixels), glue.framer(model)
    resize = library.resizer(Resize("bilinear"), whole, model.size)
    return [
        lambda: frame(_resized_planes(library, resize, [image])),  # the usual way, which rounds
        lambda: frame(_resized_planes(library, resize, library.float_parts(image, whole))),
    ]


def _merge(library: Library, model: Merge, top: Array, lateral: Array) -> Call:
    planes = list(map(library.wrap, top))
    enlarge = library.resizer(model.resize, Box(0, 0, top.shape[2], top.shape[1]), lateral.shape[2:])

    def call() -> Array:
        result = np.empty_like(lateral)

        def add(n: int) -> None:
            np.add(library.unwrap(enlarge(planes[n])), lateral[0, n], out=result[0, n])

        shared_map(add, len(planes), library.threads)
        return result

    return call

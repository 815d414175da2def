"""cykooz.resizer, the binding of the Rust crate fast_image_resize."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import cykooz_resizer as fir
import numpy as np

from benchmarks.models import Resize, Size
from benchmarks.peers.image_libraries import Box, resizing_ways
from benchmarks.runners import Job, Way
from resample_ir.ir.types import Array

_FILTERS = {
    "nearest": fir.FilterType.box,  # unused by that algorithm
    "bilinear": fir.FilterType.bilinear,
    "bicubic": fir.FilterType.catmull_rom,
    "area": fir.FilterType.box,
}


class _Format(NamedTuple):
    pixel_type: Any
    dtype: type[np.generic]
    channels: tuple[int, ...]


class _Image(NamedTuple):
    data: Any
    format: _Format  # which an ImageData does not tell
    pixels: Array | None = None  # what it was made from, since reading an ImageData copies it


_PLANE = _Format(fir.PixelType.F32, np.float32, ())
_RGB = _Format(fir.PixelType.U8x3, np.uint8, (3,))
_FLOAT_RGB = _Format(fir.PixelType.F32x3, np.float32, (3,))


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.resizer = fir.Resizer()  # keeps its buffers between calls, and serves one call at a time


class _Cykooz:
    def __init__(self, threads: int, own_threads: int) -> None:
        self.threads = threads
        self._pool = fir.ResizerThreadPool(own_threads) if own_threads > 1 else None
        self._local = _PerThread()

    def wrap(self, pixels: Array) -> _Image:
        format = _PLANE if pixels.ndim == 2 else _RGB if pixels.dtype == np.uint8 else _FLOAT_RGB
        height, width = pixels.shape[:2]
        return _Image(fir.ImageData(width, height, format.pixel_type, pixels.tobytes()), format, pixels)

    def unwrap(self, image: _Image) -> Array:
        data, format, _ = image
        return np.frombuffer(data.get_buffer(), format.dtype).reshape(
            data.height, data.width, *format.channels
        )

    def float_parts(self, image: _Image, box: Box) -> list[_Image]:
        assert image.pixels is not None
        left, top, right, bottom = map(int, box)
        return [self.wrap(image.pixels[top:bottom, left:right].astype(np.float32))]

    def resizer(self, model: Resize, box: Box, size: Size) -> Callable[[_Image], _Image]:
        crop = fir.CropBox(box.left, box.top, box.right - box.left, box.bottom - box.top)
        options = fir.ResizeOptions(use_alpha=False, crop_box=crop, thread_pool=self._pool)
        # `ResizeAlg` has no constructor for interpolation, which is the algorithm that does not antialias.
        algorithm, filter_type = _algorithm(model).value, _FILTERS[model.mode].value
        options.rust_options = options.rust_options.set_resize_alg(algorithm, filter_type, 2)
        height, width = size

        def resize(image: _Image) -> _Image:
            result = fir.ImageData(width, height, image.format.pixel_type)
            self._local.resizer.resize(image.data, result, options)
            return _Image(result, image.format)

        return resize


def _algorithm(model: Resize) -> Any:
    if model.mode == "nearest":
        return fir.Algorithm.nearest
    return (
        fir.Algorithm.convolution if model.antialias or model.mode == "area" else fir.Algorithm.interpolation
    )


def ways(job: Job) -> list[Way]:
    """Its own threads split each image, or ours share the images."""
    splits = dict.fromkeys([(1, job.threads), (job.threads, 1)])
    return [way for split in splits for way in resizing_ways(_Cykooz(*split), job)]

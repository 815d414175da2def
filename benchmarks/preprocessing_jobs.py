"""Whole preprocessing pipelines: those of libraries as they stand, and some written for `jit`."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image

import resample_ir as rir
from benchmarks.everyday import jobs
from benchmarks.everyday.peers import cykooz
from benchmarks.runners import Call
from resample_ir.ir.types import Array

_SIDE, _FRAME, _NETWORK = 224, (1080, 1920), (360, 640)
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_GAIN, _OFFSET = (1 / 255 / _DEVIATION)[:, None, None], (_MEAN / _DEVIATION)[:, None, None]


class Calls(NamedTuple):
    ours: Call
    peers: dict[str, Call]  # the first one's answer is the right one
    error: float = 1e-5  # a byte that is off by one would be a thousand times this


# From a batch of HWC photos and a source of chance to the calls that prepare all of them.
Job = Callable[[Sequence[Array], np.random.Generator], Calls]


def _unmodified(transform: Callable[[torch.Tensor], torch.Tensor], error: float = 1e-5) -> Job:
    """Its images are CHW over interleaved memory, as `decode_jpeg` gives them."""
    example = torch.zeros(375, 500, 3, dtype=torch.uint8).permute(2, 0, 1)
    free = dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC(min=5))  # a shorter axis might be the channels
    module = rir.compile(rir.from_torch(transform, (example,), (free,)), threads=1, strict=True)

    def job(photos: Sequence[Array], generator: np.random.Generator) -> Calls:
        images = [torch.from_numpy(photo).permute(2, 0, 1) for photo in photos]
        return Calls(
            lambda: list(map(module, images)), {"eager": lambda: list(map(transform, images))}, error
        )

    return job


def classification_preset() -> Job:
    from torchvision.models import ResNet50_Weights

    # It resizes in floats and rounds to bytes, so a sum that lies on a tie may go either way.
    return _unmodified(ResNet50_Weights.DEFAULT.transforms(), error=1.001 / 255 / float(_DEVIATION.min()))


def clip_processor() -> Job:
    from transformers import CLIPImageProcessor

    processor: Any = CLIPImageProcessor()
    return _unmodified(lambda image: processor(image, return_tensors="pt")["pixel_values"])


def _normalized(pixels: Array) -> Array:
    """As most people write it."""
    result: Array = ((pixels.astype(np.float32) / 255 - _MEAN) / _DEVIATION).transpose(2, 0, 1)
    return result


def _normalize_into(out: Array, pixels: Array) -> None:
    """The quickest that we know in NumPy: plane by plane, with no division and no temporary floats."""
    np.multiply(np.ascontiguousarray(pixels.transpose(2, 0, 1)), _GAIN, out=out)
    out -= _OFFSET


def _assign_normalized(out: Array, pixels: Array) -> None:
    out[...] = _normalized(pixels)


_NUMPY_WAYS = {"": _assign_normalized, ", tuned": _normalize_into}


def _augmented(like: str, photo: Array, box: Sequence[int], flip: bool) -> Array:
    left, top, right, bottom = box
    x = rir.resize(photo[top:bottom, left:right], (_SIDE, _SIDE), axes=(0, 1), like=like)
    return _normalized(x[:, ::-1] if flip else x)


def _with_opencv(crop: Array, flip: bool) -> Array:
    x = cv2.resize(crop, (_SIDE, _SIDE))
    return cv2.flip(x, 1) if flip else x


def _with_pillow(crop: Array, flip: bool) -> Array:
    x = Image.fromarray(crop).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return np.asarray(x.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if flip else x)


def _with_torchvision(crop: Array, flip: bool) -> Array:
    from torchvision.transforms.v2 import functional

    x: Array = (
        functional.resize(torch.from_numpy(crop).permute(2, 0, 1), [_SIDE, _SIDE]).permute(1, 2, 0).numpy()
    )
    return x[:, ::-1] if flip else x


def _with_cykooz(crop: Array, flip: bool) -> Array:
    (way,) = cykooz(jobs.Job("resize", "aa_linear", "uint8", 3, crop.shape[:2], (_SIDE, _SIDE)), [crop], 1)
    x = way.answer().reshape(_SIDE, _SIDE, 3)
    return x[:, ::-1] if flip else x


_RESIZERS = {"opencv": _with_opencv, "pillow": _with_pillow, "torchvision": _with_torchvision}
if find_spec("cykooz_resizer"):
    _RESIZERS["cykooz"] = _with_cykooz


def _draws(photos: Sequence[Array], generator: np.random.Generator) -> tuple[list[Any], list[bool]]:
    margins = generator.integers(0, 100, (len(photos), 4)).tolist()
    pairs = zip(photos, margins, strict=True)
    boxes = [(left, top, x.shape[1] - right, x.shape[0] - bottom) for x, (left, top, right, bottom) in pairs]
    return boxes, (generator.random(len(photos)) < 0.5).tolist()


def _new_batch(count: int) -> Array:
    return np.empty((count, 3, _SIDE, _SIDE), np.float32)


def random_crops(like: str) -> Job:
    """All the libraries are raced, although only `like` has these very pixels."""
    prepare = rir.jit(partial(_augmented, like), threads=1)

    def job(photos: Sequence[Array], generator: np.random.Generator) -> Calls:
        boxes, flips = _draws(photos, generator)

        def with_library(name: str, way: str) -> Array:
            batch = _new_batch(len(photos))
            for out, photo, (left, top, right, bottom), flip in zip(batch, photos, boxes, flips, strict=True):
                _NUMPY_WAYS[way](out, _RESIZERS[name](photo[top:bottom, left:right], flip))
            return batch

        names = dict.fromkeys([like, *_RESIZERS])
        peers: dict[str, Call] = {
            x + way: partial(with_library, x, way) for x in names for way in _NUMPY_WAYS
        }
        return Calls(lambda: prepare.map(photos, boxes, flips, out=_new_batch(len(photos))), peers)

    return job


def second_thread() -> Job:
    one, two = (rir.jit(partial(_augmented, "pillow"), threads) for threads in (1, 2))

    def job(photos: Sequence[Array], generator: np.random.Generator) -> Calls:
        columns = photos, *_draws(photos, generator)
        return Calls(
            lambda: two.map(*columns, out=_new_batch(len(photos))),
            {"one thread": lambda: one.map(*columns, out=_new_batch(len(photos)))},
        )

    return job


def _frame_to_tensor(y: Array, uv: Array) -> Array:
    rgb = rir.yuv_to_rgb(y, uv[:, 0::2], uv[:, 1::2])
    return np.ascontiguousarray(_normalized(rir.resize(rgb, _NETWORK, axes=(0, 1), like="opencv")))


def video_frames() -> Job:
    """A video's frames have one size, so the photos only say how many there are."""
    prepare, (height, width) = rir.jit(_frame_to_tensor, threads=1), _FRAME
    frames = np.random.default_rng(0).integers(0, 256, (4, height * 3 // 2, width), np.uint8)

    def with_opencv(way: str, frame: Array) -> Array:
        out = np.empty((3, *_NETWORK), np.float32)
        _NUMPY_WAYS[way](out, cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), _NETWORK[::-1]))
        return out

    def job(photos: Sequence[Array], generator: np.random.Generator) -> Calls:
        def each(function: Callable[[Array], Array]) -> Call:
            return lambda: [function(frames[n % len(frames)]) for n in range(len(photos))]

        peers = {f"opencv{way}": each(partial(with_opencv, way)) for way in _NUMPY_WAYS}
        return Calls(each(lambda frame: prepare(frame[:height], frame[height:])), peers)

    return job


# Each with its goal.
JOBS: dict[str, tuple[Callable[[], Job], float]] = {
    "classification_preset": (classification_preset, 4),
    "clip_processor": (clip_processor, 4),
    "crop_flip_like_opencv": (partial(random_crops, "opencv"), 3),
    "crop_flip_like_pillow": (partial(random_crops, "pillow"), 3),
    "nv12_to_tensor": (video_frames, 3),
    "second_thread": (second_thread, 1.7),
}

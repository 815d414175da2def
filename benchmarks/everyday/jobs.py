"""The jobs, and their inputs."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from resample_ir.ir.types import Array

WARPS = ("affine", "perspective", "remap")
_FIXED_RESULTS = ("mean_nchw", "mean_nhwc", "roi_align")
_BOXES = 300


@dataclass(frozen=True)
class Job:
    op: str
    filter: str  # those that start with "aa_" are Pillow's, and the others OpenCV's
    dtype: str
    channels: int
    source: tuple[int, ...]  # ([depth,] height, width)
    result: tuple[int, ...] | float  # lengths, or a factor, which stays exact when the job grows

    @property
    def size(self) -> tuple[int, ...]:
        if isinstance(self.result, tuple):
            return self.result
        return tuple(round(length * self.result) for length in self.source)

    @property
    def mode(self) -> str:
        return self.filter.removeprefix("aa_")

    @property
    def antialias(self) -> bool:
        return self.filter != self.mode

    @property
    def name(self) -> str:
        kind = f"{self.dtype.replace('uint', 'u').replace('float', 'f')}x{self.channels}"
        sizes = ("x".join(map(str, lengths[::-1])) for lengths in dict.fromkeys([self.source, self.size]))
        return "_".join([*[self.op] * (self.op != "resize"), self.filter, kind, *sizes])

    def grown(self, n: int) -> "Job":
        """Results grow by `n`. Sources grow by twice that, and so stay even."""
        result = self.result
        if isinstance(result, tuple) and self.op not in _FIXED_RESULTS:
            result = tuple(length + n for length in result)
        return replace(self, source=tuple(length + 2 * n for length in self.source), result=result)


_HD, _HALF_HD, _PHOTO, _CAMERA = (1080, 1920), (540, 960), (375, 500), (3000, 4000)
_720P, _360P, _NET, _THUMBNAIL = (720, 1280), (360, 640), (224, 224), (192, 256)


def _resizes(
    dtype: str, channels: int, source: tuple[int, int], result: tuple[int, int] | float, filters: str
) -> list[Job]:
    return [Job("resize", filter, dtype, channels, source, result) for filter in filters.split()]


JOBS = [
    *_resizes("uint8", 3, _HD, _360P, "linear nearest area aa_lanczos"),
    *_resizes("uint8", 3, _HD, _720P, "linear"),
    *_resizes("uint8", 3, _PHOTO, _NET, "linear nearest cubic area aa_linear aa_cubic"),
    *_resizes("uint8", 3, _CAMERA, _THUMBNAIL, "linear area aa_lanczos"),
    *_resizes("uint8", 3, _HALF_HD, 2, "linear cubic"),
    *_resizes("uint8", 3, _HD, 0.5, "area"),
    *_resizes("uint8", 1, _PHOTO, _NET, "linear"),
    *_resizes("uint8", 1, _HD, _360P, "nearest aa_cubic"),
    *_resizes("uint8", 1, _HALF_HD, 2, "linear"),
    *_resizes("uint8", 1, _HD, 0.5, "area"),
    *_resizes("uint8", 4, _HD, _720P, "linear"),
    *_resizes("uint8", 4, _HALF_HD, 2, "nearest"),
    *_resizes("uint8", 4, _HD, _360P, "aa_lanczos"),
    *_resizes("uint8", 4, _HD, 0.5, "area"),
    *_resizes("float32", 3, _PHOTO, _NET, "linear"),
    *_resizes("float32", 3, _HALF_HD, 2, "linear"),
    *_resizes("uint16", 1, (2048, 2048), (800, 800), "linear"),
    *(Job(op, "linear", "uint8", 3, source, 1) for op in WARPS for source in (_NET, _HD)),
    Job("affine", "linear", "uint8", 1, _HD, 1),
    Job("affine", "nearest", "uint8", 1, _NET, 1),
    *(Job("pyramid", "gauss", "uint8", channels, _HD, 0.5) for channels in (3, 1)),
    *(Job("nchw", filter, "float32", 256, (20, 20), 2) for filter in ("nearest", "linear")),
    Job("nhwc", "linear", "float32", 256, (20, 20), 2),
    *(Job(op, "area", "float32", 2048, (7, 7), (1, 1)) for op in ("mean_nchw", "mean_nhwc")),
    Job("roi_align", "linear", "float32", 256, (50, 68), (7, 7)),
    Job("volume", "linear", "float32", 1, (120, 256, 256), (200, 180, 180)),
    Job("nv12", "nearest", "uint8", 3, _HD, 1),
    Job("nv12_net", "linear", "uint8", 3, _HD, (288, 512)),
]


def inputs_of(job: Job) -> tuple[Array, ...]:
    """Noise, which tells filters apart, in a range that overshoots do not leave."""
    generator, size = np.random.default_rng(0), job.source

    def noise(*shape: int, low: int = 48, high: int = 208) -> Array:
        values = generator.integers(low, high, shape, np.uint8)
        return values / np.float32(255) if job.dtype == "float32" else values.astype(job.dtype)

    if job.op in ("nchw", "mean_nchw", "volume"):
        return (noise(1, job.channels, *size),)
    if job.op in ("nhwc", "mean_nhwc"):
        return (noise(1, *size, job.channels).transpose(0, 3, 1, 2),)
    if job.op == "roi_align":
        corners = np.sort(generator.uniform(0, 1, (_BOXES, 2, 2)), axis=1) * size[::-1]
        boxes = corners.reshape(-1, 4).astype(np.float32)
        return noise(1, job.channels, *size), boxes, np.zeros(_BOXES, np.int64)
    if job.op.startswith("nv12"):
        height, width = size
        frame = np.vstack([noise(*size, low=80, high=170), noise(height // 2, width, low=104, high=152)])
        return frame[:height], frame[height:].reshape(height // 2, -1, 2)
    image = noise(*size, job.channels) if job.channels > 1 else noise(*size)
    return (image, _transform(job)) if job.op in WARPS else (image,)


def _transform(job: Job) -> Array:
    """From output to input: a turn by 10 degrees, a keystone, or a lens."""
    lengths = np.array(job.source[::-1], np.float32)
    centre = lengths.astype(np.float64) / 2
    if job.op == "affine":
        return cv2.getRotationMatrix2D(centre.tolist(), 10, 0.9)
    if job.op == "perspective":
        square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
        keystone = np.array([[0.1, 0.05], [0.9, 0.1], [1, 0.95], [0, 1]], np.float32)
        return cv2.getPerspectiveTransform(square * lengths, keystone * lengths)
    offsets = np.stack(np.meshgrid(*map(np.arange, job.source[::-1])), -1) - centre
    barrel = 1 - 0.1 * (offsets**2).sum(-1, keepdims=True) / (centre**2).sum()
    return np.asarray(centre + offsets * barrel, np.float32)

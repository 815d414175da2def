"""The ways in which each library might do a job. The check decides which of them count.

A library gets its input in its own container, and may plan ahead. Allocating the result is timed.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, cast

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from benchmarks.everyday.jobs import Job
from benchmarks.everyday.models import DEVIATION, MEAN, YUV_TO_RGB, onnx_model, torch_model
from benchmarks.runners import Call, Way
from resample_ir.ir.types import Array

_OPENCV_FLAGS = {
    "nearest": (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT),
    "linear": (cv2.INTER_LINEAR, cv2.INTER_LINEAR_EXACT),
    "cubic": (cv2.INTER_CUBIC,),
    "area": (cv2.INTER_AREA,),
}
_TWO_D_NAMES = {"linear": "bilinear", "cubic": "bicubic"}


def opencv(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    for call in _opencv_calls(job, *inputs):
        yield Way(call, np.asarray, partial(cv2.setNumThreads, threads))


def _opencv_calls(job: Job, x: Array, *others: Any) -> Iterator[Call]:
    size, flags = job.size[::-1], _OPENCV_FLAGS.get(job.filter, ())
    if job.op == "resize":
        yield from (partial(cv2.resize, x, size, interpolation=flag) for flag in flags)
    elif job.op in ("affine", "perspective"):
        warp = cv2.warpAffine if job.op == "affine" else cv2.warpPerspective
        yield partial(warp, x, others[0], size, flags=flags[0] | cv2.WARP_INVERSE_MAP)
    elif job.op == "remap":
        grid, nothing = others[0], cast(Array, None)
        for maps in ((grid, nothing), cv2.split(grid), cv2.convertMaps(grid, nothing, cv2.CV_16SC2)):
            yield partial(cv2.remap, x, *maps, flags[0])
    elif job.op == "pyramid":
        yield partial(cv2.pyrDown, x)
    elif job.op == "nv12":
        yield partial(cv2.cvtColorTwoPlane, x, others[0], cv2.COLOR_YUV2RGB_NV12)
    elif job.op == "nv12_net":
        matrix = np.column_stack([YUV_TO_RGB, YUV_TO_RGB @ np.array([-16, -128, -128], np.float32)])
        yield partial(_opencv_nv12_to_network, (x, *others), size, matrix)


def _opencv_nv12_to_network(planes: Sequence[Array], size: tuple[int, ...], matrix: Array) -> Array:
    colours = cv2.split(cv2.transform(cv2.merge([cv2.resize(plane, size) for plane in planes]), matrix))
    result = np.empty((3, *size[::-1]), np.float32)
    for colour, out, mean, deviation in zip(colours, result, MEAN, DEVIATION, strict=True):
        cv2.addWeighted(colour, 1 / 255 / deviation, colour, 0, -mean / deviation, out, cv2.CV_32F)
    return result


def _convolved(job: Job) -> str | None:
    """The antialiased filter that may be the job's."""
    if job.op != "resize" or job.filter == "cubic":
        return None
    if job.filter == "linear":
        return "linear" if job.size[0] > job.source[0] else None
    if job.filter == "area":
        return None if any(n % m for n, m in zip(job.source, job.size, strict=True)) else "box"
    return job.mode


def pillow(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    if (filter := _convolved(job)) and job.dtype == "uint8":
        (height, width), (rows, columns) = job.source, job.size
        image = Image.frombytes(
            {1: "L", 3: "RGB", 4: "RGBX"}[job.channels], (width, height), inputs[0].tobytes()
        )
        resize = partial(
            image.resize, (columns, rows), Image.Resampling[_TWO_D_NAMES.get(filter, filter).upper()]
        )
        yield Way(resize, lambda y: np.frombuffer(y.tobytes(), np.uint8))


def cykooz(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    import cykooz_resizer as fir

    if job.op != "resize" or not (_convolved(job) or job.filter == "linear"):
        return
    kind = {"uint8": "U8", "uint16": "U16", "float32": "F32"}[job.dtype]
    pixel = fir.PixelType[kind + f"x{job.channels}" * (job.channels > 1)]
    filter = fir.FilterType[
        {"linear": "bilinear", "cubic": "catmull_rom", "lanczos": "lanczos3"}.get(job.mode, "box")
    ]
    algorithm = fir.Algorithm[
        {"nearest": "nearest", "linear": "interpolation"}.get(job.filter, "convolution")
    ]
    options = fir.ResizeOptions(
        use_alpha=False, thread_pool=fir.ResizerThreadPool(threads) if threads > 1 else None
    )
    options.rust_options = options.rust_options.set_resize_alg(algorithm.value, filter.value, 2)
    (height, width), (rows, columns), resizer = job.source, job.size, fir.Resizer()
    image = fir.ImageData(width, height, pixel, inputs[0].tobytes())

    def resize() -> Any:
        result = fir.ImageData(columns, rows, pixel)
        resizer.resize(image, result, options)
        return result

    yield Way(resize, lambda y: np.frombuffer(y.get_buffer(), job.dtype))


def eager(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    x, configure = torch.from_numpy(inputs[0]), partial(torch.set_num_threads, threads)
    if job.op == "resize" and job.dtype != "uint16" and job.filter != "area":
        batch, mode = (
            x.reshape(1, *job.source, job.channels).permute(0, 3, 1, 2),
            _TWO_D_NAMES.get(job.mode, job.mode),
        )
        resize = partial(F.interpolate, batch, job.size, mode=mode, antialias=job.antialias)
        yield Way(resize, lambda y: y.permute(0, 2, 3, 1).numpy(), configure)
    elif job.op in ("nchw", "nhwc", "mean_nchw", "mean_nhwc", "volume"):
        yield Way(partial(torch_model(job), x), configure=configure)


def onnxruntime(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    import onnxruntime as ort  # type: ignore[import-untyped]

    if job.op in ("nchw", "mean_nchw", "roi_align", "volume"):
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(onnx_model(job, inputs).SerializeToString(), options)
        feed = {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)}
        yield Way(partial(session.run, None, feed), lambda y: y[0])


def kornia_rs(job: Job, inputs: Sequence[Array], threads: int) -> Iterator[Way]:
    """It takes its count of threads from `RAYON_NUM_THREADS`, once for the process."""
    from kornia_rs import imgproc

    mode, is_rgb = _TWO_D_NAMES.get(job.mode, job.mode), (job.dtype, job.channels) == ("uint8", 3)
    if job.op == "resize" and mode != "area" and is_rgb:
        yield Way(
            partial(imgproc.resize, inputs[0], (job.size[0], job.size[1]), mode, job.antialias), np.asarray
        )
    elif job.op in ("affine", "perspective") and is_rgb:
        forward = np.linalg.inv(np.vstack([inputs[1], [0, 0, 1]])[:3])[: len(inputs[1])].ravel().tolist()
        yield Way(partial(getattr(imgproc, f"warp_{job.op}"), inputs[0], forward, job.size, mode), np.asarray)
    elif job.op == "nv12":
        frame = np.concatenate([plane.ravel() for plane in inputs])
        yield Way(partial(imgproc.rgb_from_nv12, frame, *job.source[::-1]), np.asarray)

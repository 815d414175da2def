"""Small graphs that between them reach every kind of schedule, and a graph under each of its candidates."""

from dataclasses import replace
from functools import partial

import numpy as np

import resample_ir as rir
from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.plan.tables import native_tables
from resample_ir.frontend.presets.yuv import as_rgb
from resample_ir.ir.indexing import Border
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.ops.pointwise import Max, Mul, Xor
from resample_ir.ir.ops.pool import Divisor, Pool, Window
from resample_ir.ir.ops.reductions import ReduceMax
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.tables.recipes import Combine, Filter, FixedPoint
from resample_ir.ir.types import DType
from resample_ir.passes.lower.nests import lower
from resample_ir.passes.schedule.cpu import candidates, sensible_rows
from resample_ir.runtime.planning.inspection import inspected
from tests.support.graphs import noise, resize


def with_holes(x):
    x = x.copy()
    x.flat[[0, x.size // 3, -1]] = np.nan, np.inf, -np.inf
    return x


def planes(x):
    return x.transpose(2, 0, 1)


def sampled(filter, border, dtype=np.float32):
    """At coordinates on, between, beside and far from the pixels."""
    wild = [np.nan, np.inf, -np.inf, 7e9, -4e22, -1, -0.5, 0, 0.25, 2.5, 4, 4.75, 6, 6.5, 7, 11, -3]
    # Whole vectors of these lie inside the image, up to each of its last pixels in turn.
    inner = [np.linspace(1, end, 16) for end in (1.75, 3, 3.75, 4.75, 5.75)]
    columns = np.concatenate([*inner, wild])
    grids = np.meshgrid([0], dtype([*wild, 1.5, 3.25]), dtype(columns), indexing="ij")[1:]
    op = Sample(
        tuple(SampledAxis(axis, filter, border) for axis in (1, 2)), fill=float(border is Border.CONSTANT)
    )
    return lambda e, x: e.add(op, x, *map(e.constant, grids))


WINDOWS = (Window(1, 5, taps=3, stride=2, before=1), Window(2, 18, taps=3, stride=2, dilation=2, before=1))


def maxima_and_positions(e, x, windows=WINDOWS):
    return [e.add(Pool(combine, windows), x) for combine in (Combine.MAX, Combine.ARGMAX)]


def normalized(e, x):
    """From HWC to CHW."""
    scaled = e.add(Mul(), e.cast(x, DType.F32), e.constant(np.float32([1, 2, 3]) / 765))
    return e.add(Contiguous(), e.transpose(scaled, (2, 0, 1)))


def frame(e, x):
    """NV12, of 8 rows."""
    luma, chroma = e.slice(x, 0, 0, 8), e.slice(x, 0, 8, None)
    return as_rgb(e, luma, e.slice(chroma, 1, 0, None, 2), e.slice(chroma, 1, 1, None, 2), "bt601", False)


CASES = {
    "growing planes": (with_holes(noise(2, 9, 19)), lambda e, x: resize(e, x, {1: 20, 2: 41}, Filter.CUBIC)),
    "shrinking pixels": (
        planes(with_holes(noise(23, 61, 3))),
        lambda e, x: resize(e, x, {1: 7, 2: 19}, antialias=True),
    ),
    "fixed point": (
        planes(noise(23, 45, 3, dtype=np.uint8)),
        lambda e, x: resize(e, x, {2: 21, 1: 11}, Filter.CUBIC, antialias=True, fixed_point=FixedPoint.INT16),
    ),
    "long weights": (
        noise(2, 9, 150, dtype=np.uint8),
        lambda e, x: resize(
            e, x, {2: 119, 1: 5}, Filter.LANCZOS, antialias=True, fixed_point=FixedPoint.INT32
        ),
    ),
    "bytes, growing": (
        planes(noise(5, 70, 4, dtype=np.uint8)),
        lambda e, x: resize(e, x, {1: 8, 2: 123}, fixed_point=FixedPoint.INT16),
    ),
    "bytes, many channels": (
        planes(noise(7, 9, 70, dtype=np.uint8)),
        lambda e, x: resize(e, x, {2: 4, 1: 10}, Filter.CUBIC, antialias=True, fixed_point=FixedPoint.INT16),
    ),
    "two taps in 11 bits": (
        planes(noise(5, 131, 3, dtype=np.uint8)),
        lambda e, x: resize(e, x, {2: 67, 1: 8}, fixed_point=FixedPoint.Q11),
    ),
    "two taps in 11 bits, down the rows": (
        noise(9, 23, dtype=np.uint8),
        lambda e, x: resize(e, x, {0: 20, 1: 37}, fixed_point=FixedPoint.Q11),
    ),
    "halved bytes": (
        planes(noise(10, 134, 3, dtype=np.uint8)),
        lambda e, x: resize(e, x, {2: 67, 1: 5}, fixed_point=FixedPoint.INT16),
    ),
    "bytes, swapped and normalized": (
        noise(19, 75, 4, dtype=np.uint8),
        lambda e, x: normalized(
            e,
            resize(
                e, e.slice(x, 2, 2, None, -1), {1: 35, 0: 7}, antialias=True, fixed_point=FixedPoint.INT32
            ),
        ),
    ),
    "nearest bytes": (
        planes(noise(4, 90, 3, dtype=np.uint8)),
        lambda e, x: resize(e, x, {1: 7, 2: 69}, Filter.NEAREST),
    ),
    "sliding windows": (
        with_holes(noise(2, 5, 71)),
        lambda e, x: e.add(
            Pool(Combine.SUM, (Window(1, 5, 3, before=1), Window(2, 69, 3, 1, 2, before=1)), Divisor.INSIDE),
            x,
        ),
    ),
    "halved floats": (with_holes(noise(6, 142)), lambda e, x: resize(e, x, {0: 3, 1: 71}, Filter.CUBIC)),
    "whole planes": (with_holes(noise(19, 5, 7)), lambda e, x: resize(e, x, {1: 1, 2: 1}, Filter.AREA)),
    "stacked colours": (
        noise(5, 67, dtype=np.uint8),
        lambda e, x: e.stack([e.add(op(), x, e.scalar(77, DType.U8)) for op in (Mul, Max, Xor)], 2),
    ),
    "chroma, cropped": (
        noise(12, 70, dtype=np.uint8),
        lambda e, x: e.slice(e.slice(frame(e, x), 0, 1, 6), 1, 3, 69),
    ),
    "chroma, resized": (
        noise(12, 70, dtype=np.uint8),
        lambda e, x: resize(e, frame(e, x), {1: 37, 0: 5}, fixed_point=FixedPoint.Q11),
    ),
    "sparse pixels": (
        planes(noise(9, 200, 3, dtype=np.float16)),
        lambda e, x: resize(e, x, {1: 3, 2: 17}, Filter.NEAREST),
    ),
    "labels": (
        noise(7, 18, dtype=np.int64) * 999 - 9999,
        lambda e, x: resize(e, x, {0: 9, 1: 35}, Filter.NEAREST),
    ),
    "max pool": (with_holes(noise(2, 9, 37)), lambda e, x: e.add(Pool(Combine.MAX, WINDOWS), x)),
    "max pool indices": (
        planes(with_holes(noise(9, 37, 3)).round()),
        lambda e, x: e.add(Pool(Combine.ARGMAX, WINDOWS), x),
    ),
    "max pool with indices": (with_holes(noise(2, 9, 37)).round(), maxima_and_positions),
    "max pool of pixels with indices": (planes(noise(9, 37, 4, dtype=np.uint8)), maxima_and_positions),
    "sampled planes": (with_holes(noise(3, 5, 7)), sampled(Filter.LINEAR, Border.CONSTANT)),
    "sampled pixels": (planes(noise(5, 7, 5)), sampled(Filter.LINEAR, Border.SYMMETRIC)),
    "sampled cubic": (planes(with_holes(noise(5, 7, 3))), sampled(Filter.CUBIC, Border.CONSTANT)),
    "sampled doubles": (
        with_holes(noise(2, 5, 7, dtype=np.float64)),
        sampled(Filter.LINEAR, Border.EDGE, np.float64),
    ),
    "sampled bytes": (planes(noise(5, 7, 3, dtype=np.uint8)), sampled(Filter.NEAREST, Border.CONSTANT)),
    "sampled bytes, blended": (
        planes(noise(5, 7, 3, dtype=np.uint8)),
        lambda e, x: e.add(
            Mul(), sampled(Filter.LINEAR, Border.EDGE)(e, e.cast(x, DType.F32)), e.scalar(1 / 255, DType.F32)
        ),
    ),
    "sampled labels": (noise(2, 5, 7, dtype=np.uint8), sampled(Filter.NEAREST, Border.WRAP)),
    "volume": (noise(3, 4, 17), lambda e, x: resize(e, x, {0: 5, 1: 7, 2: 18})),
    "many channels, reduced": (
        planes(noise(4, 9, 21)),
        lambda e, x: e.reduce(ReduceMax, resize(e, x, {1: 5, 2: 19}), [0], keep_axes=False),
    ),
    "bytes, flipped and scaled": (
        noise(6, 35, 4, dtype=np.uint8),
        lambda e, x: resize(
            e,
            e.add(
                Mul(), e.cast(e.slice(x, 2, 2, None, -1), DType.F32), e.constant(np.float32([1, 2, 3]) / 765)
            ),
            {0: 4, 1: 17},
        ),
    ),
}


def last_kernel(tiled, x):
    """Its op and the strides of its operands, when `x` is the graph's input."""
    node = tiled.nodes[-1]
    return node.op, [
        x.strides if value is tiled.inputs[0] else dense_strides(value.shape, None, value.dtype.itemsize)
        for value in node.operands
    ]


def with_schedule(tiled, schedule):
    """The graph, with `schedule` for its last kernel."""
    *others, node = tiled.nodes
    return replace(tiled, nodes=(*others, replace(node, op=replace(node.op, schedules=(schedule,)))))


def rescheduled(graph, x, arch, vectors_in_a_tile=2, stream=False):
    """The tiled graph under each candidate schedule, cut into small tasks."""
    tiled = rir.parse(rir.compile(graph, arch=arch).dump("tile", {"x": x}))
    kernel, strides = last_kernel(tiled, x)

    def legal(recorder):
        target = find_target(arch)
        (nest,) = lower(kernel, strides, partial(native_tables, recorder))
        schedules = [x.schedule for x in candidates(nest, sensible_rows(nest, target), target) if x.is_legal]
        return [schedule for schedule in schedules if nest.can_stream(schedule) or not stream]

    for schedule in inspected(legal):
        tile = vectors_in_a_tile * schedule.row_step
        schedule = replace(schedule, tile=tile, strip=3, parallel=True, stream=stream)
        yield schedule, with_schedule(tiled, schedule)

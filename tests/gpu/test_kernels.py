"""The GPU's schedules and skeletons: all agree, at any size, and the PTX is what it should be."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

import resample_ir as rir
from benchmarks.checks import check
from benchmarks.runners import start_job
from benchmarks.workloads import all_workloads
from resample_ir.backends.llvm.plan.tables import native_tables
from resample_ir.backends.ptx import launch
from resample_ir.backends.ptx.threads import reciprocal
from resample_ir.ir.expr import Symbol
from resample_ir.ir.loops.schedule import Channels, Order
from resample_ir.ir.ops.pointwise import Mul, Neg
from resample_ir.ir.ops.pool import Window
from resample_ir.ir.ops.reductions import ArgMax
from resample_ir.ir.tables.recipes import Filter, FixedPoint
from resample_ir.ir.types import DType, TensorType
from resample_ir.passes.lower.nests import lower
from resample_ir.passes.schedule.gpu import candidates
from resample_ir.runtime.planning.inspection import inspected
from tests.gpu.assembler import assert_assembles, local_bytes, ptx_of
from tests.gpu.checks import checked_on_gpu, on_gpu
from tests.passes.schedule_cases import (
    CASES,
    last_kernel,
    maxima_and_positions,
    planes,
    with_holes,
    with_schedule,
)
from tests.support.graphs import assert_agrees, build, noise, resize

GPU_CASES = CASES | {
    "many planes": (with_holes(noise(7, 9, 12)), lambda e, x: resize(e, x, {1: 11, 2: 24})),
    "aligned pixels": (
        planes(noise(6, 8, 4, dtype=np.float16)),
        lambda e, x: resize(e, x, {1: 9}, Filter.NEAREST),
    ),
    "packed bytes": (
        planes(noise(37, 160, 3, dtype=np.uint8)),
        lambda e, x: resize(
            e, e.add(Mul(), e.cast(x, DType.F32), e.scalar(2**-8, DType.F32)), {1: 18, 2: 36}, antialias=True
        ),
    ),
    "wide windows": (noise(90, 150), lambda e, x: resize(e, x, {0: 2, 1: 3}, Filter.CUBIC, antialias=True)),
    "wide windows of bytes": (
        noise(300, 40, dtype=np.uint8),
        lambda e, x: resize(e, x, {1: 3, 0: 2}, antialias=True, fixed_point=FixedPoint.INT32),
    ),
    "wide maxima": (
        with_holes(noise(2, 70, 90).round(1)),
        lambda e, x: maxima_and_positions(e, x, (Window(1, 2), Window(2, 1))),
    ),
    "long softmax": (noise(3, 2500), lambda e, x: e.softmax(x, 1)),
    "long columns": (with_holes(noise(1100, 35).round(1)), lambda e, x: e.add(ArgMax(0), x)),
}


def rescheduled(graph, x):
    """The tiled graph under each kind of candidate schedule. The kinds take the sizes of tile in turn."""
    tiled = rir.parse(rir.compile(graph, target="cuda", arch="sm_80").dump("tile", {"x": x}))
    kernel, strides = last_kernel(tiled, x)
    kinds = defaultdict(list)
    for schedule in inspected(
        lambda recorder: candidates(*lower(kernel, strides, partial(native_tables, recorder), gathers=True))
    ):
        kinds[replace(schedule, tile=0, strip=0)].append(schedule)
    for number, alike in enumerate(kinds.values()):
        schedule = alike[number % len(alike)]
        yield schedule, with_schedule(tiled, schedule)


@pytest.mark.parametrize("name", GPU_CASES)
def test_every_schedule_agrees(device, name):
    x, function = GPU_CASES[name]
    graph = build(function, x)
    expected = rir.evaluate(graph, x)
    for _, tiled in rescheduled(graph, x):
        assert_agrees(checked_on_gpu(device, tiled, x)(x), expected)


def test_the_cases_reach_every_kind_of_schedule():
    schedules = [s for x, f in GPU_CASES.values() for s, _ in rescheduled(build(f, x), x)]
    # What is left out arranges a CPU's vector registers, which a GPU's threads do not have.
    assert {s.order for s in schedules} == {None, *Order} - {Order.ROW_INLINE}
    assert {s.channels for s in schedules} == set(Channels) - {Channels.VECTOR, Channels.FLAT}
    assert {s.lanes for s in schedules} >= {1, 2, 4, 8}
    assert {s.run for s in schedules} >= {1, 4, 8}
    assert {(s.team, bool(s.parts)) for s in schedules if s.team} == set(product((8, 32, 256), (False, True)))


def test_a_schedule_for_a_cpu_is_refused_with_the_choices():
    x = noise(3, 20, 40)
    tiled = rir.parse(rir.compile(build(lambda e, x: resize(e, x, {1: 50, 2: 90}), x)).dump("tile"))
    with pytest.raises(rir.ResampleError, match=r"must be one of these:\n  \{outer = \[0, 1\], row = 2"):
        rir.compile(tiled, target="cuda", arch="sm_80").dump("ptx")


@pytest.mark.parametrize("name", all_workloads())
def test_workloads(device, name):
    if device:
        job = start_job(all_workloads()[name], threads=1)
        assert_assembles(job.graph, job.inputs, "sm_80", "sm_90")
    job = start_job(all_workloads(pixels=1 / 25 if device else 1)[name], threads=1)
    report = check(name, job, on_gpu(job.graph, *job.inputs), torch_arithmetic=True)
    assert report, str(report)


@pytest.mark.parametrize(("shape", "sizes"), [((12, 4000), {0: 2, 1: 3}), ((4000, 12), {0: 3, 1: 2})])
def test_any_shrink_factor_fits_shared_memory(device, shape, sizes):
    x = noise(*shape)
    checked_on_gpu(device, build(lambda e, x: resize(e, x, sizes, Filter.CUBIC, antialias=True), x), x)


@pytest.mark.parametrize("shape", [(70_000, 1, 2), (1, 70_000, 2)])
def test_an_axis_may_be_longer_than_a_grids_second_dimension(device, shape):
    x = noise(*shape)
    checked_on_gpu(device, build(lambda e, x: resize(e, x, {2: 3}), x), x)


@pytest.mark.parametrize(
    "name", ["many planes", "shrinking pixels", "sampled planes", "max pool indices", "long softmax"]
)
def test_64_bit_kernels_loop_where_the_grid_is_too_small(device, monkeypatch, name):
    monkeypatch.setattr(launch, "MOST_32_BIT_OFFSET", 0)
    monkeypatch.setattr(launch, "MOST_BLOCKS", 1)
    x, function = GPU_CASES[name]
    for _, tiled in rescheduled(build(function, x), x):
        assert "%nctaid" in checked_on_gpu(device, tiled, x).dump("ptx", {"x": x})


def test_a_jitted_pipeline_of_video_frames(device):
    def prepared(y, uv):
        rgb = rir.yuv_to_rgb(y, uv[:, 0::2], uv[:, 1::2])
        return rir.resize(rgb, (7, y.shape[1] // 3), axes=(0, 1), like="opencv").transpose(2, 0, 1) / 255

    arrays = noise(12, 70, dtype=np.uint8), noise(6, 70, dtype=np.uint8)
    assert_agrees(on_gpu(rir.jit(prepared).graph(*arrays), *arrays), prepared(*arrays), 0)


def test_indices_have_64_bits_only_where_a_tensor_needs_them():
    graph = build(
        lambda e, x: resize(e, x, {1: x.shape[1] * 2}), TensorType(DType.F32, (Symbol("h"), Symbol("w")))
    )
    module = rir.compile(graph, target="cuda", arch="sm_90")
    small, large = (module.dump("ptx", {"x": (side, side)}) for side in (4096, 65536))
    assert ("%nctaid" in small, "%nctaid" in large) == (False, True)
    assert small == module.dump("ptx", {"x": (1000, 2000)})


def test_reciprocals_divide_exactly():
    for divisor in [*range(1, 300), 65535, 65537, 2**30 - 1, 2**30]:
        multiplier, shift = reciprocal(divisor)
        last = (2**31 - 1) // divisor * divisor
        numbers = [0, divisor - 1, divisor, last - 1, last, 2**31 - 1]
        assert multiplier < 2**32
        assert [n * multiplier >> shift for n in numbers] == [n // divisor for n in numbers]


def accesses(function, x):
    ptx = ptx_of(build(function, x), [x], "sm_90")
    assert ptx.count(".entry") == 1
    return set(re.findall(r"\b(?:ld|st)\.(?:global|shared)\S*", ptx))


@pytest.mark.parametrize("dtype", [DType.F32, DType.F16, DType.BF16, DType.U8])
def test_aligned_rows_move_16_bytes_at_a_time(dtype):
    found = accesses(lambda e, x: e.add(Neg(), x), np.zeros((1024, 1024), dtype.numpy))
    assert {re.sub(r"v4\.b32|v2\.b64", "16", x) for x in found} == {"ld.global.nc.16", "st.global.16"}


def test_a_resize_reads_through_the_read_only_cache_and_stores_vectors():
    found = accesses(lambda e, x: resize(e, x, {1: 256, 2: 256}), noise(64, 128, 128))
    assert {x for x in found if x.startswith("st.global")} == {"st.global.v4.b32"}
    assert all(".nc." in x for x in found if x.startswith("ld.global"))


def test_a_wide_filter_goes_through_shared_memory():
    found = accesses(lambda e, x: resize(e, x, {1: 224, 2: 224}, antialias=True), noise(3, 1080, 1920))
    assert {"st.shared.v4.b32", "ld.shared.b32", "ld.shared.v4.b32"} <= found  # the last is four weights


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_a_shrink_loads_narrow_pixels_packed(dtype):
    x = planes(np.zeros((1080, 1920, 3), dtype))
    found = accesses(lambda e, x: resize(e, e.cast(x, DType.F32), {1: 224, 2: 224}, antialias=True), x)
    assert not [x for x in found if re.fullmatch(r"ld\.global\.nc\.[bu](8|16)", x)]


def test_the_assembler_check_sees_local_memory():
    ptx = """.version 7.0
    .target sm_80
    .address_size 64
    .entry kernel(.param .u64 result) {
        .local .align 4 .b8 depot[256];
        .reg .b32 %r;
        .reg .b64 %rd<3>;
        mov.u32 %r, %tid.x;
        mov.u64 %rd0, depot;
        mad.wide.u32 %rd1, %r, 4, %rd0;
        st.local.b32 [%rd1], %r;
        ld.local.b32 %r, [%rd0];
        ld.param.u64 %rd2, [result];
        st.global.b32 [%rd2], %r;
    }"""
    assert local_bytes(ptx, "sm_80") == 256

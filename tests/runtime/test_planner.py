"""A new size is planned in native code, to the same plan whatever came before."""

import _thread
import gc
import operator
import os
import pickle
import signal
import subprocess
import sys
import weakref

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import resample_ir as rir
from resample_ir.api import resizing
from resample_ir.ir.expr import Element, Symbol
from resample_ir.ir.indexing import Border
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.tables.recipes import Axis, Coord, Filter
from resample_ir.ir.types import DType, TensorType
from resample_ir.passes.lower import boxes
from resample_ir.runtime.module import backend_of, planner_of
from resample_ir.runtime.planning import planner
from tests.support import guard_pages
from tests.support.graphs import assert_agrees, build, noise, resize, variants_from_now_on

IMAGE = TensorType(DType.F32, (Symbol("h"), Symbol("w")))
ROW = TensorType(DType.F32, (Symbol("n"),))


@pytest.fixture
def runs_of_python(monkeypatch):
    """One entry for each time that the planner runs in Python."""
    runs, record = [], Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda *arguments: (runs.append(1), record(*arguments)))
    return runs


def test_a_stream_of_photos_is_planned_without_python(runs_of_python):
    rng, canvas = np.random.default_rng(0), noise(700, 700, 3, dtype=np.uint8)
    modules = resizing._module.cache_info().misses
    for height, width, *size in rng.integers((300, 300, 200, 200), (700, 700, 260, 260), (150, 4)).tolist():
        x = canvas[700 - height :, :width]
        expected = Image.fromarray(x).resize(size[::-1], Image.Resampling.BICUBIC)
        np.testing.assert_array_equal(rir.resize(x, size, axes=(0, 1), mode="cubic", like="pillow"), expected)
    assert len(runs_of_python) <= 15
    assert resizing._module.cache_info().misses <= modules + 1


def test_a_moved_crop_and_a_new_fill_are_only_arguments(runs_of_python):
    def crop_resize_pad(emit, x, corner, fill):
        for axis in range(2):
            x = emit.add(Slice(axis, 40, Element("y", axis)), x)
        return emit.add(Pad(1, 20, 20, fill=Element("z", 0)), resize(emit, x, {0: 30, 1: 50}))

    module = rir.compile(build(crop_resize_pad, IMAGE, np.zeros(2, np.int64), np.zeros(1)))
    x = noise(90, 100)
    for top, left, fill in [(1, 2, 0.0), (0, 0, 3.5), (50, 60, -1.0), (17, 3, np.nan)]:
        resized = cv2.resize(x[top : top + 40, left : left + 40], (50, 30))
        expected = np.pad(resized, ((0, 0), (20, 20)), constant_values=fill)
        assert_agrees(module(x, np.array([top, left]), np.array([fill])), expected, 2e-5)
    assert len(runs_of_python) == 1


def test_a_slice_to_the_largest_integer_is_planned_without_python(runs_of_python):
    """That is how ONNX says "to the end"."""
    bounds = np.array([3, 2**63 - 1])
    module = rir.compile(
        build(lambda emit, x, _: emit.slice(x, 0, Element("y", 0), Element("y", 1)), ROW, bounds)
    )
    for length in range(40, 50):
        assert_agrees(module(noise(length), bounds), noise(length)[3:], 0)
    assert len(runs_of_python) == 1


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_new_fill_of_a_warp_compiles_nothing(mode, dtype, monkeypatch):
    x, shift = noise(20, 30, dtype=dtype), np.array([[1.0, 0, -9], [0, 1, 0]])
    rir.warp(x, shift, mode=mode)
    variants = variants_from_now_on(monkeypatch)
    for fill in (7, 0, 255):
        expected = np.pad(x[:, :-9], ((0, 0), (9, 0)), constant_values=fill)
        assert_agrees(rir.warp(x, shift, mode=mode, fill=fill), expected)
    assert not variants


def test_a_check_that_fails_in_native_code_is_worded_with_its_numbers():
    module = rir.compile(build(lambda emit, x: emit.add(Slice(0, 8, 3), x), ROW))
    for _ in range(2):
        assert_agrees(module(noise(20)), noise(20)[3:11], 0)
        with pytest.raises(rir.ResampleError, match="positions 3 to 10 do not fit an axis of length 9"):
            module(noise(9))


@pytest.mark.parametrize("border", ["edge", "reflect"])
def test_a_negative_size_is_refused_under_a_pad_that_folds_into_its_table(border):
    def resize_and_pad(emit, x, _):
        axis = Axis(0, Element("y", 0), 2, Coord.HALF_PIXEL)
        return emit.add(Pad(0, 20, 30, Border(border)), emit.add(Interpolate(Filter.LINEAR, axes=(axis,)), x))

    module, x = rir.compile(build(resize_and_pad, ROW, np.zeros(1, np.int64))), np.ones(9, np.float32)
    assert_agrees(module(x, np.array([5])), np.ones(55, np.float32))
    with pytest.raises(rir.ResampleError, match="would have length -1"):
        module(x, np.array([-1]))


@pytest.mark.parametrize("border", ["edge", "reflect", "symmetric", "wrap", "constant"])
def test_pads_of_many_periods_at_many_lengths(border):
    module = rir.compile(build(lambda emit, x: emit.add(Pad(0, 9, 14, Border(border)), x), ROW))
    for length in (40, 15, 14, 9, 5, 2, 1, 100):
        assert_agrees(module(noise(length)), np.pad(noise(length), (9, 14), border), 0)


@pytest.mark.parametrize(("border", "period"), [("reflect", 8), ("symmetric", 10), ("wrap", 5)])
def test_a_crop_far_into_a_pad_meets_only_its_own_periods(border, period, monkeypatch):
    def crop_of_pad(emit, x, _):
        return emit.add(Slice(0, 3, Element("y", 0)), emit.add(Pad(0, far, far, Border(border)), x))

    far, x, pieces, piece = 1000 * period, noise(5), [], boxes.Segment
    monkeypatch.setattr(boxes, "Segment", lambda *fields: (pieces.append(1), piece(*fields))[1])
    module, padded = rir.compile(build(crop_of_pad, ROW, np.zeros(1, np.int64))), np.pad(x, far, border)
    for start in (0, 1, 2, 3, *range(far - 22, far + 22), 2 * far, 2 * far + 2):
        pieces.clear()
        assert_agrees(module(x, np.array([start])), padded[start : start + 3], 0)
        assert len(pieces) < 10


def test_numbers_beyond_64_bits_are_planned_in_python():
    axis = Axis(0, 9, 1, Coord.ROI, roi=(1e-30, 1))
    graph = build(lambda emit, x: emit.add(Interpolate(Filter.LINEAR, axes=(axis,)), x), ROW)
    module = rir.compile(graph)
    for length in (17, 33):
        assert_agrees(module(noise(length)), noise(length)[:: length // 8])


def test_a_script_that_grows_too_long_is_begun_again(monkeypatch):
    monkeypatch.setattr(planner, "_MOST_RECORDINGS", 3)
    module = rir.compile(build(lambda emit, x: emit.add(Pad(0, 30, 0, Border.WRAP), x), ROW))
    scripts = []
    for length in (40, 20, 12, 9, 7, 40):
        assert_agrees(module(noise(length)), np.pad(noise(length), (30, 0), "wrap"), 0)
        scripts += [script for script, _ in module._planner._scripts.values()]
    assert len(set(scripts)) > 1


def test_a_plan_keeps_only_its_packed_tables_and_frees_them(monkeypatch):
    gc.collect()
    before = set(guard_pages._blocks)
    guard_pages.guard_buffers(monkeypatch, at_end=True)
    module = rir.compile(
        build(lambda emit, x: resize(emit, x, {0: 1000}, Filter.LANCZOS, antialias=True), ROW)
    )
    for _ in range(2):  # the first call records the script, and the second keeps its plan
        module(noise(2000))
    kept = sum(block.size for address, block in guard_pages._blocks.items() if address not in before)
    assert 1000 * 12 * 4 <= kept < 1000 * 12 * (4 + 8) + 4096
    del module
    gc.collect()
    assert set(guard_pages._blocks) <= before


def test_an_interrupt_that_arrives_as_a_plan_is_freed_is_not_lost():
    module = rir.compile(build(lambda emit, x: resize(emit, x, {0: 5}), ROW))
    plans = [planner_of(module).frame([noise(9)], (), backend_of(module))]
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            # No Python runs between these two, so the interrupt is pending while the plan is freed.
            list(map(operator.call, [_thread.interrupt_main, plans.clear]))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not plans


RESULTS = """
import hashlib, sys, numpy as np, resample_ir as rir
rng = np.random.default_rng(0)
images = [rng.random((*size, 3), np.float32) for size in rng.integers(20, 900, (12, 2))]
order = range(12)[:: int(sys.argv[1])]
options = dict(axes=(0, 1), antialias=True, threads=int(sys.argv[2]))
results = {n: rir.resize(images[n], (150, 224), **options) for n in order}
print(hashlib.sha256(b"".join(results[n].tobytes() for n in range(12))).hexdigest())
"""


def test_floats_have_the_same_bits_in_any_order_with_any_cache_and_threads(tmp_path):
    def digest(step, threads, cache):
        command = [sys.executable, "-c", RESULTS, str(step), str(threads)]
        return subprocess.check_output(command, env=os.environ | {"RESAMPLE_IR_CACHE_DIR": cache})

    assert digest(1, 1, str(tmp_path)) == digest(-1, 3, str(tmp_path)) == digest(-1, 2, "")
    assert any(tmp_path.iterdir())


def test_a_gradient_through_a_length_of_one_keeps_its_layout():
    x = torch.rand(2, 3, 8, 9).to(memory_format=torch.channels_last).requires_grad_()
    ours, theirs = rir.resize(x, (1, 13)), torch.nn.functional.interpolate(x, (1, 13), mode="bilinear")
    (found,), (expected,) = (torch.autograd.grad(y, x, torch.ones_like(theirs)) for y in (ours, theirs))
    torch.testing.assert_close(found, expected, check_stride=True)


def test_an_array_from_another_process_is_planned_natively_too(monkeypatch):
    module, x = rir.compile(build(lambda emit, x: resize(emit, x, {0: 20}), ROW)), noise(50)
    expected = module(x)
    monkeypatch.delattr(planner.Planner, "frame")
    assert_agrees(module(pickle.loads(pickle.dumps(x))), expected, 0)


@pytest.mark.parametrize("length", [100, 100_000])
def test_a_call_leaves_no_reference_behind(length):
    module = rir.compile(build(lambda emit, x: resize(emit, x, {0: length}), ROW))
    x = noise(300)
    module(x)
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    results = [weakref.ref(module(x[: 200 + n])) for n in range(100)]
    gc.collect()
    assert sys.getrefcount(x) == before[0] and abs(sys.getrefcount(x.dtype) - before[1]) < 50
    assert not any(result() is not None for result in results)

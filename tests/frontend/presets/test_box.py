"""`box` against Pillow."""

from random import Random

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.api import resizing
from resample_ir.runtime.planning.planner import Planner
from tests.frontend.presets.by_pillow import FILTERS, pillow
from tests.frontend.presets.cases import check, graph_of, noise

OPTIONS = {"axes": (0, 1), "like": "pillow"}


def drawn_box(rng, height, width):
    """Its ends are often whole or halves, where ties fall."""
    unit = rng.choice([1, 2, 3, 10, 10**9])
    (left, right), (top, bottom) = (
        sorted(end / unit for end in rng.sample(range(length * unit + 1), 2)) for length in (width, height)
    )
    return left, top, right, bottom


def problems(count, seed):
    rng = Random(seed)
    for _ in range(count):
        height, width, *size = (rng.randint(2, 60) for _ in range(4))
        yield (height, width), tuple(size), drawn_box(rng, height, width)


@pytest.mark.parametrize("mode", FILTERS)
def test_the_tables_give_pillows_bytes(mode):
    for lengths, size, box in problems(100, mode):
        x = noise(lengths, np.uint8)
        result = rir.evaluate(graph_of(x, size=size, mode=mode, box=box, **OPTIONS), x)
        np.testing.assert_array_equal(result, pillow(x, size, mode, box), f"{lengths} {size} {box}")


@pytest.mark.parametrize("mode", FILTERS)
def test_random_crops_are_bit_exact(mode):
    rng, x = Random(mode), noise((90, 120, 3), np.uint8)
    for _ in range(12):
        box = drawn_box(rng, 90, 120)
        check(x, pillow(x, (40, 48), mode, box), size=(40, 48), mode=mode, box=box, **OPTIONS)


@pytest.mark.parametrize(
    ("size", "box"),
    [
        ((20, 31), (0, 0, 31, 20)),
        ((20, 31), (0, 0, 31 + 1e-9, 20)),  # whole only as float32, so alpha is still weighed
        ((20, 31), (0.5, 0, 31, 20)),
        ((17, 25), (3, 2, 28, 19)),
        ((17, 25), (4.5, 7, 4.5, 7)),
    ],
)
def test_alpha_and_pillows_short_cuts(size, box):
    x = noise((20, 31, 4), np.uint8)
    check(x, pillow(x, size, "bicubic", box), size=size, mode="cubic", box=box, **OPTIONS)


@pytest.mark.parametrize(
    ("dtype", "mode", "tolerance"),
    [(np.float32, "lanczos", 4e-6), (np.uint16, "bicubic", 1), (np.uint16, "nearest", 0)],
)
def test_other_types(dtype, mode, tolerance):
    x, box = noise((40, 40), dtype), (2.5, 1 / 3, 37, 31.25)
    for size in [(20, 30), (19, 30)]:  # either side of the change in pass order
        check(x, pillow(x, size, mode, box), tolerance, size=size, mode=mode, box=box, **OPTIONS)


@pytest.mark.parametrize("mode", ["box", "lanczos"])
def test_the_first_pass_over_wide_integers_leaves_out_no_pixel_that_the_second_reads(mode):
    for lengths, size, box in problems(30, mode):
        x = noise(lengths, np.uint16)
        result = rir.evaluate(graph_of(x, size=size, mode=mode, box=box, **OPTIONS), x)
        np.testing.assert_allclose(np.int64(result), pillow(x, size, mode, box), 0, 1)


def test_a_plain_crop_keeps_a_nan_to_itself():
    x = noise((40, 40))
    x[9, 9] = np.nan
    check(x, x[2:22, 3:33], size=(20, 30), mode="lanczos", box=(3, 2, 33, 22), **OPTIONS)


def test_a_scale_applies_to_the_box():
    x, box = noise((90, 120, 3), np.uint8), (10.5, 5, 106.5, 85.4)
    check(x, pillow(x, (40, 48), "bilinear", box), scale=0.5, box=box, **OPTIONS)


def test_a_new_box_is_planned_in_native_code(monkeypatch):
    x, rng = noise((90, 120, 3), np.uint8), Random(0)
    rir.resize(x, (40, 48), box=(10.5, 10.5, 100.5, 85.5), **OPTIONS)
    monkeypatch.setattr(Planner, "frame", None)
    monkeypatch.setattr(resizing, "_prepared", None)
    for spelled in (tuple, list, np.array, lambda box: tuple(np.float64(box))):
        left, top = 10 + rng.random(), 10 + rng.random()
        box = left, top, left + 90, top + 75
        result = rir.resize(x, (40, 48), box=spelled(box), **OPTIONS)
        np.testing.assert_array_equal(result, pillow(x, (40, 48), "bilinear", box))


def test_gradients_stay_near_the_box():
    x, box = torch.rand(40, 40, dtype=torch.float64, requires_grad=True), (10.5, 20, 30, 31.5)
    y = rir.resize(x, (20, 30), box=box, **OPTIONS)
    y.sum().backward()
    assert (x.grad * x).sum().item() == pytest.approx(y.sum().item())
    assert not x.grad[:19].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"box": (-0.1, 0, 5, 5)}, "within the image, but x0 to x1 leaves axis 1"),
        ({"box": (0, 0, 5, 90.01)}, "within the image, but y0 to y1 leaves axis 0"),
        ({"box": (120, 0, 120, 5)}, "within the image, but x0 to x1"),
        ({"box": (0, float("nan"), 5, 5)}, "within the image, but y0 to y1"),
        ({"box": (6, 0, 5, 5)}, "x1 is less than x0"),
        ({"box": (0, 0, 5)}, "box must be four numbers"),
        ({"box": (0, 0, 5, 5, 5)}, "box must be four numbers"),
        ({"box": (0, 0, 5, True)}, "box must be four numbers"),
        ({"box": 5}, "box must be four numbers"),
        ({"like": "torch"}, "torch has no box; only pillow has"),
        ({"size": 48, "axes": 1}, "a box needs two axes"),
    ],
)
def test_refusals(options, message):
    x, usual = noise((90, 120, 3), np.uint8), {"size": (40, 48), "box": (10.5, 10.5, 100.5, 85.5), **OPTIONS}
    rir.resize(x, **usual)
    with pytest.raises(rir.ResampleError, match=message):
        rir.resize(x, **usual | options)

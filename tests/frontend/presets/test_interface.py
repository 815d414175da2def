"""The arguments of `rir.resize`, and its cache."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

import resample_ir as rir
from resample_ir.api import resizing
from resample_ir.frontend.presets.resize import LIBRARIES
from tests.frontend.presets.cases import check, graph_of, noise
from tests.support.checks import ROOT


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"size": 3}, (4, 6, 3, 3)),
        ({"size": [3]}, (4, 6, 8, 3)),
        ({"size": np.array([2, 3, 5])}, (4, 2, 3, 5)),
        ({"size": torch.Size([2, 3]), "axes": (-2, 0)}, (3, 6, 2, 10)),
        ({"size": 3, "axes": 1}, (4, 3, 8, 10)),
        ({"scale": 2}, (4, 6, 16, 20)),
        ({"scale": 0.5, "mode": "trilinear"}, (4, 3, 4, 5)),
    ],
    ids=str,
)
def test_which_axes_are_resized(options, shape):
    assert rir.resize(noise((4, 6, 8, 10)), **options).shape == shape


@pytest.mark.parametrize(
    ("x", "options", "meant"),
    [
        (noise((48, 64, 3)), {"size": (24, 24)}, (0, 1)),
        (noise((48, 64, 1)), {"scale": 2}, (0, 1)),
        (noise((48, 64, 2)), {"size": 24, "like": "onnx"}, (0, 1)),
        (noise((48, 64, 4)), {"size": (4, 4)}, (0, 1)),
        (noise((48, 64, 6)), {"size": 24}, (0, 1)),
        (noise((1, 64, 3)), {"size": 24}, (0, 1)),
        (noise((2, 48, 64, 3)), {"scale": (2, 1)}, (1, 2)),
        (noise((100, 100, 31)), {"size": 24, "like": "opencv"}, (0, 1)),
        (noise((8, 9, 10, 1)), {"scale": 2, "mode": "trilinear"}, (0, 1, 2)),
        (noise((4, 4, 4)), {"size": 2, "like": "pillow"}, (0, 1)),
        (torch.zeros(48, 64, 3), {"size": 24, "like": "opencv"}, (0, 1)),
        (torch.zeros(2, 48, 64, 3), {"size": 24, "like": "pillow"}, (1, 2)),
    ],
)
def test_channels_last_needs_axes(x, options, meant):
    last = tuple(range(-len(meant), 0))
    with pytest.raises(rir.ResampleError, match=re.escape(f"axes={meant} if it is, or axes={last} if")):
        rir.resize(x, **options)
    assert rir.resize(x, axes=meant, **options).shape[-1] == x.shape[-1]
    assert rir.resize(x, axes=last, **options).shape[0] == x.shape[0]


@pytest.mark.parametrize(
    ("x", "like"),
    [
        (torch.rand(2, 64, 4, 4), "torch"),
        (torch.rand(2, 64, 7, 3), "torch"),
        (torch.rand(2, 64, 4, 4), "opencv"),
        (noise((2, 64, 4, 4)), "torch"),
        (noise((2, 3, 9, 2)), "torch"),
        (noise((1, 64, 64, 31)), "torch"),
    ],
)
def test_small_planes_need_no_axes(x, like):
    expected = F.interpolate(torch.as_tensor(x), scale_factor=2.0, mode="bilinear")
    np.testing.assert_allclose(rir.resize(x, scale=2, like=like), expected, atol=1e-6)


def test_numbers_that_count_the_channels_in_need_no_axes():
    x = noise((2, 9, 8, 3))
    assert rir.resize(x[0], (5, 6, 3)).shape == (5, 6, 3)
    assert rir.resize(x, (5, 6, 3)).shape == (2, 5, 6, 3)
    assert rir.resize(x, scale=(2, 2, 1)).shape == (2, 18, 16, 3)


@pytest.mark.parametrize("like", LIBRARIES)
def test_an_unchanged_size_gives_a_copy(like):
    x = noise((5, 6), np.float32 if like == "skimage" else np.uint8)
    y = rir.resize(x, x.shape, like=like)
    assert np.array_equal(x, y) and not np.shares_memory(x, y)


def test_layouts():
    assert rir.resize(noise((9, 8, 3)), (4, 5), axes=(0, 1)).flags.c_contiguous
    x = torch.rand(2, 3, 9, 8).contiguous(memory_format=torch.channels_last)
    assert rir.resize(x, (4, 5)).is_contiguous(memory_format=torch.channels_last)
    view = noise((20, 16, 3))[::-2, 3:, ::-1]
    check(view, rir.resize(view.copy(), (4, 5), axes=(0, 1)), 1e-6, size=(4, 5), axes=(0, 1))
    assert rir.resize(noise((0, 3, 9, 8)), (4, 5)).shape == (0, 3, 4, 5)


@pytest.mark.parametrize("like", ["torch", "onnx", "pillow", "opencv"])
@pytest.mark.parametrize("dtype", [np.int64, np.int16, np.bool_])
def test_labels_are_moved_as_their_positions_are(like, dtype):
    labels = noise((14, 9)) > 0.5 if dtype is np.bool_ else noise((14, 9), dtype)
    options = {"size": (46, 7), "mode": "nearest", "like": like}
    positions = rir.resize(np.arange(labels.size, dtype=np.float32).reshape(labels.shape), **options)
    check(labels, labels.ravel()[positions.astype(int)], **options)
    assert "cast" not in str(graph_of(labels, **options))


def test_a_new_image_size_reuses_the_module():
    rir.resize(noise((9, 8)), (5, 3))
    before = resizing._module.cache_info()
    rir.resize(noise((21, 4)), [5, 3])
    after = resizing._module.cache_info()
    assert (after.hits, after.misses) == (before.hits + 1, before.misses) and after.maxsize


@pytest.mark.parametrize("like", LIBRARIES)
@pytest.mark.parametrize(("name", "numbers"), [("size", [(5, 3), 7, (1, 40)]), ("scale", [0.5, (2, 1.3), 1])])
def test_a_new_size_or_scale_reuses_the_module(like, name, numbers):
    x, (first, *others) = noise((9, 8)), numbers
    rir.resize(x, like=like, **{name: first})
    misses = resizing._module.cache_info().misses
    for number in others:
        options = {"like": like, name: number}
        check(x, rir.evaluate(graph_of(x, **options), x), 1e-6, **options)
    assert resizing._module.cache_info().misses == misses


@pytest.mark.parametrize("options", [{"size": (4, 13)}, {"scale": (0.7, 1.7)}], ids=str)
def test_a_tracer_may_follow_the_backward_pass_alone(options):
    x = torch.rand(1, 2, 9, 8, requires_grad=True)
    ours = rir.resize(x, **options)
    theirs = F.interpolate(x, options.get("size"), options.get("scale"), "bilinear")
    backward = make_fx(lambda dy: torch.autograd.grad(ours, x, dy))(torch.rand_like(ours))
    dy = torch.rand_like(ours)
    torch.testing.assert_close(backward(dy), torch.autograd.grad(theirs, x, dy))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give size or scale"),
        ({"size": 2, "scale": 2}, "not both"),
        ({"size": (2, 0)}, "a size must be at least 1: 0"),
        ({"size": 2.5}, "size must be a whole number"),
        ({"size": "ab"}, "size must be a whole number"),
        ({"size": ()}, "no axis to resize"),
        ({"size": (2, 2, 2, 2)}, "4 axes cannot be resized in a tensor of rank 3"),
        ({"size": (2, 2), "axes": 0}, "size has 2 elements, but axes has 1"),
        ({"size": 2, "axes": (0, -3)}, "name one axis twice"),
        ({"size": 2, "axes": 3}, "axis 3 is out of range"),
        ({"size": 2**40}, "too large"),
        ({"scale": 1e308}, "scale 1e+308 is out of range"),
        ({"scale": -1}, "positive and finite: -1.0"),
        ({"scale": 1e-30}, "from 2**-64 to 2**64, not 1e-30"),
        ({"size": 2**63}, "too large"),
        ({"scale": float("nan")}, "positive and finite"),
        ({"scale": 0.01}, "axis 1 would be resized to length 0"),
        ({"size": 2, "like": "tf"}, 'no like "tf"; use torch, onnx, pillow, opencv, mxnet, scipy, skimage'),
        ({"size": 2, "mode": 2}, "mode must be a string"),
        ({"size": 2, "mode": "box", "like": "onnx"}, 'onnx has no mode "box"; use nearest, linear or cubic'),
        ({"size": 2, "like": "opencv", "antialias": True}, "opencv has no linear with antialias=True"),
        ({"size": 2, "like": "pillow", "antialias": False}, "use antialias=True, or mode nearest"),
        ({"size": 2, "mode": "nearest", "align_corners": True}, "or mode linear or cubic"),
        ({"size": 2, "antialias": "yes"}, "antialias must be True, False or None"),
        ({"size": (2, 2, 2), "like": "pillow"}, "at most 2 axes, not 3; use torch, onnx, scipy"),
        ({"size_rule": "to_odd_up"}, "only mxnet has"),
        ({"size_rule": "odd", "like": "mxnet"}, "use odd_scale, to_even_down"),
        ({"size_rule": "odd_scale", "like": "mxnet"}, "takes a scale and no size"),
        ({"size_rule": "to_odd_up", "like": "mxnet", "scale": 2}, "takes no scale and no size"),
    ],
    ids=str,
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(rir.ResampleError, match=f"^resize: .*{re.escape(message)}"):
        rir.resize(noise((3, 4, 5)), **options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([[1.0]], "expected a NumPy array or a torch tensor"),
        (np.ones((2, 2), bool), "cannot blend bool"),
        (np.ones((2, 2), complex), "not supported"),
        (np.ones((0, 2)), "axis 0 is empty"),
        (np.ones(()), "rank 0"),
    ],
)
@pytest.mark.parametrize("like", LIBRARIES)
def test_bad_arrays_are_refused(x, message, like):
    with pytest.raises(rir.ResampleError, match=message):
        rir.resize(x, 3, like=like)


def test_the_manual_lists_each_librarys_modes():
    manual = (ROOT / "docs/reference/python.md").read_text(encoding="utf-8")
    rows = [row.split("|") for row in manual.splitlines()]
    for like, library in LIBRARIES.items():
        header = next(row for row in rows if row[1:2] == [" `mode` "] and f" `{like}` " in row)
        table = rows[rows.index(header) + 2 : rows.index([""], rows.index(header))]
        listed = "".join(row[1] for row in table if row[header.index(f" `{like}` ")].strip())
        assert set(re.findall("`(.+?)`", listed)) == set(library.modes)

"""Arguments, branches and state under `jit`, and what it refuses."""

import copy
import functools
import os
import pickle
import random
import re
import time
from collections import ChainMap
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
import pytest
from PIL import Image

import resample_ir as rir
from resample_ir.frontend.numpy import capture
from tests.frontend.numpy.oracle import assert_same, check_compiled, check_interpreted, photo
from tests.support.checks import op_names

IMAGE = photo(20, 30)


def test_a_function_is_traced_once_for_each_type_and_rank():
    calls = []

    @rir.jit
    def cropped(x, box, flip):
        calls.append(x.ndim)
        left, top, right, bottom = box
        return x[top:bottom, left:right][:, ::-1] if flip else x[top:bottom, left:right]

    for n in range(1, 6):
        x = photo(20 + n, 31 - n, n)
        assert_same(cropped(x, (n, 0, 19, 2 * n), n > 2), x[: 2 * n, n:19][:, :: -1 if n > 2 else 1])
    assert calls == [3]
    cropped(IMAGE[..., 0], (1, 2, 3, 4), False)
    assert calls == [3, 2]


def test_a_number_that_is_nan_does_not_equal_itself():
    check_interpreted(
        lambda x, gain: x[::-1] if gain == gain else x,
        (IMAGE, 2.0),
        (IMAGE, np.nan),
    )


class Box(NamedTuple):
    left: int
    right: float


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (
            lambda x, box: x[box[1] : box[3], box[0] : box[2]],
            [np.array([1, 2, 9, 8]), np.int32([0, -5, 99, -1])],
        ),
        (lambda x, box: x[:, int(box[0]) : round(box[1])] * box[1], [(1, 7.5), (2.9, 8), [0.5, 6.5]]),
        (lambda x, box: x[:, box.left :] * box.right, [Box(1, 0.5), Box(7, 2.0)]),
        (lambda x, flip: np.where(flip, x[::-1], x), [True, False, np.True_]),
        (lambda x, flip: x[::-1] if flip else x, [np.False_, np.True_, 1, 0]),
        (lambda x, flip: x[::-1] if flip is True else x, [True, False]),
        (lambda x, n: x * {"level1": 3, "level2": 5}[f"level{n}"], [1, 2]),
        (
            lambda x, n: x[: n[0] if isinstance(n, Iterable) or hasattr(n, "__len__") else n],
            [np.int64(3), [4]],
        ),
        (lambda x, r: x.ravel()[: int(np.float32(r) * 2447)], [640 / 2447]),
        (lambda x, gain: x * gain, [2, 0.5, np.float32(3), np.float64(3), np.array(2, np.int16)]),
        (lambda x, k: np.rot90(x, k), [0, 1, 2, 3, 7]),
        (lambda x, axis: x.max(axis), [0, 2, None, (0, 1)]),
        (lambda x, levels: [x[:: 2**n] for n in range(levels)], [1, 3]),
        (
            lambda x, options: np.pad(x, options["by"], options["mode"]),
            [{"by": 2, "mode": m} for m in ("edge", "wrap")],
        ),
        (lambda x, parts: np.concatenate([x, *parts]), [[IMAGE[:2]], [IMAGE[:3], IMAGE]]),
    ],
)
def test_an_argument_may_change_from_call_to_call(function, arguments):
    check_interpreted(function, *((IMAGE, x) for x in arguments))


def test_results_come_as_the_function_gives_them():
    def described(x, scale=2):
        return {
            "sum": x.sum(),
            "box": Box(x.shape[0], x.shape[1] / scale),
            "rest": [None, "RGB", x.size > 9, x[0, 0, 0]],
        }

    jitted = check_compiled(described, (IMAGE,), (IMAGE[:1, :2], 3))
    assert_same(jitted(scale=5, x=IMAGE), described(IMAGE, 5))


def test_sides_that_differ_in_size_arithmetic_are_merged():
    def centred(x):
        h, w = x.shape[:2]
        top, left, side = (0, (w - h) // 2, h) if h < w else ((h - w) // 2, 0, w)
        return x[top : top + side, left : left + side]

    calls = [(photo(*size),) for size in [(20, 33), (40, 21), (25, 25)]]
    graph = check_compiled(centred, *calls).graph(IMAGE)
    assert op_names(graph) == ["slice", "slice"]


def test_one_graph_holds_sides_that_differ_more(tmp_path):
    def upright(x):
        return x.transpose(1, 0, 2) + 1 if x.shape[0] < x.shape[1] else x

    rir.compile(rir.jit(upright).graph(IMAGE)).save(tmp_path / "upright.rirm")
    module = rir.load_module(tmp_path / "upright.rirm")
    for x in (IMAGE, photo(30, 20), photo(1, 1)):
        assert_same(module(x), upright(x))


def shrunk(x):
    while x.shape[0] > 4:
        x = x[::2]
    return x


def test_a_way_beyond_the_bound_gets_a_trace_of_its_own(monkeypatch):
    monkeypatch.setattr(capture, "MOST_RUNS", 4)
    check_interpreted(shrunk, (photo(6, 5),), (photo(99, 2),), (photo(3, 2),))
    with pytest.raises(rir.ResampleError, match=r"branch at test_tracing.py:\d+ .* over 4 ways"):
        rir.evaluate(rir.jit(shrunk).graph(photo(6, 5)), photo(99, 2))


def test_a_loop_over_sizes_is_followed_some_way_ahead():
    graph = rir.jit(shrunk).graph(photo(6, 1))
    assert_same(rir.evaluate(graph, photo(500, 1)), shrunk(photo(500, 1)))
    with pytest.raises(rir.ResampleError, match="its loop goes round over 8 times"):
        rir.evaluate(graph, photo(5000, 1))


def test_a_side_with_other_results_gets_a_trace_of_its_own():
    check_interpreted(
        lambda x: x[..., 0] if x.shape[2] == 1 else x / 2, (IMAGE,), (photo(5, 6, 1),), (IMAGE,)
    )


def test_the_functions_own_error_is_raised_as_it_is():
    @rir.jit
    def checked(x):
        if x.shape[0] < 10:
            raise ValueError(f"{x.shape[0]} rows are too few")
        return x

    checked.graph(IMAGE)
    with pytest.raises(ValueError, match=r"^4 rows are too few$"):
        checked(IMAGE[:4])


def test_shapes_that_do_not_fit_name_the_line_and_the_sizes():
    jitted = rir.jit(lambda x: x - np.ones(3))
    jitted.graph(IMAGE)
    with pytest.raises(
        rir.ResampleError, match=r"on \[5, 6, 4\]: test_tracing.py:\d+: sub: .* do not broadcast"
    ):
        jitted(photo(5, 6, 4))


OFFSET, GAINS = 1, np.ones(3)


class Shift:
    def __init__(self):
        self.by = [3]

    @rir.jit
    def apply(self, x):
        return (x + self.by[0] + OFFSET) * GAINS


def test_a_change_of_state_is_followed(monkeypatch):
    shift, gains = Shift(), np.ones(3)
    monkeypatch.setitem(globals(), "GAINS", gains)
    for change in (
        lambda: None,
        lambda: monkeypatch.setitem(globals(), "OFFSET", 7),
        lambda: shift.by.insert(0, 9),
        lambda: gains.fill(0.5),
    ):
        change()
        assert_same(rir.evaluate(shift.apply.graph(IMAGE), IMAGE), (IMAGE + shift.by[0] + OFFSET) * gains)
    assert_same(shift.apply.map([IMAGE]), [shift.apply(IMAGE)])


def test_state_is_followed_wherever_it_lies(monkeypatch):
    lazy, settings, weights, shift = {"size": (2,)}, ChainMap({"by": 1}), [1, 2, 3], Shift()
    step, inner = shift.apply, rir.jit(lambda x: x * np.array(weights))

    def function(x):
        from tests.frontend.numpy import oracle

        lazy.setdefault("gain", 2)
        lazy["size"] = tuple(list(lazy["size"]))  # noqa: C414
        offset = settings["by"] + function.bias + int(os.environ.get("RIR_TEST_BIAS", "0")) + oracle.bias
        return inner(x[: lazy["size"][0]]) * lazy["gain"] + offset, step(x[:1])

    function.bias = 0
    monkeypatch.setattr("tests.frontend.numpy.oracle.bias", 0, raising=False)
    jitted = rir.jit(function)
    for change in (
        lambda: None,
        lambda: lazy.update(gain=5),
        lambda: lazy.update(size=(3,)),
        lambda: settings.update(by=2),
        lambda: setattr(function, "bias", 3),
        lambda: monkeypatch.setenv("RIR_TEST_BIAS", "4"),
        lambda: monkeypatch.setattr("tests.frontend.numpy.oracle.bias", 5),
        lambda: weights.__setitem__(0, 1.0),
        lambda: shift.by.insert(0, 9),
    ):
        change()
        assert_same(rir.evaluate(jitted.graph(IMAGE), IMAGE), function(IMAGE))
    assert_same(pickle.loads(pickle.dumps(step))(IMAGE), step(IMAGE))


@functools.cache
def memoized_ramp():
    return np.arange(3)


def test_a_cache_of_constants_is_left_with_real_arrays():
    cache = {}

    def ramped(x):
        if "ramp" not in cache:
            cache["ramp"] = np.ones(3)
        return x * cache["ramp"] + memoized_ramp()

    check_interpreted(ramped, (IMAGE,), (IMAGE[1:],))
    assert type(cache["ramp"]) is type(memoized_ramp()) is np.ndarray
    assert not {"int", "len"} & globals().keys()
    assert np.zeros.__module__ == "numpy" and type(np.zeros(1)) is np.ndarray


def looped(x):
    return [row for row in x]  # noqa: C416


def written(x):
    x[0] = 0


def read_after_a_write(x):
    y = x.copy()
    y.reshape(-1)[0] = 1
    return y


def swallowed(x):
    try:
        return np.median(x)
    except Exception:
        return x


CANVAS = np.zeros((20, 30, 3))


def drawn_outside(x):
    CANVAS[...] = x


@pytest.mark.parametrize(
    ("function", "line", "cause"),
    [
        (lambda x: x if x.mean() > 9 else -x, 0, "this branch depends on the values in an array"),
        (lambda x: x[: x.max()], 0, "a slice's bound depends on the values in an array"),
        (lambda x: x[x > 9], 0, "a mask picks depends on its values; use np.where"),
        (lambda x: np.sort(x), 0, "np.sort: it cannot be traced"),
        (lambda x: np.arctan(x), 0, "np.arctan: it cannot be traced"),
        (lambda x: np.add.reduce(x), 0, "np.add.reduce: it cannot be traced"),
        (lambda x: x.mean(where=True), 0, "np.mean: this form of it cannot be traced .*'where'"),
        (lambda x: np.pad(x, 1, "median"), 0, "mode 'median' is not traced"),
        (lambda x: x.tobytes(), 0, "an array's tobytes cannot be traced"),
        (lambda x: x.astype(np.complex64), 0, "type complex64 is not supported"),
        (lambda x: cv2.flip(x, 0), 0, "no other library's function"),
        (looped, 1, r"a loop over an array.* \(x_0 is 20\)"),
        (written, 1, "it writes to an argument"),
        (read_after_a_write, None, "whether they share memory depends on strides"),
        (swallowed, 2, "np.median: it cannot be traced"),
        (drawn_outside, 1, "this needs the array's values"),
        (lambda x: (x, f"{x.shape[0]} rows"), None, "it returns a str"),
        (lambda x: None, None, "it returns no array and no number"),
    ],
)
def test_a_refusal_gives_the_line_and_the_cause(function, line, cause):
    place = "" if line is None else re.escape(f"{__file__}:{function.__code__.co_firstlineno + line}: ")
    with pytest.raises(rir.ResampleError, match=rf"on \[20, 30, 3\]: {place}.*{cause}"):
        rir.jit(function)(IMAGE)
    assert not CANVAS.any()


def test_what_a_trace_would_freeze_is_refused():
    generator, kept, state = np.random.default_rng(0), [], {"calls": 0}

    inner, buffer = rir.jit(lambda x: x * generator.random()), np.zeros(300_000)

    def warming_up(x):
        state["calls"] += 1
        return x if state["calls"] < 1000 else -x

    for function, cause in [
        (lambda x: x + np.random.rand(), "draws from numpy.random"),
        (lambda x: x[::-1] if random.random() < 0.5 else x, "draws from Python's random"),
        (lambda x: x * generator.random(), "draws from generator"),
        (lambda x: x * (np.random.default_rng().random() < 0.5), "depends on chance or time"),
        (lambda x: x * time.perf_counter(), "depends on chance or time"),
        (lambda x: kept.append(x) or x, "keeps something of each call in kept"),
        (lambda x: state.update(rows=len(x)) or x, "keeps something of each call in state.rows"),
        (lambda x: inner(x), "draws from generator"),
        (lambda x: buffer.fill(1) or x, "writes to an array from outside"),
        (warming_up, "keeps state in state.calls"),
    ]:
        with pytest.raises(rir.ResampleError, match=cause):
            rir.jit(function)(IMAGE)
    assert (kept, state, generator.random()) == ([], {"calls": 0}, np.random.default_rng(0).random())
    check_interpreted(lambda x: x * np.random.default_rng(1).random(3), (IMAGE,))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        (Image.fromarray(IMAGE), "not a Image; pass np.asarray of it"),
        (np.ma.array(IMAGE), "a MaskedArray has arithmetic of its own"),
        (IMAGE.astype(complex), "x: type complex128 is not supported"),
        (2**70, "does not fit in 64 bits"),
    ],
    ids=["picture", "masked", "complex", "huge"],
)
def test_an_argument_that_cannot_be_traced(argument, cause):
    with pytest.raises(rir.ResampleError, match=cause):
        rir.jit(lambda x: x)(argument)


@rir.jit(threads=1)
def inverted(x):
    """Its own words."""
    return 255 - x


def test_a_jitted_function_can_be_pickled_nested_and_given_out():
    assert pickle.loads(pickle.dumps(inverted)) is copy.deepcopy(inverted) is inverted
    assert (inverted.__name__, inverted.__doc__) == ("inverted", "Its own words.")
    check_interpreted(lambda x: inverted(x[1:]) // 2, (IMAGE,))
    out = np.empty_like(IMAGE)
    assert inverted(IMAGE, out=out) is out
    assert_same(out, 255 - IMAGE)
    assert_same(pickle.loads(pickle.dumps(rir.jit(written_to_a_copy)))(IMAGE), written_to_a_copy(IMAGE))


def written_to_a_copy(x):
    y = np.zeros((x.shape[0] + 2, *x.shape[1:]), x.dtype)
    y[1:-1] = x
    return y

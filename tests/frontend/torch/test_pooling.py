"""Pooling, unpooling and pixel shuffles."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import inf, nan
from torch.export import Dim

import resample_ir as rir
from tests.frontend.torch.eager import (
    LAYOUTS,
    assert_matches_eager,
    assert_refused_like_eager,
    assert_refuses_call,
    assert_runs_give,
    channels_last,
    noise,
)
from tests.support.checks import runners

aten = torch.ops.aten
F32, F64, F16, BF16, I64 = torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64
FLOATS = (F32, F64, F16, BF16)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, I64)


def function(name, count):
    return getattr(F, f"{name}{count}d")


def plane(*rows):
    return torch.tensor([[rows]], dtype=F32)


def max_with_indices(x):
    return F.max_pool2d(x, 2, return_indices=True)


MAX_PITFALLS = {
    "empty batch": (max_with_indices, noise(0, 2, 4, 4)),
    "empty stride list": (lambda x: aten.max_pool2d(x, [3, 2], [], [1, 0]), noise(1, 1, 7, 6)),
    "one-element lists": (lambda x: aten.max_pool3d_with_indices(x, [3], [2], [1], [2]), noise(2, 6, 7, 8)),
    "dilated window misses the input": (lambda x: F.max_pool2d(x, 2, 1, 1, 3), noise(1, 1, 2, 5)),
    "it misses integers": (lambda x: F.max_pool2d(x, 2, 1, 1, 3), noise(1, 1, 2, 5, dtype=torch.int8)),
    "NaN wins, and the last is indexed": (
        max_with_indices,
        plane([nan, 1, 2, nan, 4, 5, nan, nan, 8, 9], [8, 9, 10, 11, 12, nan, nan, 15, 7, 6]),
    ),
    "all minus infinity": (max_with_indices, plane([-inf] * 4, [-inf, -inf, -inf, 1])),
    "first of equal maxima": (max_with_indices, plane([0, 1, 3, 3], [1, 1, 3, 3])),
    "a zero pad counts": (lambda x: F.max_pool2d(F.pad(x, (1, 0, 0, 1)), 2), noise(1, 1, 5, 5) - 2),
    "its own padding does not": (lambda x: F.max_pool2d(x, 2, padding=1), noise(1, 1, 5, 5) - 2),
    "no window starts in the padding": (lambda x: F.max_pool2d(x, 2, 3, 1, 1, True), noise(1, 1, 8, 7)),
    "ceil mode, input shorter than the window": (lambda x: F.max_pool1d(x, 3, 2, 0, 1, True), noise(1, 2)),
    "uneven adaptive windows": (lambda x: F.adaptive_max_pool2d(x, (4, 5)), noise(1, 2, 7, 13)),
    "adaptive, keeping and enlarging": (lambda x: F.adaptive_max_pool2d(x, (None, 7), True), noise(2, 4, 3)),
    "i64 beyond f64": (max_with_indices, noise(1, 2, 4, 6, dtype=I64) + 2**62),
}
AVERAGE_PITFALLS = {
    "padding counts by default": (lambda x: F.avg_pool2d(x, 3, 2, 1), noise(1, 1, 5, 4)),
    "the override beats the count": (lambda x: F.avg_pool2d(x, 3, 2, 1, False, False, 5), noise(1, 1, 5, 4)),
    "overhang never counts": (lambda x: F.avg_pool2d(x, 4, 3, 1, ceil_mode=True), noise(1, 1, 6, 7)),
    "empty stride list": (lambda x: aten.avg_pool2d(x, [3], [], [1]), noise(2, 7, 6)),
    "i64 truncates": (lambda x: F.avg_pool2d(x, 4, 3, 1, ceil_mode=True), noise(1, 2, 6, 7, dtype=I64)),
    "i64 beyond f64": (lambda x: F.avg_pool1d(x, 3), noise(2, 9, dtype=I64) * (2**53 + 12345)),
    "f16 sum beyond f16": (
        lambda x: F.avg_pool2d(x, 2, divisor_override=8),
        torch.full((1, 2, 2), 6e4).half(),
    ),
    "NaN stays local": (lambda x: F.avg_pool2d(x, (1, 2), 1, (0, 1)), plane([0, nan, 1, 0, inf, 1, 0])),
}


@pytest.mark.parametrize("name", MAX_PITFALLS)
def test_max_pitfall(name):
    assert_matches_eager(*MAX_PITFALLS[name], exact=True)


@pytest.mark.parametrize("name", AVERAGE_PITFALLS)
def test_average_pitfall(name):
    assert_matches_eager(*AVERAGE_PITFALLS[name])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_lp_pool(count):
    def model(x):
        pool = function("lp_pool", count)
        return [pool(x, 1, 2), pool(x, 2, 3, 2, ceil_mode=True), pool(x.abs(), 2.7, 2), pool(x, inf, 2)]

    assert_matches_eager(model, noise(2, 2, *(6, 5, 7)[:count]), relative=True)


@pytest.mark.parametrize(("count", "dtype", "batch"), [(1, F16, (2,)), (2, F32, ()), (3, F64, (2,))], ids=str)
def test_unpooling_what_was_pooled(count, dtype, batch):
    def model(x):
        pool, unpool = function("max_pool", count), function("max_unpool", count)
        return (
            unpool(*pool(x, 2, return_indices=True), 2, output_size=x.shape[-count:]),
            unpool(*pool(x, 3, 2, 1, return_indices=True), 3, 2, 1),
        )

    assert_matches_eager(model, noise(*batch, 3, *(7, 5, 9)[:count], dtype=dtype), exact=True)


@pytest.mark.parametrize("index", [-1, 8, 2**40])
def test_unpooling_refuses_an_index_out_of_range(index):
    model, x = partial(F.max_unpool2d, kernel_size=2), noise(1, 2, 1, 2)
    indices = torch.tensor([[[[0, 7]], [[5, 2]]]])
    runs = runners(assert_matches_eager(model, x, indices, exact=True))
    indices[0, 0, 0, 1] = index
    assert_refuses_call(runs, [x, indices], "out of range")


@pytest.mark.parametrize(("batch", "dtype"), [((), F32), ((2,), torch.uint8), ((2, 3), torch.bool)], ids=str)
def test_pixel_shuffles(batch, dtype):
    def model(x):
        return [shuffle(x, r) for shuffle in (F.pixel_shuffle, F.pixel_unshuffle) for r in (1, 3)]

    assert_matches_eager(model, noise(*batch, 18, 3, 6, dtype=dtype), exact=True)


@pytest.mark.parametrize("count", [2, 3])
def test_results_have_the_memory_format_of_eager(count):
    def model(x):
        names = ("avg_pool", "adaptive_max_pool", "adaptive_avg_pool")
        return *function("max_pool", count)(x, 2, return_indices=True), *(
            function(n, count)(x, 2) for n in names
        )

    x = channels_last(noise(2, 3, *[6] * count))
    results = rir.compile(rir.from_torch(model, x))(x)
    assert [y.stride() for y in results] == [y.stride() for y in model(x)]


def test_one_graph_serves_every_size():
    def model(x):
        values, indices = F.max_pool2d(x, 2, 3, 1, ceil_mode=True, return_indices=True)
        return (
            *(values, indices, F.max_pool2d(x, 3, 2, 1, 2), F.lp_pool2d(x, 2, 2)),
            *(F.avg_pool2d(x, 3, 2, 1, True), F.avg_pool2d((x * 99).long(), 3, 2, 1, True)),
            *F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
            F.max_unpool2d(*max_with_indices(x), 2, output_size=x.shape),
            F.pixel_unshuffle(F.pixel_shuffle(x, 2), 2),
            F.max_pool1d(x[:, :, 0], 2, 3, 1, ceil_mode=True),
        )

    dynamic = (dict.fromkeys((0, 2, 3), Dim.DYNAMIC),)
    runs = runners(rir.from_torch(model, noise(2, 4, 20, 30), dynamic))
    for x in (noise(1, 4, 3, 8), noise(3, 4, 9, 37)):
        assert_runs_give(runs, [x], model(x))
    assert_refuses_call(runs, [noise(1, 4, 2, 8)], "at least 3|does not fit")


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (lambda x: F.max_pool2d(x, 3, 2, 0, 3), noise(1, 1, 6, 6), "too small|does not fit"),
        (lambda x: F.max_pool1d(x, 3, 2, 0, 3), noise(1, 1, 6), "[Ii]nvalid|too small|does not fit"),
        (lambda x: F.max_pool2d(x, 3, 1, 2, 2), noise(1, 1, 9, 9), "half"),
        (lambda x: F.max_pool2d(x, 2, 0), noise(1, 1, 4, 4), "stride"),
        (lambda x: F.max_pool2d(x, 2, 1, -1), noise(1, 1, 6, 6), "pad"),
        (lambda x: F.max_pool2d(x, 2), noise(1, 0, 4, 4), "empty|optional 0 dim batch"),
        (lambda x: F.max_pool2d(x, 2), noise(1, 4, 4, dtype=torch.bool), "no CPU kernel .* bool"),
        (lambda x: F.max_pool1d(x, 2), noise(1, 4, dtype=I64), "no CPU kernel .* i64"),
        (lambda x: F.avg_pool2d(x, 2), noise(1, 4, 4, dtype=torch.int32), "no CPU kernel .* i32"),
        (lambda x: F.avg_pool3d(x, 2), noise(1, 4, 4, 4, dtype=F16), "no CPU kernel .* f16"),
        (lambda x: F.avg_pool3d(x, 3, 1, 1), noise(1, 2, 4, 4), "than (the )?kernel"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), noise(1, 4, 4), "divisor"),
        (lambda x: F.adaptive_max_pool2d(x, 2), noise(1, 4, 4, dtype=I64), "no CPU kernel .* i64"),
        (lambda x: F.max_unpool2d(x, x.int(), 2), noise(1, 4, 4), "i64|int64"),
        (lambda x: F.max_unpool2d(x, x.long()[..., :1], 2), noise(1, 4, 4), "shape"),
        (lambda x: F.pixel_shuffle(x, 2), noise(1, 6, 2, 2), "multiple|[Ii]nvalid|divisible"),
        (lambda x: F.pixel_unshuffle(x, 2), noise(1, 1, 3, 2), "multiples of 2"),
    ],
)
def test_what_eager_refuses(model, x, message):
    assert_refused_like_eager(model, x, message=message)


@st.composite
def windows(draw, count, dilated):
    """Arguments, and lengths for which each window has a tap in the input."""
    axes = []
    for _ in range(count):
        taps, stride = draw(st.integers(1, 4)), draw(st.integers(1, 4))
        dilation, padding = draw(st.integers(1, 3 if dilated else 1)), draw(st.integers(0, taps // 2))
        length = dilation * (taps - 1) + draw(st.integers(1, 5 if count == 3 else 40))
        axes.append((length, taps, stride, padding, dilation))
    lengths, *columns = zip(*axes, strict=True)
    names = ["kernel_size", "stride", "padding", *["dilation"] * dilated]
    return lengths, dict(zip(names, columns, strict=False), ceil_mode=draw(st.booleans()))


@st.composite
def images(draw, lengths, dtypes):
    batch = draw(st.sampled_from([(), (1,), (2,)]))
    shape = (*batch, draw(st.sampled_from([1, 3, 17])), *lengths)
    x = noise(*shape, dtype=draw(st.sampled_from(dtypes)), seed=draw(st.integers(0, 99)))
    return draw(st.sampled_from(LAYOUTS))(x)


def with_ties_and_nans(x):
    """In place, to keep the layout."""
    if not x.is_floating_point():
        return x.floor_divide_(64)
    chance = noise(*x.shape, seed=100)
    return x.mul_(2).round_().masked_fill_(chance > 0.9, nan).masked_fill_(chance < -0.6, -inf)


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.integers(1, 3), st.booleans())
def test_random_max_pools(data, count, indices):
    lengths, options = data.draw(windows(count, dilated=True))
    x = data.draw(images(lengths, FLOATS if count == 1 and not indices else FLOATS + INTEGERS))
    model = partial(function("max_pool", count), **options, return_indices=indices)
    assert_matches_eager(lambda x: model(x), with_ties_and_nans(x), exact=True)


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.integers(1, 3), st.booleans(), st.sampled_from([None, None, 5, -3]))
def test_random_average_pools(data, count, count_include_pad, divisor):
    lengths, options = data.draw(windows(count, dilated=False))
    x = data.draw(images(lengths, (F32, F64, I64) if count == 3 else (*FLOATS, I64)))
    options |= {"count_include_pad": count_include_pad} | ({"divisor_override": divisor} if count > 1 else {})
    assert_matches_eager(lambda x: function("avg_pool", count)(x, **options), x)


@settings(max_examples=settings().max_examples // 2)
@given(st.data(), st.lists(st.tuples(st.integers(1, 13), st.integers(1, 13)), min_size=1, max_size=3))
def test_random_adaptive_max_pools(data, axes):
    lengths, sizes = zip(*axes, strict=True)
    x, pool = data.draw(images(lengths, FLOATS)), function("adaptive_max_pool", len(axes))
    assert_matches_eager(lambda x: pool(x, sizes, return_indices=True), with_ties_and_nans(x), exact=True)


WITH_INDICES = {
    "1d": (lambda x: F.max_pool1d(x, 3, 2, 1, return_indices=True), (2, 5, 41)),
    "2d": (lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), (2, 5, 19, 41)),
    "3d": (lambda x: F.max_pool3d(x, 2, ceil_mode=True, return_indices=True), (2, 3, 5, 7, 41)),
    "unbatched": (max_with_indices, (5, 19, 41)),
    "adaptive": (lambda x: F.adaptive_max_pool2d(x, (4, 17), return_indices=True), (2, 5, 19, 41)),
    "after pointwise ops": (lambda x: max_with_indices((x * 2).relu()), (2, 5, 19, 41)),
}


@pytest.mark.parametrize("name", WITH_INDICES)
def test_values_and_indices_are_one_pass(name):
    model, shape = WITH_INDICES[name]
    x = with_ties_and_nans(noise(*shape))
    module = rir.compile(rir.from_torch(model, (x,)))
    assert len(module.kernels) == 1
    torch.testing.assert_close(module(x), model(x), rtol=0, atol=0, equal_nan=True)


def test_values_and_indices_are_one_pass_at_any_size_and_layout():
    model, shape = WITH_INDICES["2d"]
    dynamic = (dict.fromkeys(range(4), Dim.DYNAMIC),)
    module = rir.compile(rir.from_torch(model, (noise(*shape),), dynamic))
    assert len(module.kernels) == 1
    for size in (shape, (3, 3, 8, 70), (2, 40, 11, 9)):
        planar = with_ties_and_nans(noise(*size))
        for x in (planar, channels_last(planar)):
            torch.testing.assert_close(module(x), model(x), rtol=0, atol=0, equal_nan=True, check_stride=True)


def test_a_value_has_the_bits_of_the_element_at_its_index():
    x = torch.tensor([0.0, -0.0, -0.0, -1.0])[(noise(2, 3, 20, 70) * 999).long() % 4]
    x[0, 0, ::3, ::5] = nan
    values, _ = rir.compile(rir.from_torch(max_with_indices, (x,)))(x)
    assert torch.equal(values.view(torch.int32), max_with_indices(x)[0].view(torch.int32))


def test_the_values_of_one_pass_have_their_gradient():
    model, shape = WITH_INDICES["after pointwise ops"]
    x = noise(*shape).requires_grad_()
    module = rir.compile(rir.from_torch(model, (x,)))
    assert len(module.kernels) == 1
    ours, theirs = (torch.autograd.grad(run(x)[0].square().sum(), x) for run in (module, model))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_values_and_indices_are_handed_to_the_framework():
    def model(x):
        values, indices = max_with_indices(x)
        return values.cumsum(3), indices.cumsum(3)

    x = (noise(2, 3, 8, 40) * 99).round()
    module = rir.compile(rir.from_torch(model, (x,)))
    assert [len(kernel.results) for kernel in module.kernels] == [2]
    torch.testing.assert_close(module(x), model(x), rtol=0, atol=0)

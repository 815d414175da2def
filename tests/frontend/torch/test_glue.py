"""The operators around a resize. Each case returns many results, because an export is slow."""

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from tests.frontend.torch.eager import assert_matches_eager, noise


def test_arithmetic():
    def model(a, b):
        return (
            *(a + b, a - 2, 3 - a, a * b, a / b, 2 / a, -a, a.abs(), a.reciprocal()),
            *(torch.add(a, b, alpha=0.3), torch.sub(a, b, alpha=2), torch.rsub(a, b, alpha=3)),
            *(a.sqrt(), a.rsqrt(), a.exp(), a.sigmoid(), a.square()),
            *(a**exponent for exponent in (0, 1, 3, -2, 0.5, 1.5)),
            *(torch.lerp(a, b, 0.8), torch.lerp(a, b, a), torch.maximum(a, b), torch.min(a, b)),
        )

    assert_matches_eager(model, noise(2, 3, 5), noise(3, 1, seed=1), relative=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16], ids=str)
def test_powers_logarithms_and_signs(dtype):
    def model(a, b, n):
        return (
            *(a**exponent for exponent in (2.2, -0.3, 7, 11, 1 / 3)),
            *(a**b, 1.7**a, a.abs().log(), a.log(), a.sign()),
            *(n**21, n**0.3, n.log(), n.sign(), n.byte().sign(), (n > 0).sign()),
        )

    a = torch.cat([3 * noise(30), torch.tensor([0, 1, torch.nan, torch.inf])]).to(dtype)
    b = torch.tensor([[-2], [0], [0.7], [3]], dtype=dtype)
    assert_matches_eager(model, a, b, noise(30, dtype=torch.int32), relative=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)
def test_rounding_and_whole_division(dtype):
    def model(a, b):
        quotients = (torch.div(a, b, rounding_mode=mode) for mode in ("trunc", "floor"))
        return (*quotients, a // 0.1, a % b, a.fmod(b), a.floor(), a.ceil(), a.round(), a.trunc())

    a = torch.tensor([-7, -2.5, -1, 0, 0.5, 1, 1.5, 6, 9]).to(dtype)
    assert_matches_eager(model, a[:, None], torch.tensor([-3, -1, 2, 3.5]).to(dtype), exact=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_rounds_a_number_unless_it_is_a_factor(dtype):
    def model(x):
        number = torch.tensor(0.1234567)
        return x * 0.1234567, x / 0.1234567, x * number, number * x, x + 0.1234567, x > 0.3, F.leaky_relu(x)

    assert_matches_eager(model, noise(500, dtype=dtype), exact=True)


def test_type_promotion():
    def model(u8, i8, half, flag):
        return (
            *(u8 + i8, u8 + 300, u8 * -1, u8 * 0.5, u8 / 255, u8 == 300, u8 > 99.5, u8**2, u8.sqrt()),
            *(half + u8, half + half.bfloat16(), half + torch.tensor(1.0, dtype=torch.float64)),
            *(u8 + torch.tensor(2), u8 * torch.tensor(0.5, dtype=torch.float64)),
            *(flag + flag, flag * flag, flag + 1, flag * 2.5, torch.cat([u8, half])),
            *(u8.clamp(10.5, 99), F.hardtanh(u8, 3.5, 90.5), u8.sum(), flag.sum()),
        )

    dtypes = (torch.uint8, torch.int8, torch.float16, torch.bool)
    assert_matches_eager(model, *(noise(20, dtype=dtype) for dtype in dtypes), relative=True)


def test_comparisons_logic_and_choices():
    def model(a, b, n):
        p, q = a > 0, b <= a
        return (
            *(a == b, a != b, a < b, a >= 0.25, a.isnan(), p & q, p | q, p ^ q, ~p, n & 15, ~n),
            *(torch.logical_and(a, n), torch.logical_or(p, q), torch.logical_xor(n, q), n.logical_not()),
            *(torch.where(p, a, b), torch.where(p, a, 2), torch.where(p, 1, 0.5), n.masked_fill(q, 2.7)),
            *(a.clamp(-0.2, 0.4), a.clamp(max=0), a.clamp(b, b + 0.1), a.clamp_min(0.1), a.clip(0.5, 0.1)),
            *(a.relu(), F.relu6(a * 9), F.hardtanh(a * 2), F.leaky_relu(a, 0.2)),
        )

    a = noise(4, 6)
    a[0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    assert_matches_eager(model, a, noise(6, seed=1), noise(4, 6, dtype=torch.int16), exact=True)


def test_casts_and_fills():
    def model(x, like):
        return (
            *((x * 99).to(torch.int8), x.half(), x.double(), x.bool(), x.type_as(like), x.to("cpu")),
            *(x.detach(), x.clone(), F.dropout(x, training=False), x + torch.tensor([1.0, 2.0, 3.0])),
            *(torch.zeros(2, 3), torch.ones(3, dtype=torch.uint8), torch.full((2,), 7), x.new_ones(2)),
            *(torch.zeros_like(x), torch.full_like(like, 2.5), like.new_full((1, 2), 3), x.new_zeros(())),
        )

    assert_matches_eager(model, noise(2, 3), noise(2, dtype=torch.int32), exact=True)


def test_views():
    def model(x):
        return (
            *(x.permute(3, 0, -2, 1), x.transpose(1, -1), x[0, 0].t(), x.movedim(1, -1), x.mT),
            *(x.view(-1, 5), x.mT.reshape(6, -1), x.flatten(1), x.unflatten(2, (2, -1))),
            *(x[:1].squeeze(), x.squeeze(1), x[:, :1].squeeze((0, 1)), x.unsqueeze(-1), x[None, ..., 2]),
            *(x[:, :1].expand(3, -1, 4, -1, -1), x.repeat(2, 1, 2, 1, 3), x.flip(1, -1)),
            *(x[:, -1], x[..., 1:-1:2], x[..., 3:99], x[..., 4:2], x.narrow(2, -3, 2)),
            *(*x.split(2, 3), *x.split([1, 3], 2), *x.chunk(2, 1), *x.unbind(0)),
        )

    assert_matches_eager(model, noise(2, 3, 4, 5), exact=True)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pad(mode):
    def model(x):
        amounts = [(1, 2, 3, 0), (-1, 3, 2, -2), (4, -2, 0, 0)]
        return *(F.pad(x, pads, mode) for pads in amounts), F.pad(x[0], (2, 1), mode)

    assert_matches_eager(model, noise(1, 2, 5, 7), exact=True)


def test_pad_values_and_joins():
    def model(x, n):
        return (
            *(F.pad(x, (1, 1, 0, 2), value=-torch.inf), F.pad(n, (1, 0), value=114.0)),
            *(torch.cat([x, x * 2, x[:, :1]], -1), torch.cat([torch.zeros(0), x]), torch.stack([x, n], 1)),
        )

    assert_matches_eager(model, noise(2, 3), noise(2, 3, dtype=torch.uint8), exact=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_reductions(dtype):
    def model(x):
        return (
            *(x.argmax(1), x.argmin(-1, keepdim=True), x.argmax(), *x.max(1), *x.min(0, keepdim=True)),
            *(x.max(), x.amax((0, 2)), x.amin(1, keepdim=True), x.sum(), x.sum((1, 2), keepdim=True)),
            *(x.sum(1, dtype=torch.float64), x.mean(), x.mean((0, -1)), x.softmax(1), x[0, 0, 0].sum(0)),
        )

    assert_matches_eager(model, noise(2, 4, 5, dtype=dtype), relative=True)


def test_norms():
    def model(x):
        return x.norm(dim=1), x.norm(1, (0, -1), True), x.norm()

    assert_matches_eager(model, noise(2, 3, 7, 19), relative=True)


def test_functions_and_logic():
    def model(x):
        odd = x / x.round()
        logic = odd.isfinite().all(1), odd.isinf().any(-1, keepdim=True), odd.any()
        maths = x.sin(), x.cos(), x.tan(), x.tanh(), x.exp2(), x.abs().log10(), x.deg2rad(), x.rad2deg()
        return *logic, *maths, torch.linalg.cross(x, x.flip(0), dim=1)

    assert_matches_eager(model, noise(2, 3, 7, 19), relative=True)
    assert_matches_eager(torch.log2, 2.0 ** torch.arange(-30, 30), exact=True)


def _assign_channel(y):
    y[:, 0] = 0


def _scale_columns(y):
    y[..., 1:3] *= 2


def _assign_with_steps(y):
    y[:, :, 1::3, ::2] = y[:, :, :1, :1] + 1


def _copy_channel(y):
    y[:, -1] = y[:, 0]


def _assign_masked(y):
    y[y > 0.5] = 0
    y[:, y[0, :, 0, 0] < 0] = -1


def _write_through_views(y):
    y.permute(0, 2, 3, 1)[..., 1].add_(1)
    y.view(-1)[3] = 2
    y.chunk(2, -1)[1].neg_()
    y.unbind(1)[2][0, 0].zero_()


def _update_whole(y):
    y.clamp_(-0.5, 0.5).mul_(3).relu_().masked_fill_(y > 1, 7)
    y += y[:, :1].double()


@pytest.mark.parametrize(
    "write",
    [
        _assign_channel,
        _scale_columns,
        _assign_with_steps,
        _copy_channel,
        _assign_masked,
        _write_through_views,
        _update_whole,
    ],
)
def test_in_place_writes_to_an_intermediate(write):
    def model(x):
        y = F.interpolate(x, scale_factor=2.0)
        earlier_view = y[0]
        write(y)
        return y, earlier_view

    assert_matches_eager(model, noise(2, 3, 4, 5), exact=True)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_results_have_eagers_memory_format(memory_format):
    def model(x):
        y = F.interpolate(x, scale_factor=2.0, mode="bilinear")
        written = y * 2
        written[:, 0] = 0
        return (
            *(y, written, y.softmax(1), y.contiguous(), y.contiguous(memory_format=torch.channels_last)),
            *(F.pad(y, (1, 1, 1, 1), "circular"), y.repeat(1, 2, 1, 1), F.interpolate(x, 3, mode="area")),
        )

    x = noise(2, 3, 4, 5).contiguous(memory_format=memory_format)
    results = rir.compile(rir.from_torch(model, x))(x)
    assert [y.stride() for y in results] == [y.stride() for y in model(x)]

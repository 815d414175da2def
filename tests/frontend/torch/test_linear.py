"""Small matrices and constant filters, against eager."""

import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from tests.frontend.torch.eager import assert_matches_eager, assert_refuses_call, noise
from tests.support.checks import runners

X = noise(2, 3, 7, 19)
BINOMIAL = torch.tensor([1.0, 4, 6, 4, 1]) / 16


@pytest.mark.parametrize(
    ("a", "b"),
    [((2, 3, 3), (3, 3)), ((3,), (5, 3, 4)), ((2, 3), (3,)), ((4,), (4,)), ((2, 50, 3), (2, 3, 2))],
)
def test_matmul(a, b):
    assert_matches_eager(torch.matmul, noise(*a), noise(*b, seed=1))


@pytest.mark.parametrize("side", [1, 2, 3, 4])
def test_inverse_and_determinant(side):
    matrices = noise(5, side, side) + 3 * torch.eye(side).flip(0)
    graph = assert_matches_eager(lambda m: (m.inverse(), m.det()), matrices, relative=True)
    assert_refuses_call(runners(graph), [matrices * torch.arange(5).view(5, 1, 1)], "the matrix is singular")


def depthwise(weights):
    return weights.expand(3, 1, *weights.shape)


SQUARE = depthwise(BINOMIAL[:, None] * BINOMIAL)
SOBEL = depthwise(torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8)
BLURS = {
    "reflected": lambda x: F.conv2d(F.pad(x, (2, 2, 2, 2), "reflect"), SQUARE, groups=3),
    "strided": lambda x: F.conv2d(x, SQUARE, X[0, :, 0, 0], stride=(2, 3), padding=(2, 6), groups=3),
    "dilated": lambda x: F.conv2d(x, SOBEL, dilation=2, padding="same", groups=3),
    "even": lambda x: F.conv1d(x[:, :, 0], depthwise(BINOMIAL[:4]), padding="same", groups=3),
    "unbatched": lambda x: F.conv2d(F.pad(x[0], (1, 0, 0, 3)), SOBEL, groups=3),
    "a volume": lambda x: F.conv3d(x[:, None], SQUARE[None, :2].transpose(1, 2), padding=1),
    "in two steps": lambda x: F.conv2d(F.conv2d(x, SQUARE[..., 2:3], groups=3), SOBEL[:, :, :1], groups=3),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", BLURS)
def test_a_constant_depthwise_filter_is_one_kernel(name):
    assert len(rir.compile(assert_matches_eager(BLURS[name], X)).kernels) == 1


@pytest.mark.parametrize("weights", [noise(3, 1, 1, 3), depthwise(noise(3, 3))], ids=["unequal", "rank 3"])
def test_another_filter_stays_with_pytorch(weights):
    assert_matches_eager(lambda x: F.conv2d(x, weights, groups=3), X, split=True)

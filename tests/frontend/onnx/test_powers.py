"""Powers of integers, which no rounding may disturb."""

import pytest

import resample_ir as rir
from tests.frontend.onnx.models import check_graph, f32, i64, node_model


@pytest.mark.parametrize(
    ("make_exponents", "pairs"),
    [
        (i64, [(5, 3), (-2, 3), (3, 39), (2, 62), (0, 0), (0, 64), (-1, 1001), (-1, 128), (2, -1), (-1, -3)]),
        (f32, [(5, 3), (-2, 3), (10, 9), (49, 0.5), (50, 0.5), (0, 2), (2, -1)]),
    ],
)
def test_integer_powers_match_python(make_exponents, pairs):
    bases, exponents = zip(*pairs, strict=True)
    feeds = {"base": i64(*bases), "exponent": make_exponents(*exponents)}
    expected = i64(*(int(base**exponent) for base, exponent in pairs))
    check_graph(rir.from_onnx(node_model("Pow", feeds)), [(feeds, [expected])])

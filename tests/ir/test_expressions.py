import re
from fractions import Fraction

import pytest

import resample_ir as rir
from resample_ir.ir.expr import Element, Symbol, equal, maximum, ratio, select, substitute, variables
from tests.ir.text import parsed_expression

H, W = Symbol("h"), Symbol("w")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("h + w * 2", 18),
        ("(h + w) * 2", 28),
        ("h - w - 1", 5),
        ("h - (w - 1)", 7),
        ("h / w", Fraction(5, 2)),
        ("h / 3 * 3", 10),
        ("h / 4.0", 2.5),
        ("-h // w", -3),
        ("-h % w", 2),
        ("min(h, w) + max(h, 2 * w)", 14),
        ("floor(-h / w)", -3),
        ("ceil(h / w)", 3),
        ("trunc(-h / w)", -2),
        ("round(h / w)", 2),
        ("round((h + w) / w)", 4),
        ("floor(h * h * 0.29)", 28),
        ("floor(h * h * (29 / 100))", 29),
        ("floor(h * f32(0.7))", 6),
        ("floor(f32(h * f32(0.7)))", 7),
        ("f64(1 / h)", 0.1),
        ("h > w", True),
        ("w >= h", False),
        ("h == 10 or w == 1 and h != 10", True),
        ('select(h <= w, "floor", "ceil")', "ceil"),
    ],
)
def test_an_expression_has_one_value_whether_folded_early_or_late(expression, value):
    assert repr(substitute(parsed_expression(expression), {H: 10, W: 4})) == repr(value)
    assert repr(parsed_expression(re.sub(r"\bw\b", "4", re.sub(r"\bh\b", "10", expression)))) == repr(value)


def test_identities_fold_away():
    assert ratio(1 * (0 + H) * 1 - 0, 1) == select(True, H, W) == select(H < W, H, H) == maximum(H, H) == H
    assert equal(H, H) is True
    assert (False & (H < W)) is False
    assert (True & (H < W)) == (H < W)


def test_a_float_one_is_no_identity():
    assert repr(substitute(H * 1.0, {H: 3})) == "3.0"


def test_the_branch_not_taken_is_not_evaluated():
    step = ratio(W - 1, H - 1)
    assert substitute(select(H > 1, step, 0), {H: 1, W: 5}) == 0
    with pytest.raises(rir.ResampleError, match="cannot evaluate 4 / 0: division by zero"):
        substitute(step, {H: 1, W: 5})


def test_unbound_variables_stay():
    partial = substitute(H * Element("s", 1) + W, {H: 2})
    assert str(partial) == "2 * %s[1] + w"
    assert list(variables(partial)) == [Element("s", 1), W]


def test_an_unknown_size_cannot_steer_python():
    with pytest.raises(TypeError, match="no truth value"):
        bool(H < W)

"""Reading the size expressions that PyTorch writes down."""

import pytest

import resample_ir as rir
from resample_ir.frontend.torch.size_text import parse_size
from resample_ir.ir.expr import Symbol, substitute


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("FloorDiv(Add(Mul(Integer(3), Symbol('s0', integer=True)), Integer(-1)), Integer(2))", 10),
        ("TruncToInt(Mul(Float('1.5', precision=53), ToFloat(Symbol('s0'))))", 10),
        ("floor(Mul(Rational(1, 2), Pow(Symbol('s0'), Integer(2))))", 24),
        ("2*s0 - 1", 13),
        ("(max(1, s0 // 2) if s0 % 2 == 1 and not s0 > 9 else 0)", 3),
    ],
)
def test_a_size_expression(text, value):
    assert substitute(parse_size(text, Symbol), {Symbol("s0"): 7}) == value


@pytest.mark.parametrize(
    "text",
    [
        *("", "1 +", "\0", "'s0'", "lambda: 0", "().__class__", "exec('1')", "Integer()", "Add()", "Mod(s0)"),
        *("Rational(1, 0)", "Float('x')", "1 // 0", "s0 << 2", "max(*s0)", "max(s0, key=1)", "9" * 5000),
        *("(" * 5000 + "1" + ")" * 5000, "-" * 100_000 + "1", "+".join(["s0"] * 50_000), "s0 " * 100_000),
        *("Mul(" + "s0, " * 5000 + ")", "Pow(" * 90 + "s0" + ", 8)" * 90, "Pow(" * 90 + "2" + ", 8)" * 90),
        *("Abs(" * 90 + "s0 - 1" + ")" * 90, "9 ** 9 ** 9", "L" + "[0]" * 5000),
    ],
    ids=lambda text: ascii(text[:16]),
)
def test_text_that_is_no_size_expression(text):
    with pytest.raises(rir.ResampleError):
        parse_size(text, Symbol)

"""Bad text is refused with a `ResampleError` that shows where."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import resample_ir as rir
from tests.ir.text import EVERYTHING, graph_text


def refusal(text):
    with pytest.raises(rir.ResampleError) as caught:
        rir.parse(text)
    return str(caught.value)


def test_an_error_shows_the_line_and_a_caret():
    assert refusal(graph_text("%x: f32[2]", "%0 = neg %y : f32[2]", "return %0")).splitlines() == [
        "line 3: %y is not defined before this line",
        "    %0 = neg %y : f32[2]",
        "             ^",
    ]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "BOM, CRLF"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%0 = neg %x ^$ f32[2]", "unexpected character '$'"),
        ("%0 = neg %x ^f32[2]", "unexpected 'f32'; expected"),
        ("%0 = ^negate %x : f32[2]", "there is no such op; use abs, add,"),
        ("^%x = neg %x : f32[2]", "%x is defined twice"),
        ("%0 = ^neg %x : f32[3]", "it gives f32[2], but the line names 1: f32[3]"),
        ("%0, %1 = ^neg %x : f32[2]", "the line names 2"),
        ("%0 = ^neg %x, %x : f32[2]", "it takes 1 operand, not 2"),
        ("%0 = neg %x : ^float[2]", '"float" is not one of f32, f64'),
        ("%0 = neg %x : ^f32[-2]", "none negative"),
        ("%0 = neg %x : ^f32[2.5]", "expected a whole number or a shape expression, not 2.5"),
        ("%0 = neg %x : f32[2 ^/ 0]", "division by zero"),
        ("%0 = neg %x : f32[^cbrt(8)]", 'there is no function "cbrt"'),
        ("%0 = neg %x : f32[^min(4)]", "min takes 2 arguments, not 1"),
        ("%0 = ^cast %x : u8[2]", 'attribute "to" is missing'),
        ("%0 = ^cast %x {to = u8, fast = true} : u8[2]", 'unknown attribute "fast"; it takes to'),
        ("%0 = cast %x {to = u8, ^to = u8} : u8[2]", '"to" is given twice'),
        ("%0 = ^argmax %x {axis = true} : i64[1]", "axis: expected a whole number, not true"),
        ("%0 = ^transpose %x {perm = 0} : f32[2]", "perm: expected a list, not 0"),
        ('%0 = neg %x : f32[2] from ^"\\q"', "escape"),
        ("%0 = constant {value = u8[2]^(1)} : u8[2]", "u8[2] has 2 elements, not 1"),
        ("%0 = constant {value = u8[]^(256)} : u8[]", "256 is not a value of type u8"),
        ("%0 = constant {value = u8[]^(nan)} : u8[]", "nan is not a value of type u8"),
        ("%0 = constant {value = u8[]^(n)} : u8[]", "holds only numbers"),
        ("%0 = constant {value = u8[n]^(1)} : u8[n]", "needs a fixed shape"),
        ("%0 = constant {value = u8[0, 1e30]^()} : u8[0, 1e30]", "imum allowed dimension"),
        ('%0 = constant {value = u8[](^base64"!")} : u8[]', "base64"),
        ('%0 = constant {value = bool[](^base64"Ag==")} : bool[]', "only the bytes 0 and 1"),
    ],
)
def test_the_caret_is_under_the_cause(line, cause, newline, start):
    """The `^` in `line` marks the place."""
    text = start + graph_text("%x: f32[2]", line.replace("^", ""), "return %0").replace("\n", newline)
    message, shown, caret = refusal(text).split("\n")
    assert message.startswith("line 3: ")
    assert cause in message
    assert shown[: caret.index("^")] + "^" + shown[caret.index("^") :] == "    " + line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: unexpected end of text; expected 'rir'"),
        ("rir 1 import\ngraph g(%x: u8[]) {\n", "line 2: unexpected end of text"),
        (EVERYTHING.replace("fuse", "llvm"), 'line 1: "llvm" is not a stage; use import, simplify'),
        (EVERYTHING.replace("rir 2", "rir 3"), "line 1: this release reads formats 1 to 2, not 3"),
        ("rir 3 import\ngraph g<future>", "line 1: this release reads formats 1 to 2, not 3"),
    ],
    ids=["empty", "cut short", "stage", "version", "version and syntax"],
)
def test_the_header_and_the_end_are_checked(text, message):
    assert refusal(text).startswith(message)


def test_a_long_line_is_cut_around_the_caret():
    _, shown, caret = refusal(graph_text(f"%x: u8[{'1, ' * 500}?{', 1' * 500}]", "return %x")).splitlines()
    assert len(shown) < 120
    assert shown[caret.index("^")] == "?"


def test_control_characters_do_not_reach_the_terminal():
    text = graph_text("%x: u8[]", '%0 = cast %x {to = "\\u001b[2J"} : u8[] # \x1b[2J', "return %0")
    assert refusal(text).replace("\n", "").isprintable()


@pytest.mark.parametrize("dim", ["[" * 5000 + "]" * 5000, "n + 0.5 + " * 2500 + "n"], ids=["lists", "sums"])
def test_deep_nesting_is_refused(dim):
    node = f'extern {{dialect = "", operator = "", types = [], arguments = [{{key = "", value = {dim}}}]}}'
    assert "nested too deeply" in refusal(graph_text("%x: u8[n]", node, "return %x"))


TOKENS = re.findall(r'(?:base64|%)?"[^"]*"|%?[\w.]+|[<=]+|\S', EVERYTHING)
ATOMS = [
    "[]",
    "{}",
    "[[]]",
    "nan",
    "-inf",
    "1e999",
    "9" * 400,
    "0",
    "-1",
    '""',
    "u8[]",
    "h",
    "%x[0]",
    "1 / 3",
]
PLACES = [at for at, token in enumerate(TOKENS) if TOKENS[at - 1] in "=[(," and token not in "[{"]


def parses_or_is_refused(text):
    try:
        graph = rir.parse(text)
    except rir.ResampleError as error:
        return bool(str(error))
    return rir.parse(str(graph)) == graph


@settings(max_examples=3 * settings().max_examples)
@given(st.integers(0, len(TOKENS) - 1), st.integers(0, 3), st.lists(st.sampled_from(TOKENS), max_size=2))
def test_no_edit_raises_another_exception(at, removed, inserted):
    assert parses_or_is_refused(" ".join([*TOKENS[:at], *inserted, *TOKENS[at + removed :]]))


@pytest.mark.parametrize("atom", ATOMS, ids=lambda atom: atom[:10])
def test_no_misplaced_value_raises_another_exception(atom):
    for at in PLACES:
        assert parses_or_is_refused(" ".join([*TOKENS[:at], atom, *TOKENS[at + 1 :]]))


@given(st.integers(0, len(EVERYTHING)), st.text())
def test_no_text_raises_another_exception(length, tail):
    assert parses_or_is_refused(EVERYTHING[:length] + tail)

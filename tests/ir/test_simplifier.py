"""Simplified shape expressions, against Python's own arithmetic on the expressions as they were written."""

import math
import operator
import random
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.frontend.common.requirements import without_idle_requirements
from resample_ir.ir.expr import Element, Expr, Symbol, apply, substitute
from resample_ir.ir.inequalities import Facts
from tests.ir.text import graph_text, parsed_expression

H, W = Symbol("h"), Symbol("w")
SIZES = [*product((0, 1, 2, 3, 7), repeat=2), (4, 5), (480, 641), (641, 480), (2**53 + 1, 2**53 + 1)]
REFUSED = "refused"
MEANINGS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod},
    **{"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne},
    **{"and": operator.and_, "or": operator.or_, "min": min, "max": max, "f64": float},
    **{"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc, "round": round},
    "/": lambda a, b: a / b if isinstance(a, float) or isinstance(b, float) else Fraction(a, b),
    "broadcast": lambda a, b: b if a == 1 else a,
}


def integer(chance, depth):
    """A tree of tuples, in the forms that sizes take in models."""
    if depth == 0:
        return chance.choice([H, W, H, W, chance.randint(-2, 5)])
    a, b, k = integer(chance, depth - 1), integer(chance, chance.randrange(depth)), chance.randint(-1, 4)
    rounding = chance.choice(["floor", "ceil", "trunc", "round"])
    if chance.random() < 0.1:
        return "select", *chance.choice(
            [(condition(chance, depth - 1), a, b), (("<", a, b), a, b), (("<=", a, b), b, a)]
        )
    return chance.choice(
        [
            *((function, a, b) for function in ("+", "-", "-", "*", "//", "%", "min", "max", "broadcast")),
            *((function, a, k) for function in ("+", "*", "//", "//", "%", "max")),
            ("//", ("*", k, a), b),
            (rounding, ("/", a, chance.choice([b, k]))),
            (rounding, ("*", a, chance.choice([Fraction(2, 3), Fraction(-1, 2), 1.5]))),
            (rounding, ("/", ("f64", ("*", k, a)), chance.choice([b, 0.5, 2.0]))),
        ]
    )


def condition(chance, depth):
    if depth and chance.random() < 0.15:
        return chance.choice(["and", "or"]), condition(chance, depth - 1), condition(chance, depth - 1)
    sides = [integer(chance, depth), integer(chance, chance.randint(0, depth))]
    return chance.choice(["<", "<=", "<=", "==", "!="]), *chance.sample(sides, 2)


def directly(tree, sizes):
    if not isinstance(tree, tuple):
        return sizes[tree] if isinstance(tree, Symbol) else tree
    if tree[0] == "select":
        return directly(tree[2] if directly(tree[1], sizes) else tree[3], sizes)
    return MEANINGS[tree[0]](*(directly(x, sizes) for x in tree[1:]))


def simplified(tree):
    return apply(tree[0], *map(simplified, tree[1:])) if isinstance(tree, tuple) else tree


def outcomes(evaluate, x):
    results = []
    for h, w in SIZES:
        try:
            results.append(evaluate(x, {H: h, W: w}))
        except (ZeroDivisionError, rir.ResampleError):
            results.append(REFUSED)
    return results


def samples(make, seed, count):
    """Each tree with its expression, but for those that divide a number by zero."""
    chance = random.Random(seed)
    while count:
        tree = make(chance, chance.randint(1, 3))
        try:
            expression = simplified(tree)
        except rir.ResampleError:
            continue
        count -= 1
        yield tree, expression


def has_choices(tree):
    """A choice with like sides, or a test beside a known one, may be dropped though it would have failed."""
    return isinstance(tree, tuple) and (
        tree[0] in ("select", "and", "or", "==") or any(map(has_choices, tree))
    )


@pytest.mark.parametrize("make", [integer, condition])
def test_simplifying_keeps_each_value_and_each_refusal(make, seed=0, count=600):
    for tree, expression in samples(make, seed, count):
        for expected, actual in zip(outcomes(directly, tree), outcomes(substitute, expression), strict=True):
            assert actual == expected or (expected == REFUSED and has_choices(tree)), (tree, expression)


def test_what_facts_imply_holds_wherever_they_do(seed=0, count=300):
    chance, proofs = random.Random(seed), 0
    conditions = [(x, outcomes(directly, tree)) for tree, x in samples(condition, seed, count)]
    conditions = [pair for pair in conditions if isinstance(pair[0], Expr)]
    for _ in range(10 * count):
        *known, (goal, results) = chance.sample(conditions, 3)
        facts = Facts()
        for fact, _ in known:
            facts.add(fact)
        if facts.imply(goal):
            proofs += not Facts().imply(goal)
            assert (True, True, False) not in zip(known[0][1], known[1][1], results, strict=True), (
                known,
                goal,
            )
    assert proofs > count // 10


def test_what_is_shown_of_two_quotients_holds():
    proofs = 0
    for a, b, m, n, rest in product((1, 2, 5), (-1, 1, 3), (1, 2), (1, 2), (-4, -2, -1, 0)):
        for divisor in W, ("min", H, W), ("-", H, W):
            added, taken = (("*", k, ("//", ("*", factor, H), divisor)) for k, factor in ((m, a), (n, b)))
            tree = "<=", taken, ("+", added, rest)
            if Facts().imply(simplified(tree)):
                proofs += b > 0
                assert False not in outcomes(directly, tree), tree
    assert proofs > 20


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("(h + 4 - 4 + 1) // 2", "(h + 1) // 2"),
        ("(h - 1) // 2 + 1", "(h + 1) // 2"),
        ("ceil(h / 2)", "(h + 1) // 2"),
        ("((h + 1) // 2 + 1) // 2", "(h + 3) // 4"),
        ("w * 2 * h - h * w", "h * w"),
        ("max((h + 1) // 2, 0)", "(h + 1) // 2"),
        ("min(2 * ((h + 1) // 2), h)", "h"),
        ("min(h // 2, h) + max(h % 4, 3)", "h // 2 + 3"),
        ("select(h < w, h, w)", "min(h, w)"),
        ("min(w, h) + max(3, w) - min(h, w)", "max(w, 3)"),
        ("max(256 * h // min(h, w), 224)", "256 * h // min(h, w)"),
        ("0 <= min(h, w) and h != h + w + 1", "True"),
        ("h // w - h // w", "0 * (h // w)"),
        ("max(h - 1, 0)", "max(h - 1, 0)"),
    ],
)
def test_a_length_has_one_spelling(written, printed):
    assert str(parsed_expression(written)) == printed


@pytest.mark.parametrize("x", [Element("gain", 0), Element("gain", 0) * 0.5])
def test_what_may_be_nan_is_not_taken_to_equal_itself(x):
    values = (1.0, math.nan)
    assert [substitute(apply("==", x, x), {Element("gain", 0): value}) for value in values] == [True, False]


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        (["2 <= h", "0 < (h + 1) // 2", "2 <= h", "3 <= h"], [0, 3]),
        (["h == 256", "h < w", "224 <= w", "w != 0"], [0, 1]),
        (["h < w and 0 < h", "224 <= trunc(f64(256 * w) / h)", "0 <= trunc(f64(256 * w) / h)"], [0, 1]),
        (["0 <= h // w", "0 <= w // h"], [1]),
        (["h // min(h, w) < 9", "128 * h // min(h, w) + 112 <= 256 * h // min(w, h)"], [0]),
        (["8 <= h", "select(h < w, 0 < h, true)", "select(h < w, 0 < h, 9 <= w)"], [0, 2]),
    ],
    ids=[
        "weaker",
        "by a chain",
        "first to divide",
        "divided anyway",
        "the same divisor",
        "on one side of a branch",
    ],
)
def test_a_requirement_that_cannot_be_the_first_to_fail_is_dropped(conditions, kept):
    lines = (f'require {{that = {x}, message = "{number}"}}' for number, x in enumerate(conditions))
    crop = "%0 = slice %x {axis = 0, size = h // w} : u8[h // w, w]"
    graph = without_idle_requirements(rir.parse(graph_text("%x: u8[h, w]", *lines, crop, "return %0")))
    assert [int(node.op.message) for node in graph.nodes[:-1]] == kept


def test_a_division_in_one_case_does_not_stand_in_for_a_requirement():
    lines = (
        'require {that = 0 <= h // w, message = "w is 0"}',
        "%0 = slice %x {axis = 0, size = h // w} : u8[h // w, w]",
        "%1 = cases %0, %x {when = [2 < w]} : u8[select(2 < w, h // w, h), w]",
        "return %1",
    )
    graph = rir.parse(graph_text("%x: u8[h, w]", *lines))
    assert without_idle_requirements(graph) == graph


def test_a_division_in_the_first_condition_does():
    lines = (
        'require {that = 0 <= h // w, message = "w is 0"}',
        "%0 = neg %x : u8[h, w]",
        "%1 = cases %0, %x {when = [2 < h // w]} : u8[h, w]",
        "return %1",
    )
    graph = rir.parse(graph_text("%x: u8[h, w]", *lines))
    assert without_idle_requirements(graph).nodes == graph.nodes[1:]
    with pytest.raises(rir.ResampleError, match="division by zero"):
        rir.compile(without_idle_requirements(graph))(np.ones((3, 0), np.uint8))

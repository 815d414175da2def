"""A recording computes what Python does, in the call that made it and in any later one, or else declines."""

import math
import struct
from fractions import Fraction
from random import Random

import pytest

from resample_ir.backends.llvm.plan.frame import Word
from resample_ir.ir.expr import FUNCTIONS, Symbol, apply, substitute
from resample_ir.ir.late.maths import surely
from resample_ir.ir.late.numbers import LateFloat, NotRecordable, is_float
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.late.script import Scope
from resample_ir.runtime.planning.frames import FrameOptions
from resample_ir.runtime.planning.script import Script
from resample_ir.support.errors import ResampleError

A, B, X = map(Symbol, "abx")
INTEGERS = [0, 1, -1, 2, 3, -7, 10, 224, 375, 2**31, 2**53 + 1, -(2**62), 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, -2.5, 1.5, 0.1, 1 / 3, 224.0, 1e-30, 1e30, math.inf, math.nan]


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(
            [A, A, B, B, X, rng.choice(INTEGERS[:9]), rng.choice([*FLOATS, Fraction(2, 3), 2**64])]
        )
    name = rng.choice([*FUNCTIONS, "/", "/", "+", "*"])
    return apply(name, *(expression(rng, depth - 1) for _ in range(FUNCTIONS[name][0])))


class Recorded:
    def __init__(self, expression):
        self.expression, self.script = expression, Script(self.code, "qqd", 2, FrameOptions())

    def code(self, recorder):
        frame, first = recorder.frame(), Word.HEADER_END
        a, b, x = (
            recorder.load(frame, first),
            recorder.load(frame, first + 1),
            recorder.load(frame, first + 2, LateFloat),
        )
        value = substitute(self.expression, {A: a, B: b, X: x})
        for word, part in enumerate((value, 0) if is_float(value) else (value.numerator, value.denominator)):
            recorder.store(frame, first + 3 + word, part)

    def __call__(self, *inputs):
        numerator, denominator = self.script.plan(inputs).words[-2:]
        return (
            Fraction(numerator, denominator)
            if denominator
            else struct.unpack("d", struct.pack("q", numerator))[0]
        )


def outcome(function, *arguments):
    try:
        value = function(*arguments)
    except ResampleError:
        return "refused"
    return repr(value) if isinstance(value, float) else Fraction(value)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(seed):
    rng, computed, declined = Random(seed), 0, 0
    for _ in range(400):
        try:
            recorded = Recorded(expression(rng, 3))
        except ResampleError:
            continue
        for _ in range(12):
            small = rng.random() < 0.7
            a, b, x = (
                *rng.choices(INTEGERS[: 9 if small else None], k=2),
                rng.choice(FLOATS[: 8 if small else None]),
            )
            expected = outcome(substitute, recorded.expression, {A: a, B: b, X: x})
            try:
                assert outcome(recorded, a, b, x) == expected, (recorded.expression, a, b, x)
                computed += 1
            except NotRecordable:
                declined += expected != "refused"
    assert computed > 5 * declined > 0


def test_a_branch_is_recorded_once_for_each_way():
    def code(recorder):
        n = recorder.load(recorder.frame(), Word.HEADER_END)
        recorder.store(recorder.frame(), Word.HEADER_END + 1, n // 2 if n % 2 == 0 else 3 * n + 1)

    script = Script(code, "q", 1, FrameOptions())
    assert [script.plan([n]).words[-1] for n in (6, 10, 7, 4, 27)] == [3, 5, 22, 2, 82]
    assert script.recorder.count == 2


def test_without_an_example_every_branch_is_recorded_and_no_short_cut():
    recorder, paths = Recorder(), []

    def code():
        n = recorder.load(recorder.frame(), Word.HEADER_END)
        if n < 0:
            raise ResampleError("negative")
        paths.append((bool(n == 1), surely(n == 1), surely(n < 100)))

    recorder.record(scope := Scope(code), None)
    assert (len(scope.recordings), sorted(paths)) == (2, [(False, False, False), (True, True, False)])

"""A record acts as the frozen dataclass with the same fields does."""

import copy
import dataclasses
from dataclasses import FrozenInstanceError, field, replace

import pytest

from resample_ir.support.records import record


def defined(decorator):
    @decorator
    class Base:
        a: int
        b: int = 2
        note: str = field(default="", compare=False, repr=False)

    @decorator
    class Sub(Base):
        c: tuple = field(kw_only=True)
        total: int = field(init=False)

        def __post_init__(self):
            vars(self)["total"] = self.a + self.b

    return Base, Sub


def observed(base, sub):
    x = sub(1, c=(3,))
    match x:
        case sub(a, b):
            matched = a, b
    equal = [x == y for y in (sub(1, 2, "other", c=(3,)), replace(x, b=5), base(1), copy.deepcopy(x), 1)]
    return (
        repr(x),
        matched,
        equal,
        len({x, replace(x, note="other"), replace(x, a=0)}),
        dataclasses.astuple(x),
    )


def test_it_is_built_shown_compared_and_replaced_alike():
    assert observed(*defined(record())) == observed(*defined(dataclasses.dataclass(frozen=True)))


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ((), {"c": ()}),
        ((1,), {}),
        ((1, 2, "", ()), {}),
        ((1,), {"a": 1, "c": ()}),
        ((1,), {"c": (), "total": 3}),
    ],
)
def test_wrong_arguments_are_refused(values, named):
    with pytest.raises(TypeError):
        defined(record())[1](*values, **named)


def test_it_cannot_be_changed():
    x = defined(record())[0](1)
    with pytest.raises(FrozenInstanceError):
        x.a = 2
    with pytest.raises(FrozenInstanceError):
        del x.a

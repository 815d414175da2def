"""No number that is typed into a tiled graph makes its code leave its memory, or compute something else."""

import re
from contextlib import suppress

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.taps import Blur, BlurredAxis, Take, TakenAxis
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import Tensor
from tests.support.graphs import assert_agrees, build, noise, resize
from tests.support.guard_pages import guard_buffers, guarded

X = noise(9)
PADDED = (Remap(11, -1, border=Border.REFLECT),)
FUNCTIONS = {
    "take": lambda e, x: e.add(Take((TakenAxis(0, Tensor.of(np.int64([8, 1, -3]))),)), x),
    "slice": lambda e, x: e.slice(x, 0, 2, None, 3),
    "slice of one": lambda e, x: e.slice(x, 0, 2, None, 30),
    "pad": lambda e, x: e.add(Pad(0, 1, 2, Border.WRAP), x),
    "folded maps": lambda e, x: e.slice(resize(e, e.slice(x, 0, 1, None, 2), {0: 9}), 0, 2, None, 3),
    "pool": lambda e, x: e.add(Pool(Combine.MAX, (Window(0, 3, 2, 3, 2, 1, 1),)), x),
    "blur": lambda e, x: e.add(Blur((BlurredAxis(0, Tensor.of(np.float64([0.5])), 20, 2, PADDED),)), x),
}
INTEGER = re.compile(r"(?:(?<== )|(?<=, )|(?<=\())-?\d+(?![\w.])")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_edit_of_an_index_is_refused_or_right(name, monkeypatch):
    text = re.sub(r"# .*", "", rir.compile(build(FUNCTIONS[name], X)).dump("tile"))
    numbers, accepted = list(INTEGER.finditer(text)), 0
    assert len(numbers) > 4
    for number in numbers:
        old = int(number[0])
        for new in (old - 1, old + 1, 9, -10, 2**62, -(2**62), 2**63, 2**64 + old):
            guard_buffers(monkeypatch, at_end=new > old)
            x, result = guarded(X, at_end=new > old), None
            with suppress(rir.ResampleError):
                graph = rir.parse(f"{text[: number.start()]}{new}{text[number.end() :]}")
                result = rir.compile(graph)(x)
            if result is not None:
                assert_agrees(result, rir.evaluate(graph, x))
                accepted += 1
    assert accepted


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("take", "(8, 1", "(9, 1", "index 9 is out of range for length 9"),
        ("take", "-3)", "-10)", "index -10 is out of range for length 9"),
        ("slice", "start = 2", "start = 3", "length 9"),
        ("folded maps", "start = 1", "start = 3", "length 9"),
    ],
)
def test_an_index_out_of_range_fails_verification(name, old, new, message):
    text = rir.compile(build(FUNCTIONS[name], X)).dump("tile")
    with pytest.raises(rir.ResampleError, match=message):
        rir.parse(text.replace(old, new))

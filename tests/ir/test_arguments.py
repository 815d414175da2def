"""How a call's arguments reach a graph, in every way of running it."""

import re

import numpy as np
import pytest

import resample_ir as rir
from tests.ir.text import graph_text
from tests.support.checks import runners

SCALED_DIFFERENCE = graph_text(
    "%a: f32[n], %b: f32[n]",
    '%0 = param {key = "gain", value = f32[](2)} : f32[]',
    "%1 = sub %a, %b : f32[n]",
    "%2 = mul %1, %0 : f32[n]",
    "return %2",
)
REPEATED = graph_text("%x: u8[], %k: i64[1]", "%0 = expand %x {shape = [%k[0]]} : u8[%k[0]]", "return %0")
A, B = np.float32([5, 7]), np.float32([1, 2])


def each_runner(text):
    return runners(rir.parse(text)).values()


def test_inputs_go_by_position_or_name_and_params_by_name():
    for run in each_runner(SCALED_DIFFERENCE):
        assert run(A, B).tolist() == run(A, b=B).tolist() == run(b=B, a=A).tolist() == [8, 10]
        assert run(A, B, gain=np.float32(3)).tolist() == [12, 15]


@pytest.mark.parametrize(
    ("positional", "named", "message"),
    [
        ([A], {}, 'input "b" is missing; the graph takes "a", "b"'),
        ([A, B, A], {}, "3 inputs were given"),
        ([A, B], {"a": A}, 'input "a" is given twice'),
        ([A, B], {"c": A}, 'there is no input "c"'),
        ([A, [1.0, 2.0]], {}, 'input "b": expected a NumPy array or a torch tensor, not list'),
        ([A, B.astype(np.float64)], {}, 'input "b": expected f32[n] with n = 2, got f64[2]'),
        ([A, B[:1]], {}, 'input "b": expected f32[n] with n = 2, got f32[1]'),
        ([A[None], B], {}, 'input "a": expected f32[n], got f32[1, 2]'),
        ([A, B.astype(np.complex64)], {}, "type complex64 is not supported"),
        ([A, B.astype(">f8")], {}, 'input "b": expected f32[n] with n = 2, got f64[2]'),
        ([A, B], {"gain": A}, 'input "gain": expected f32[], got f32[2]'),
    ],
)
def test_wrong_arguments_are_refused_by_name(positional, named, message):
    for run in each_runner(SCALED_DIFFERENCE):
        with pytest.raises(rir.ResampleError, match=re.escape(message)):
            run(*positional, **named)


def test_the_values_of_an_input_can_set_a_shape():
    for run in each_runner(REPEATED):
        for count in (3, 0, 5):
            assert run(np.uint8(7), np.int64([count])).tolist() == [7] * count


@pytest.mark.parametrize(("count", "message"), [(-1, "none negative"), (2**60, "is too large")])
def test_an_impossible_shape_is_refused(count, message):
    for run in each_runner(REPEATED):
        with pytest.raises(rir.ResampleError, match=message):
            run(np.uint8(7), np.int64([count]))


def test_several_results_are_a_tuple_of_arrays_of_their_own():
    for run in each_runner(graph_text("%a: f32[2]", "return %a, %a")):
        results = run(A)
        assert isinstance(results, tuple)
        assert [result.tolist() for result in results] == [[5, 7], [5, 7]]
        assert not any(np.shares_memory(result, A) for result in results)

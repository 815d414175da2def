"""Printed text parses back to the same graph."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import resample_ir as rir
from resample_ir.ir.expr import FUNCTIONS, RESERVED_NAMES, Element, Symbol, apply
from resample_ir.ir.graph import Builder, Origin
from resample_ir.ir.ops.extern import Argument, Extern
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Neg
from resample_ir.ir.ops.sources import Constant, Param
from resample_ir.ir.types import DType, Tensor, TensorType
from tests.ir.text import EVERYTHING, graph_text

FLOATS = [dtype for dtype in DType if dtype.is_float]


def reparsed(graph):
    parsed = rir.parse(str(graph))
    assert str(parsed) == str(graph)
    return parsed


def constant_graph(array):
    builder = Builder()
    return builder.finish("g", [builder.add(Constant(Tensor.of(array)))])


def assert_constant_survives(array):
    result = rir.evaluate(reparsed(constant_graph(array)))
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_every_construct_prints_as_it_was_written():
    assert str(rir.parse(EVERYTHING)) == EVERYTHING


def test_a_schedule_prints_as_it_was_written():
    text = graph_text(
        "%x: f32[4, 8]",
        "%0 = kernel %x {layout = [1, 0], slot = 0, schedules = [",
        "    {outer = [0], row = 1, lanes = 8, tile = 8, parallel = true}]} : f32[4, 8] {",
        "  %1 = neg %x : f32[4, 8]",
        "  return %1",
        "}",
        "return %0",
        stage="tile",
    )
    assert str(rir.parse(text)) == text


@pytest.mark.parametrize(
    "text",
    ["\ufeff" + EVERYTHING, EVERYTHING.replace("\n", "\r\n"), EVERYTHING.replace("\n", "\t# a note\n\n")],
    ids=["byte order mark", "CRLF", "comments"],
)
def test_what_editors_add_is_ignored(text):
    assert rir.parse(text) == rir.parse(EVERYTHING)


@pytest.mark.parametrize("dtype", DType)
@given(data=st.data(), shape=st.lists(st.integers(0, 4), max_size=3))
def test_constants_keep_every_bit(dtype, data, shape):
    size = math.prod(shape) * dtype.itemsize
    raw = np.frombuffer(data.draw(st.binary(min_size=size, max_size=size)), np.uint8)
    assert_constant_survives((raw & 1 if dtype is DType.BOOL else raw).view(dtype.numpy).reshape(shape))


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_floats_keep_every_bit(dtype):
    unsigned = np.dtype(f"u{dtype.itemsize}")
    infinity, nan = (int(np.array(x).astype(dtype.numpy).view(unsigned)) for x in (np.inf, np.nan))
    zero, denormal, largest, signalling_nan, nan_with_payload = 0, 1, infinity - 1, infinity + 1, nan + 1
    for bits in (zero, denormal, largest, infinity, signalling_nan, nan, nan_with_payload):
        for sign in (0, 1 << 8 * dtype.itemsize - 1):
            assert_constant_survives(np.array([sign | bits], unsigned).view(dtype.numpy))


def test_a_short_constant_is_listed_in_its_shortest_digits():
    array = np.float32([0.1, -0.0, 1e-45, -np.inf, np.nan])
    assert "f32[5](0.1, -0.0, 1e-45, -inf, nan)" in str(constant_graph(array))


def test_a_large_constant_is_one_token():
    array = np.random.default_rng(0).standard_normal((500, 500), np.float32)
    assert len(str(constant_graph(array))) < 4 / 3 * array.nbytes + 200
    assert_constant_survives(array)


@pytest.mark.parametrize("fill", [-0.0, 0.1, 1e300, 5e-324, -math.inf, math.nan, 2**63 - 1])
def test_numbers_in_attributes_are_exact(fill):
    builder = Builder()
    padded = builder.add(Pad(0, 1, fill=fill), builder.input("x", TensorType(DType.F64, (1,))))
    assert repr(reparsed(builder.finish("g", [padded])).nodes[0].op.fill) == repr(fill)


KEYWORDS = ["rir", "graph", "return", "as", "from", "base64", "f32", "select", "order", "android", "e5"]


@given(
    st.text() | st.sampled_from([*KEYWORDS, *sorted(RESERVED_NAMES), "0", 'a"b\\', "#", "\x1b[2J", "\ud800"])
)
def test_any_string_can_be_a_name(name):
    builder = Builder()
    builder.origin = Origin(name, name)
    result = builder.add(Neg(), builder.input(name, TensorType(DType.F32, (2,))))
    builder.add(Param(name + "'", Tensor.of(np.float32(1))))
    graph = reparsed(builder.finish(name, [result], [name]))
    assert {graph.name, graph.inputs[0].name, *vars(graph.nodes[0].origin).values(), *graph.output_names} == {
        name
    }
    assert graph.nodes[1].op.key == name + "'"
    assert str(graph).replace("\n", "").isprintable()


@pytest.mark.parametrize("name", KEYWORDS)
def test_a_dimension_may_be_named_like_a_keyword(name):
    graph = rir.parse(graph_text(f"%x: u8[{name}, 2 * {name}]", "return %x"))
    assert reparsed(graph).inputs[0].shape == (Symbol(name), 2 * Symbol(name))


@st.composite
def calls(draw, arguments):
    function = draw(st.sampled_from(list(FUNCTIONS)))
    try:
        return apply(function, *(draw(arguments) for _ in range(FUNCTIONS[function][0])))
    except rir.ResampleError:  # such as a division by zero
        assume(False)


LEAVES = st.one_of(
    st.sampled_from([Symbol("h"), Symbol("w"), Element("s", 0), Element("s", 1)]),
    st.integers(-3, 3),
    st.fractions(max_denominator=9).filter(lambda x: x.denominator > 1),
    st.floats(),
    st.booleans(),
)


@given(st.lists(st.recursive(LEAVES, calls), min_size=5, max_size=5))
def test_expressions_keep_their_structure(expressions):
    builder = Builder()
    x = builder.input("x", TensorType(DType.F32, (Symbol("h"), Symbol("w"))))
    builder.input("s", TensorType(DType.F32, (2,)))
    result = builder.add(Extern("d", "op", (x.type,), (Argument("k", tuple(expressions)),)), x)
    (argument,) = reparsed(builder.finish("g", [result])).nodes[0].op.arguments
    assert repr(argument.value) == repr(tuple(expressions))  # `==` would take 1 for 1.0, and no NaN


def test_a_length_that_holds_nan_equals_its_copy():
    builder = Builder()
    x = builder.input("x", TensorType(DType.F32, (Symbol("h"),)))
    odd = TensorType(DType.F32, (apply("floor", apply("max", Symbol("h"), float("nan"))),))
    graph = builder.finish("g", [builder.add(Extern("d", "op", (odd,), ()), x)])
    assert reparsed(graph).outputs[0].type == odd


def test_a_live_param_prints_its_current_value():
    weight, builder = np.float32([1, 2]), Builder()
    graph = builder.finish("g", [builder.add(Param("w", Tensor.of(weight), lambda: weight))])
    weight[0] = 5
    snapshot = reparsed(graph)
    weight[1] = 6
    assert rir.evaluate(snapshot).tolist() == [5, 2]
    assert rir.evaluate(graph).tolist() == [5, 6]

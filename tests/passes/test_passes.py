"""What each pass leaves in the graph. The results are checked against the interpreter throughout."""

import re

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.frontend.common.pooling import shuffled
from resample_ir.frontend.common.sampling import affine_grid, grid_coordinates
from resample_ir.ir.expr import Symbol
from resample_ir.ir.indexing import Border
from resample_ir.ir.ops.piecewise import Pad
from resample_ir.ir.ops.pointwise import Add, Div, Exp, Mul, Neg
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.reductions import ArgMax, ReduceMax
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.ops.views import Contiguous, Transpose
from resample_ir.ir.tables.recipes import Combine, Filter
from resample_ir.ir.types import DType, TensorType
from tests.support.graphs import assert_agrees, build, checked, noise, op_names, resize

X = noise(3, 12, 20)


def simplified(function):
    return checked(build(function, X), X).dump("simplify")


def up(emit, x, filter=Filter.LINEAR):
    return resize(emit, x, {1: 2 * x.shape[1], 2: 2 * x.shape[2]}, filter)


def test_constants_fold():
    def function(e, x):
        three = e.add(Add(), e.scalar(1, DType.F32), e.scalar(2, DType.F32))
        return e.add(Div(), x, e.add(Mul(), three, three))

    text = simplified(function)
    assert op_names(text) == ["constant", "div"]
    assert "f32[](9.0)" in text


def test_repeated_and_dead_nodes_go():
    def function(e, x):
        e.add(Exp(), x)
        return e.add(Add(), up(e, e.add(Neg(), x)), up(e, e.add(Neg(), x)))

    assert op_names(simplified(function)) == ["neg", "interpolate", "add"]


def test_zeros_of_different_sign_stay_apart():
    graph = build(lambda e, x: [e.add(Pad(0, 1, fill=zero), x) for zero in (0.0, -0.0)], X)
    assert [bool(np.signbit(y[0, 0, 0])) for y in rir.compile(graph)(X)] == [False, True]


def test_views_that_cancel_go():
    def function(e, x):
        x = e.add(Transpose((1, 2, 0)), e.add(Transpose((2, 0, 1)), x))
        return e.add(Neg(), e.reshape(e.reshape(x, (36, 20)), X.shape))

    assert op_names(simplified(function)) == ["neg"]


def test_index_maps_fold_into_the_tables_on_both_sides():
    def function(e, x):
        x = e.add(Pad(2, 3, 1, Border.REFLECT), e.flip(e.add(Pad(1, 2, 2, Border.EDGE), x), 2))
        return e.add(Pad(1, 2, 0, Border.REFLECT), e.slice(e.slice(up(e, x), 1, 3, 20), 2, None, 5, -2))

    text = simplified(function)
    assert op_names(text) == ["interpolate"]
    assert "size = 32, scale = 2" in text  # a crop keeps the axis's own size and scale
    assert "after = [" in text


def test_a_constant_pad_and_a_shared_resize_do_not_fold():
    def function(e, x):
        y = up(e, e.add(Pad(2, 1, 1, fill=0.5), x))
        return e.slice(y, 2, 0, 5), y

    assert op_names(simplified(function)) == ["pad", "interpolate", "slice"]


def warped(e, x):
    """Its matrix takes too long to compute for every pixel, so that happens in a prelude."""
    theta = e.unsqueeze(e.slice(e.slice(e.select(x, 0, 0), 0, 0, 2), 1, 0, 3), [0])
    for _ in range(10):
        theta = e.add(Neg(), theta)
    grid = e.add(Neg(), affine_grid(e, theta, (9, 17), align_corners=True))
    axes = tuple(SampledAxis(axis, Filter.LINEAR) for axis in (2, 3))
    return e.add(Sample(axes), e.unsqueeze(x, [0]), *grid_coordinates(e, grid, (12, 20), align_corners=True))


POOL = Pool(Combine.MAX, (Window(1, 6, taps=2, stride=2), Window(2, 7)))
KERNEL_COUNTS = {
    "maths on both sides": (1, lambda e, x: e.add(Exp(), up(e, e.add(Neg(), x)))),
    "padded": (1, lambda e, x: e.add(Neg(), e.add(Pad(2, 3, 3), e.add(Pad(1, 2, 2), up(e, x))))),
    "argmax": (1, lambda e, x: e.reduce(ArgMax, up(e, x, Filter.NEAREST), [0], keep_axes=False)),
    "softmax": (1, lambda e, x: e.softmax(up(e, x), 0)),
    "softmax, then max": (1, lambda e, x: e.reduce(ReduceMax, e.softmax(up(e, x), 0), [0], keep_axes=True)),
    "concat of resizes": (1, lambda e, x: e.concat([up(e, x), up(e, x, Filter.CUBIC)], 0)),
    "stack of resizes": (1, lambda e, x: e.stack([up(e, x), up(e, x, Filter.CUBIC)], 0)),
    "a pool with maths on both sides": (1, lambda e, x: e.add(Exp(), e.add(POOL, e.add(Neg(), x)))),
    "a pixel shuffle": (1, lambda e, x: shuffled(e, x, (3, 6, 2, 10, 2), (0, 2, 4, 1, 3), (12, 6, 10))),
    "an affine warp": (1, warped),
    "flattened, in C order": (1, lambda e, x: e.add(Contiguous(), e.reshape(up(e, x), (3, 24 * 40)))),
    "flattened": (1, lambda e, x: e.reshape(up(e, x), (3, 24 * 40))),
    "a cheap source is repeated": (2, lambda e, x: [up(e, y := e.add(Neg(), x)), up(e, y, Filter.CUBIC)]),
    "two tables are not multiplied": (2, lambda e, x: up(e, up(e, x))),
    "a resize is not repeated": (2, lambda e, x: e.add(Add(), y := up(e, x), e.flip(y, 2))),
    "broadcast back along its axis": (1, lambda e, x: e.add(Add(), x, e.reduce(ReduceMax, x, [1], True))),
    "reduced along the resize": (2, lambda e, x: e.reduce(ReduceMax, up(e, x), [2], keep_axes=False)),
}


@pytest.mark.parametrize("name", KERNEL_COUNTS)
def test_kernel_counts(name):
    count, function = KERNEL_COUNTS[name]
    assert len(checked(build(function, X), X).kernels) == count


def test_a_long_run_of_reuse_fuses_in_linear_time():
    def function(e, x):
        for _ in range(2000):
            x = e.add(Add(), x, x)
        return x

    x = noise(20, dtype=np.int64)
    module = rir.compile(build(function, x))
    assert len(module.kernels) < 20
    assert module(x).tolist() == [0] * 20  # every bit has been shifted out


def test_dead_intermediates_give_up_their_buffers():
    def function(e, x):
        for size in (30, 15, 40, 25, 35):
            x = resize(e, x, {2: size})
        return x

    text = checked(build(function, X), X).dump("tile")
    assert re.findall(r"slot = (\d)", text) == ["0", "1", "0", "1"]
    with pytest.raises(rir.ResampleError, match="slot 0 still holds a value that is needed"):
        rir.compile(rir.parse(text.replace("slot = 1", "slot = 0")))(X)


def test_a_reshape_is_copied_only_when_the_strides_force_it():
    graph = build(lambda e, x: resize(e, e.reshape(x, (36, 20)), {1: 30}), X)
    module, fortran = checked(graph, X), np.asfortranarray(X)
    assert "slot" not in module.dump("tile")
    assert "slot" in module.dump("tile", {"x": fortran})
    assert_agrees(module(fortran), rir.evaluate(graph, X))


def test_symbolic_shapes_stay_short_along_a_chain():
    def function(e, x, y):
        for _ in range(40):
            x = e.add(Add(), x, y)
        for _ in range(40):
            x = e.slice(x, 0, 1, -1)
        return x

    graph = build(function, *(TensorType(DType.F32, (Symbol(name),)) for name in "ab"))
    assert len(str(graph.outputs[0].type)) < 1500
    checked(graph, noise(100), noise(1), tolerance=0)

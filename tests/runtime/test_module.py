"""Calling a compiled module: arguments, results, `out`, dumps and threads."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import resample_ir as rir
from resample_ir.ir.ops.pointwise import Add
from resample_ir.ir.tables.recipes import Filter
from tests.runtime.graphs import ANY_SIZE, LARGE, RAMP, SCALED, UP, X
from tests.support.graphs import ARCHITECTURES, assert_agrees, build, checked, exit_code, noise, resize


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (lambda x: [x.to("meta")], "the tensor is on meta"),
        (lambda x: [x.to_sparse()], "the tensor cannot be read in place"),
        (lambda x: [torch.complex(x, x).conj().imag], "the tensor cannot be read in place"),
        (lambda x: [x, x], "2 inputs were given"),
    ],
)
def test_tensors_that_cannot_be_used_are_refused(given, cause):
    with pytest.raises(rir.ResampleError, match=cause):
        rir.compile(UP)(*given(torch.tensor(X)))


def test_values_that_set_shapes_and_params_are_read_on_each_call():
    module = rir.compile(rir.parse(SCALED))
    assert module(RAMP, np.float32([0.5])).tolist() == [2, 6]
    assert module(RAMP, np.float32([1.5])).tolist() == [2, 2, 4, 6, 6, 8]
    assert module(RAMP, np.float32([1]), gain=np.float32(-1)).tolist() == [-1, -2, -3, -4]


def test_a_tiled_graph_refuses_other_shape_values():
    module = rir.compile(rir.parse(SCALED))
    with pytest.raises(rir.ResampleError, match='input "s": its values set the shapes'):
        module.dump("tile")
    resumed = rir.compile(rir.parse(module.dump("tile", {"s": np.float32([0.5])})))
    assert resumed(RAMP, np.float32([0.5])).tolist() == [2, 6]
    with pytest.raises(rir.ResampleError, match=r"tiled for %s\[0\] = 0.5"):
        resumed(RAMP, np.float32([2]))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X[:, :5], r"expected f32\[2, 9, 20\], got f32\[2, 5, 20\]"),
        (X[0], r"got f32\[9, 20\]"),
        (X.astype(np.float64), r"got f64\[2, 9, 20\]"),
        (X.astype(">f8"), r"got f64\[2, 9, 20\]"),
        (X.tolist(), "not list"),
    ],
)
def test_a_wrong_input_is_refused_also_after_a_right_one(x, message):
    module = checked(UP, X)
    with pytest.raises(rir.ResampleError, match=f'input "x": .*{message}'):
        module(x)


def test_awkward_memory_is_read_in_place():
    unaligned = np.ndarray(X.shape, X.dtype, np.empty(X.size * 5 + 1, np.uint8), 1, (900, 100, 5))
    unaligned[...] = X
    for x in (unaligned, X[::-1, ::-1, ::-1], np.broadcast_to(X[:1, :, :1], X.shape)):
        checked(UP, x)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function", [rir.compile(UP), lambda x: rir.evaluate(UP, x), lambda x: rir.resize(x, (18, 50))]
)
def test_a_mask_is_not_dropped_in_silence(function):
    with pytest.raises(rir.ResampleError, match="has masked elements"):
        function(np.ma.masked_greater(X, X.mean()))
    np.testing.assert_array_equal(function(X), function(np.ma.masked_invalid(X)))  # nothing is masked


def test_offsets_past_32_bits():
    far_apart = np.lib.stride_tricks.as_strided(np.empty(2**30 + 200, np.float32), X.shape, (2**32, 80, 4))
    far_apart[...] = X
    checked(UP, far_apart)


@pytest.mark.parametrize("sizes", [{0: 2**20, 1: 2**22}, {0: 2**42}, {0: 2**40, 1: 2**40}])
def test_a_result_beyond_any_memory_is_refused(sizes):
    x = noise(2, 2)
    with pytest.raises(rir.ResampleError, match=r"not enough memory|too large"):
        rir.compile(build(lambda e, x: resize(e, x, sizes, Filter.NEAREST), x))(x)


def test_an_empty_batch_gives_an_empty_result():
    assert rir.compile(ANY_SIZE)(X[:0]).shape == (0, 18, 40)


def test_results_share_memory_with_nothing():
    module = rir.compile(build(lambda e, x: [x, y := e.reshape(x, (18, 20)), y], X))
    arrays = [X, *module(X), *module(X)]
    assert all(array.flags.writeable and array.tobytes() == X.tobytes() for array in arrays)
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


@pytest.mark.parametrize("order", ["C", "F"])
def test_out_is_filled_and_returned(order):
    out = np.empty((2, 18, 50), np.float32, order)
    assert rir.compile(UP)(X, out=out) is out
    assert_agrees(out, rir.evaluate(UP, X))


def test_an_unusable_out_is_refused():
    module, block = rir.compile(UP), np.zeros((2, 18, 100), np.float32)
    inside = block.ravel()[: X.size].reshape(X.shape)
    for x, out, message in [
        (X, block, r"expected f32\[2, 18, 50\], got f32\[2, 18, 100\]"),
        (X, block[..., ::2], "gaps"),
        (X, np.broadcast_to(np.float32(0), (2, 18, 50)), "read-only"),
        (X, (block, block), "1 output, not 2"),
        (inside, block.ravel()[: 2 * 18 * 50].reshape(2, 18, 50), "overlaps an input"),
    ]:
        with pytest.raises(rir.ResampleError, match=f"out: .*{message}"):
            module(x, out=out)
    assert not block.any()


def test_out_is_checked_also_after_a_right_one():
    module = rir.compile(build(lambda e, x: [x, e.add(Add(), x, x)], X))
    first, second = np.zeros_like(X), np.zeros_like(X)
    module(X, out=(first, second))
    for other, message in [
        (second.view(np.int32), "got i32"),
        (second.view(X.dtype.newbyteorder()), "byte order"),
        (second.reshape(18, 20), r"got f32\[18, 20\]"),
        (second[::-1], "give a dense one"),
        (first, "overlaps an input or another output"),
        (X, "overlaps an input"),
    ]:
        with pytest.raises(rir.ResampleError, match=f"out: .*{message}"):
            module(X, out=(first, other))


def test_dumps_take_shapes():
    module = rir.compile(ANY_SIZE)
    assert module.stages == ("import", "simplify", "fuse", "tile", "llvm", "asm")
    assert "f32[1, 60, 80]" in module.dump("tile", {"x": (1, 30, 40)})
    for arguments, message in [
        (["tile"], 'input "x": this stage needs fixed sizes'),
        (["tile", {"y": (1,)}], 'there is no input "y"'),
        (["tile", {"x": (1, -2, 3)}], "is not a shape"),
        (["tile", (1, 30, 40)], "shapes must be a dict"),
        (["ptx"], 'no stage "ptx"; use import'),
    ]:
        with pytest.raises(rir.ResampleError, match=message):
            module.dump(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "tpu"}, "use cpu"), ({"arch": "z80"}, "use x86-64-v2"), ({"threads": 0}, "from 1 up")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(UP, **options)


def test_code_for_another_processor_does_not_run():
    foreign = "x86-64-v3" if "aarch64" in ARCHITECTURES else "aarch64"
    with pytest.raises(rir.ResampleError, match=f"cannot run {foreign} code"):
        rir.compile(UP, arch=foreign)(X)


def test_an_extern_is_refused_by_name():
    text = """rir 1 import
    graph g(%x: f32[2]) {
      %0 = extern %x {dialect = "aten", operator = "conv1d", types = [f32[2]]} : f32[2] from "stem"
      return %0
    }"""
    for options in ({"strict": True}, {"strict": True, "target": "cuda"}):
        with pytest.raises(
            rir.ResampleError, match=re.escape('node "stem" (extern): "aten.conv1d" is not compiled')
        ):
            rir.compile(rir.parse(text), **options)


def test_a_module_that_has_run_pickles():
    module = checked(UP, X)
    assert_agrees(pickle.loads(pickle.dumps(module))(X), module(X), 0)


def test_the_thread_count_changes_no_bit():
    alone = rir.compile(ANY_SIZE, threads=1)(LARGE)
    for threads in (2, 7):
        module = rir.compile(ANY_SIZE, threads=threads)
        assert "parallel = true" in module.dump("tile", {"x": LARGE})
        assert "parallel" not in module.dump("tile", {"x": X})
        assert module(LARGE).tobytes() == alone.tobytes()


def test_one_module_serves_many_threads_at_once():
    module = rir.compile(ANY_SIZE, threads=2)
    images = [LARGE[:, : 200 + n, n:] for n in range(8)]
    expected = [rir.evaluate(ANY_SIZE, image) for image in images]
    with ThreadPoolExecutor(8) as pool:
        assert_agrees(list(pool.map(module, images * 5)), expected * 5)


def test_a_forked_child_has_threads_of_its_own():
    module = rir.compile(ANY_SIZE, threads=2)
    expected = module(LARGE)
    assert exit_code(lambda: assert_agrees(module(LARGE), expected, 0)) == 0

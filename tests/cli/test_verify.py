"""`verify`: it passes what rounding explains, and finds and places what it does not."""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest
from PIL import Image

from resample_ir.ir.ops.pointwise import Add, Trunc
from resample_ir.ir.types import DType
from resample_ir.runtime.module import Module
from tests.cli.command import fail, invoke, succeed, write_model, write_onnx
from tests.cli.faults import miscompile
from tests.cli.image_files import pixels_of
from tests.cli.lookalikes import LOOKALIKES, VOID, write_lookalikes, write_void
from tests.support.random_graphs import RandomGraph

RANDOM = np.random.default_rng(0)
CHAIN = """
    [shift] a = Sub (x, half)
    [grow] b = Resize <mode = "cubic"> (a, , scales)
    [centre] c = Sub (b, half)
    [shrink] d = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (c)
    [gain] y = Mul (d, half)
    [other] z = Neg (x)
"""


def write_chain(path="m.onnx", body=CHAIN):
    outputs = "float[1, 2, h, w] z, float[1, 2, i, j] y"
    write_onnx(
        path, "float[1, 2, 9, 11] x", outputs, body, "float half = {0.5}, float[4] scales = {1, 1, 2, 2}"
    )


def differences(command):
    result = invoke(command)
    assert (result.exit_code, result.stderr) == (3, "")
    return result.stdout


def doubts(command):
    result = invoke(command)
    assert (result.exit_code, result.stderr) == (4, "")
    return result.stdout


def verdicts(printed):
    return [line for line in printed.splitlines() if not line.startswith((" ", "input"))]


def spoil_results(monkeypatch, change):
    """Those of the whole model, which is called first, and not of the parts that are compiled afterwards."""
    call = Module.__call__

    def spoiled_once(*arguments):
        monkeypatch.setattr(Module, "__call__", call)
        return change(call(*arguments))

    monkeypatch.setattr(Module, "__call__", spoiled_once)


def test_each_output_has_a_line_for_each_reference():
    write_chain()
    lines = succeed("verify m.onnx").splitlines()
    assert lines[0] == 'input "x": f32[1, 2, 9, 11], random'
    assert lines[1::3] == ["interpreter: agrees", "onnxruntime: agrees"]
    assert lines[2::3] == ['  output "z", f32[1, 2, 9, 11]: equal'] * 2
    for line in lines[3::3]:
        assert line.startswith('  output "y", f32[1, 2, 9, 11]: the largest error is ')
        assert float(line.split()[-1]) < 2e-5


@pytest.mark.parametrize(
    ("origin", "wrong", "place"),
    [
        ("shift", lambda op: Add(), 'node "shift" (sub)'),
        ("grow", lambda op: replace(op, cubic_a=-0.749), 'node "grow" (interpolate)'),
        ("centre", lambda op: Add(), 'node "centre" (sub)'),
        ("gain", lambda op: Add(), 'node "gain" (mul)'),
    ],
)
def test_a_wrong_kernel_is_found_and_placed(origin, wrong, place, monkeypatch):
    write_chain()
    miscompile(monkeypatch, origin, wrong)
    printed = differences("verify m.onnx")
    assert verdicts(printed) == ["interpreter: DIFFERS", "onnxruntime: DIFFERS"]
    assert printed.count('output "z", f32[1, 2, 9, 11]: equal') == 2
    assert f"\n  first to diverge: {place}: " in printed
    assert "it agrees with the interpreter at each node" in printed


def test_a_fault_of_fusion_is_placed_where_the_kernel_goes_wrong(monkeypatch):
    write_chain()
    miscompile(monkeypatch, "shift", lambda op: Add(), only_beside="grow")
    assert 'first to diverge: node "grow"' in differences("verify m.onnx")


@pytest.mark.parametrize("stage", ["fuse", "tile"])
def test_a_later_stage_is_placed_by_kernel(stage, monkeypatch):
    write_chain()
    succeed(f"dump m.onnx --stage {stage} -o m.rir")
    assert verdicts(succeed("verify m.rir --against m.onnx")) == [
        "interpreter: agrees",
        "onnxruntime: agrees",
    ]
    call = Module.__call__

    def wrong_after_pooling(module, *arrays):
        results = call(module, *arrays)
        if "pool" not in str(module.graph):
            return results
        return (results[0], results[1] + 1) if isinstance(results, tuple) else results + 1

    monkeypatch.setattr(Module, "__call__", wrong_after_pooling)
    assert 'first to diverge: node "shrink" (kernel)' in differences("verify m.rir")


@pytest.mark.parametrize(
    ("old", "new", "finding"),
    [
        ('"cubic"', '"cubic", cubic_coeff_a = -0.74', 'node "grow" (interpolate): '),
        ("c = Sub", "c = Add", 'node "centre" (sub): 792 of 792 values are off'),
        ("strides = [2, 2]", "strides = [2, 1]", 'node "shrink" (pool): expected float32[1, 2, 9, 21]'),
    ],
)
def test_a_framework_that_differs_is_found_and_placed(old, new, finding):
    write_chain()
    write_chain("other.onnx", CHAIN.replace(old, new))
    printed = differences("verify m.onnx --against other.onnx")
    assert verdicts(printed) == ["interpreter: agrees", "onnxruntime: DIFFERS"]
    assert f"first to diverge: {finding}" in printed


def test_a_known_departure_of_onnxruntime_from_the_specification():
    """It copies the input when no length changes, whatever the scales."""
    body = 'a = Relu (x) b = Resize <mode = "linear"> (a, , scales) y = Neg (b)'
    write_onnx(
        "m.onnx", "float[1, 1, 8, 8] x", "float[1, 1, 8, 8] y", body, "float[4] scales = {1, 1, 1.1, 1.1}"
    )
    assert 'first to diverge: node "b" (interpolate)' in differences("verify m.onnx")


CONSTANTS = """float[4] scales = {1, 1, 1.7, 2.3}, int64[4] sizes = {1, 5, 30, 42}, float half = {0.5},
    float many = {255}, int64[4] size = {1, 5, 50, 70},
    float[1, 2, 3] theta = {0.9, 0.2, 0.1, -0.2, 0.9, 0}"""
LINEAR = 'a = Resize <mode = "linear"> (x, , scales)'


@pytest.mark.parametrize(
    ("source", "result", "body"),
    [
        ("float", "int64", f"{LINEAR} y = ArgMax <axis = 1> (a)"),
        ("float", "float", f"{LINEAR} b = Mul (a, many) y = Softmax <axis = 1> (b)"),
        ("float", "uint8", f"{LINEAR} b = Mul (a, many) y = Cast <to = 2> (b)"),
        ("float", "float", f"{LINEAR} b = Less (a, half) y = Where (b, a, many)"),
        ("float", "int64", f"{LINEAR} b, y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)"),
        ("uint8", "uint8", 'y = Resize <mode = "linear"> (x, , scales)'),
        ("float16", "float16", 'y = Resize <mode = "linear"> (x, , scales)'),
        ("uint8", "uint8", 'y = Resize <nearest_mode = "floor"> (x, , , sizes)'),
        ("float", "float", 'g = AffineGrid (theta, size) y = GridSample <mode = "cubic"> (x, g)'),
        ("float", "float", 'g = AffineGrid (theta, size) y = GridSample <mode = "nearest"> (x, g)'),
    ],
)
def test_rounding_and_near_ties_are_no_difference(source, result, body):
    write_onnx("m.onnx", f"{source}[1, 5, 50, 70] x", f"{result}[n, c, h, w] y", body, CONSTANTS)
    levels = RANDOM.integers(0, 4, (1, 5, 50, 70)) * 85  # so few that ties are everywhere
    np.save("x.npy", np.uint8(levels) if source == "uint8" else (levels / 255).astype(f"{source}32"[:7]))
    assert verdicts(succeed("verify m.onnx x.npy")) == ["interpreter: agrees", "onnxruntime: agrees"]


@pytest.mark.parametrize(
    ("result", "body"),
    [
        ("int64", f"{LINEAR} y = ArgMax <axis = 1> (a)"),
        ("uint8", f"{LINEAR} b = Mul (a, many) y = Cast <to = 2> (b)"),
        ("float", 'g = AffineGrid (theta, size) y = GridSample <mode = "nearest"> (x, g)'),
    ],
)
def test_one_wrong_value_away_from_a_tie_is_a_difference(result, body, monkeypatch):
    write_onnx("m.onnx", "float[1, 5, 50, 70] x", f"{result}[n, c, h, w] y", body, CONSTANTS)
    spoil_results(monkeypatch, lambda y: np.add.at(y, (0, 0, 20, 30), 1) or y)
    printed = differences("verify m.onnx")
    assert verdicts(printed) == ["interpreter: DIFFERS", "onnxruntime: DIFFERS"]
    assert "the largest error is 1; 1 of " in printed and "at [0, 0, 20, 30]" in printed
    assert "no one node diverges: the output agrees when it is compiled alone" in printed


def test_the_other_side_of_a_tie_is_counted(monkeypatch):
    lines = "%0 = exp %x : f32[2, 3]", "%1 = argmax %0 {axis = 0} : i64[1, 3]", "return %1"
    write_model("%x: f32[2, 3]", *lines)
    np.save("x.npy", np.float32([[1, 1, 1], [1, 0, 2]]))
    spoil_results(monkeypatch, lambda y: np.int64([[1, 0, 1]]))
    assert "1 of 3 values fall the other way at a near tie" in succeed("verify m.rir x.npy")


def test_what_rounding_leaves_unchecked_is_said():
    lines = "%0 = exp %x : f32[4]", "%1 = sub %0, %y : f32[4]", "%2 = div %y, %1 : f32[4]", "return %2"
    write_model("%x: f32[4], %y: f32[4]", *lines)
    np.savez("in.npz", x=np.zeros(4, np.float32), y=np.float32([1.000001, 2, 3, 4]))
    assert "25% of it is unchecked" in succeed("verify m.rir in.npz")
    np.savez("in.npz", x=np.zeros(4, np.float32), y=np.float32([1.000001] * 3 + [4]))
    assert "75% of it is unchecked" in doubts("verify m.rir in.npz")
    np.savez("in.npz", x=np.zeros(4, np.float32), y=np.float32([5, 2, 3, 4]))
    assert "unchecked" not in succeed("verify m.rir in.npz")


def test_asking_for_nan_is_no_near_tie(monkeypatch):
    write_model("%x: f32[4]", "%0 = exp %x : f32[4]", "%1 = ne %0, %0 : bool[4]", "return %1")
    spoil_results(monkeypatch, np.logical_not)
    assert "interpreter: DIFFERS" in differences("verify m.rir")


def test_ties_are_exact_where_float32_is():
    for path, mode in {"m.onnx": "round_prefer_floor", "other.onnx": "round_prefer_ceil"}.items():
        body = f'y = Resize <nearest_mode = "{mode}"> (x, , scales)'
        write_onnx(path, "float[8] x", "float[4] y", body, "float[1] scales = {0.5}")
    assert "4 of 4 values are off" in differences("verify m.onnx --against other.onnx")


@pytest.mark.parametrize("case", LOOKALIKES)
def test_a_model_that_only_looks_alike_does_not_agree(case):
    status = write_lookalikes(case)
    assert invoke("verify m.onnx x.npy --against other.onnx").exit_code == status


@pytest.mark.parametrize("case", [name for name, case in LOOKALIKES.items() if case.agrees_with_itself])
def test_the_same_models_agree_with_themselves(case):
    write_lookalikes(case)
    assert verdicts(succeed("verify m.onnx x.npy")) == ["interpreter: agrees", "onnxruntime: agrees"]


@pytest.mark.parametrize("case", VOID)
def test_an_output_that_is_or_comes_of_nan_is_inconclusive(case):
    write_void(case)
    printed = doubts("verify m.onnx")
    assert verdicts(printed) == ["interpreter: INCONCLUSIVE", "onnxruntime: INCONCLUSIVE"]
    assert "100% of it is unchecked: on these inputs, it is NaN or infinite" in printed


COORDINATE_MODES = ["half_pixel", "asymmetric", "align_corners", "half_pixel_symmetric", "tf_crop_and_resize"]


@pytest.mark.parametrize("coordinates", COORDINATE_MODES)
def test_the_ties_that_onnxruntime_moves_are_foreseen(coordinates):
    np.save("x.npy", np.arange(90 * 66, dtype=np.float32).reshape(90, 66) % 97)
    constants = "float[4] roi = {0.1, -0.2, 0.9, 1.2}, float[2] scales = {%s}, int64[2] sizes = {%s}"
    rules, moved = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"], 0
    for rule, (scales, sizes) in product(rules, [("1.2, 0.3", "213, 44"), ("0.6, 0.33333334", "63, 79")]):
        for lengths in ("scales", ", sizes"):
            attributes = f'nearest_mode = "{rule}", coordinate_transformation_mode = "{coordinates}"'
            body = f"y = Resize <{attributes}> (x, roi, {lengths})"
            write_onnx("m.onnx", "float[90, 66] x", "float[h, w] y", body, constants % (scales, sizes))
            moved += "fall the other way" in succeed("verify m.onnx x.npy")
    assert moved or coordinates == "align_corners"  # which divides whole numbers, so its ties stay


def test_index_maps_that_were_folded_into_a_nearest_resize_are_followed():
    body = """a = Slice (x, one, end) b = Resize <nearest_mode = "floor", coordinate_transformation_mode =
        "asymmetric"> (a, , scales) y = Pad <mode = "reflect"> (b, pads)"""
    constants = "int64[1] one = {1}, int64[1] end = {90}, float[1] scales = {1.2}, int64[2] pads = {2, 3}"
    write_onnx("m.onnx", "float[91] x", "float[n] y", body, constants)
    succeed("dump m.onnx --stage fuse -o m.rir")
    assert "after = [" in Path("m.rir").read_text()
    assert "fall the other way" in succeed("verify m.rir --against m.onnx")


def test_only_a_tied_position_may_win_a_tie(monkeypatch):
    lines = "%0 = exp %x : f32[3, 3]", "%1 = argmax %0 {axis = 0} : i64[1, 3]"
    write_model("%x: f32[3, 3]", *lines, "%2 = cast %1 {to = u8} : u8[1, 3]", "return %2")
    np.save("x.npy", np.float32([[1, 1, 1], [0, 0, 2], [1, 0, 0]]))
    for first, status in ((2, 0), (1, 3), (7, 3)):
        spoil_results(monkeypatch, lambda y, first=first: np.uint8([[first, 0, 1]]))
        assert invoke("verify m.rir x.npy").exit_code == status


def test_a_wrong_constant_does_not_hide_in_a_wide_tolerance(monkeypatch):
    lines = "%0 = add %x, %big : f32[50]", "%1 = sub %0, %big : f32[50]", "return %1"
    write_model("%x: f32[50], %big: f32[]", *lines)
    spoil_results(monkeypatch, lambda y: np.full_like(y, 0.5))
    assert "interpreter: INCONCLUSIVE" in doubts("verify m.rir --value big=4e6")


def test_a_flat_output_agrees():
    write_onnx(
        "m.onnx", "float[1, 5, 50, 70] x", "float[n, c, h, w] a", LINEAR.replace("linear", "cubic"), CONSTANTS
    )
    np.save("x.npy", np.full((1, 5, 50, 70), 0.3, np.float32))
    assert verdicts(succeed("verify m.onnx x.npy")) == ["interpreter: agrees", "onnxruntime: agrees"]


def test_a_rounding_mode_is_not_rounding_error(monkeypatch):
    body = f"{LINEAR} b = Mul (a, many) [to_levels] c = Round (b) y = Cast <to = 2> (c)"
    write_onnx("m.onnx", "float[1, 1, 9, 9] x", "uint8[n, c, h, w] y", body, CONSTANTS)
    miscompile(monkeypatch, "to_levels", lambda op: Trunc())
    assert 'first to diverge: node "to_levels" (round)' in differences("verify m.onnx")


@pytest.mark.parametrize(("nan_at", "status"), [(0, 0), (1, 3)])
def test_nan_must_be_where_the_reference_has_it(nan_at, status, monkeypatch):
    write_model("%x: f32[2]", "%0 = exp %x : f32[2]", "return %0")
    spoil_results(monkeypatch, lambda y: np.put(y, nan_at, np.nan) or y)
    np.save("x.npy", np.float32([np.nan, 1]))
    assert invoke("verify m.rir x.npy").exit_code == status


@pytest.mark.parametrize(("type", "at"), [("f32[1, 3, 5, 6]", np.s_[0, 1]), ("f32[5, 6, 3]", np.s_[..., 1])])
def test_the_difference_image(type, at, monkeypatch):
    write_model(f"%x: {type}", f"%0 = exp %x : {type}", "return %0")

    def spoil(y):
        y[...] = 1
        y[at][[0, 1, 4], [2, 3, 5]] += np.float32([1e-6, 0.5, 1])
        return y

    spoil_results(monkeypatch, spoil)
    Image.new("RGB", (6, 5)).save("black.png")
    printed = differences("verify m.rir black.png --diff d.png")
    assert printed.endswith('d.png shows output "output_0" against interpreter\n')
    expected = np.zeros((5, 6, 3), np.uint8)
    expected[0, 2], expected[1, 3], expected[4, 5] = 127, (191, 0, 0), (255, 0, 0)
    np.testing.assert_array_equal(pixels_of("d.png"), expected)


def test_the_image_is_of_the_output_that_differs():
    write_chain()
    write_chain("other.onnx", CHAIN.replace("Neg (x)", "Identity (x)"))
    assert 'output "z" against onnxruntime' in differences("verify m.onnx --against other.onnx --diff d.png")
    assert (pixels_of("d.png")[..., 0] > 127).all()
    write_chain("other.onnx", CHAIN.replace("strides = [2, 2]", "strides = [2, 1]"))
    assert "e.png is not written" in invoke("verify m.onnx --against other.onnx --diff e.png").stderr


def test_it_says_when_there_is_no_framework_to_compare_with(monkeypatch):
    write_chain()
    write_chain("other.onnx", CHAIN.replace("Neg", "Unheard"))
    result = invoke("verify m.onnx --against other.onnx")
    assert verdicts(result.stdout)[1] == "onnxruntime: not compared, since it fails"
    assert result.exit_code == 1
    succeed("convert m.onnx -o m.rir")
    assert "framework: not compared\n  this file has no source framework" in succeed("verify m.rir")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "not installed\n  to compare, run: pip install onnxruntime" in doubts("verify m.onnx")


def test_a_model_that_its_own_framework_cannot_run_is_inconclusive():
    body = 'y = Resize <mode = "cubic"> (x, , scales)'
    write_onnx("m.onnx", "float[8] x", "float[16] y", body, "float[1] scales = {2}")
    assert verdicts(doubts("verify m.onnx")) == [
        "interpreter: agrees",
        "onnxruntime: not compared, since it fails",
    ]


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_agree(seed):
    case = RandomGraph(Random(seed), exact=seed % 3 == 0)
    Path("m.rir").write_text(str(case.graph))
    arrays = (x.astype(np.float32) if x.dtype == DType.BF16.numpy else x for x in case.arrays)
    np.savez("x.npz", **{value.name: x for value, x in zip(case.graph.inputs, arrays, strict=True)})
    assert "interpreter: agrees" in succeed("verify m.rir x.npz")


def test_an_empty_output_is_inconclusive_unless_it_is_always_empty_beside_others():
    write_model("%x: f32[n], %y: f32[3]", "%0 = exp %x : f32[n]", "return %0, %y")
    assert "f32[0]: equal\n    it is empty" in doubts("verify m.rir --shape x=0")
    write_model("%x: f32[0], %y: f32[3]", "return %x")
    assert "interpreter: INCONCLUSIVE" in doubts("verify m.rir")
    write_model("%x: f32[0], %y: f32[3]", "return %x, %y")
    assert "interpreter: agrees" in succeed("verify m.rir")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give --shape or a file"),
        ("in.png --diff in.png", "would overwrite in.png"),
        ("in.png --diff d.jpg", "must end in .png"),
        ("in.png --against m.rir", "no framework runs"),
        (".", "a folder or a glob is only for run"),
    ],
)
def test_refusals(arguments, message):
    write_model("%x: u8[h, w]", "return %x")
    Image.new("L", (6, 5)).save(Path("in.png"))
    assert message in fail(f"verify m.rir {arguments}")

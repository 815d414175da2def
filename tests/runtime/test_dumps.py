"""Stage `tile` shows nests that mean what the graph does, and the code of all kernels is one module."""

import itertools
import os
import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import resample_ir as rir
from tests.deploy.toolchain import output_of, tools
from tests.gpu.assembler import local_bytes
from tests.ir.text import graph_text

TARGETS = [("cpu", "x86-64-v3"), ("cuda", "sm_90")]


def parsed(inputs, *lines):
    return rir.parse(graph_text(inputs, *lines))


def comments(text):
    return re.findall(r"^ *# (.*)", text, re.MULTILINE)


def address(line, counters):
    formula = re.sub(r"(?<=\d) (?=[i(])", " * ", line.split(" at ")[1])
    return eval(formula, {}, counters)


@pytest.mark.parametrize(("target", "arch"), TARGETS)
def test_running_the_comments_gives_the_result(target, arch):
    graph = parsed(
        "%x: i32[2, 3, 5]",
        "%0 = slice %x {axis = 0, size = 2, start = 1, step = -1} : i32[2, 3, 5]",
        "%1 = repeat %0 {axes = [2], sizes = [10]} : i32[2, 3, 10]",
        "%2 = slice %1 {axis = 2, size = 8, start = 1} : i32[2, 3, 8]",
        "%3 = pad %2 {axis = 1, before = 2, after = 1, border = reflect} : i32[2, 6, 8]",
        "return %3",
    )
    x = np.arange(30, dtype=np.int32).reshape(2, 3, 5)
    expected = np.pad(x[::-1].repeat(2, 2)[..., 1:9], [(0, 0), (2, 1), (0, 0)], "reflect")
    lines = comments(rir.compile(graph, target, arch).dump("tile"))
    assert len(lines) == 3 * 3
    result = np.full(expected.shape, -1)
    for head, load, store in zip(lines[::3], lines[1::3], lines[2::3], strict=True):
        unwritten, extents = result < 0, dict(re.findall(r"(i\d) < (\d+)", head))
        for values in itertools.product(*(range(int(n)) for n in extents.values())):
            counters = dict(zip(extents, values, strict=True))
            result.flat[address(store, counters) // 4] = x.flat[address(load, counters) // 4]
        box = np.zeros_like(unwritten)
        box[tuple(slice(*map(int, ends)) for ends in re.findall(r"(\d+):(\d+)", head))] = True
        assert np.array_equal(unwritten & (result >= 0), box)
    assert np.array_equal(result, expected)


def test_a_nest_of_many_long_axes_is_wrapped():
    shape = [33] * 8
    graph = parsed(
        f"%x: f32{shape}",
        f"%0 = transpose %x {{perm = {list(range(8))[::-1]}}} : f32{shape}",
        f"%1 = add %x, %0 : f32{shape}",
        "return %1",
    )
    text = rir.compile(graph).dump("tile")
    assert len(comments(text)) > 4
    assert max(len(line) for line in text.splitlines() if "#" in line) <= 120
    assert rir.compile(rir.parse(text)).dump("tile") == text


# Each has its count of different kernels. A name must stay inside its comment.
NEGATED = r'%0 = neg %x : f32[h, 8] from "größe\n}"'
MODELS = {
    "two kernels": (2, NEGATED, "%1 = abs %x : f32[h, 8]", "return %0, %1"),
    "split": (
        2,
        NEGATED,
        '%1 = extern %0 {dialect = "aten", operator = "relu.default", types = [f32[h, 8]]} : f32[h, 8]',
        "%2 = abs %1 : f32[h, 8]",
        "return %2",
    ),
    "cases": (
        2,
        NEGATED,
        "%1 = abs %x : f32[h, 8]",
        "%2, %3 = cases %x, %x, %0, %1 {when = [h < 2]} : f32[h, 8], f32[h, 8]",
        "return %2, %3",
    ),
    "nothing to run": (0, "%0 = slice %x {axis = 1, size = 0} : f32[h, 0]", "return %0"),
    "no kernel": (
        0,
        '%0 = extern %x {dialect = "aten", operator = "relu.default", types = [f32[h, 8]]} : f32[h, 8]',
        "return %0",
    ),
}


@pytest.mark.parametrize(("target", "arch"), [*TARGETS, ("cpu", "aarch64")])
@pytest.mark.parametrize("name", MODELS)
def test_the_code_is_one_module(name, target, arch, tmp_path):
    count, *lines = MODELS[name]
    module, kernels = (
        rir.compile(parsed("%x: f32[h, 8]", *lines), target, arch),
        ["kernel", "kernel_2"][:count],
    )
    ir, assembly = (module.dump(stage, {"x": (5, 8)}) for stage in module.stages[-2:])
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as whole:
        whole.verify()
        assert [x.name for x in whole.functions if not x.is_declaration] == kernels
    for text in ir, assembly:
        assert re.findall(r"^\S+ (\w+) runs ", text, re.MULTILINE) == kernels
    if target == "cuda":
        assert re.findall(r"\.entry (\w+)", assembly) == kernels
        assert local_bytes(assembly, arch) == 0
    else:
        (source := tmp_path / "kernels.s").write_text(assembly)
        output_of(*tools(arch)[0], "-c", source, "-o", os.devnull)


def test_kernels_that_stage_their_rows_declare_shared_memory_once():
    shrink = "interpolate %x {{filter = {}, antialias = true, axes = [{}, {}]}} : f32[100, 100]"
    axes = [f"{{axis = {axis}, size = 100, scale = 1 / 8, coord = half_pixel}}" for axis in (0, 1)]
    graph = parsed(
        "%x: f32[800, 800]",
        f"%0 = {shrink.format('linear', *axes)}",
        f"%1 = {shrink.format('cubic', *axes)}",
        "%2 = neg %1 : f32[100, 100]",
        "return %0, %2",
    )
    ptx = rir.compile(graph, "cuda", "sm_90").dump("ptx")
    assert [".shared." in kernel for kernel in ptx.split(".entry")[1:]] == [True, True]
    assert local_bytes(ptx, "sm_90") == 0


def test_a_length_that_never_leaves_its_frameworks_region():
    text = """rir 2 import
    graph g(%x: f32[8]) {
      %0 = extern %x {dialect = "aten", operator = "nonzero.default", types = [i64[n, 1]],
          arguments = [{key = "self", value = "%0"}]} : i64[n, 1]
      %1 = extern %0 {dialect = "aten", operator = "sum.default", types = [i64[]],
          arguments = [{key = "self", value = "%0"}]} : i64[]
      %2 = cast %1 {to = f32} : f32[]
      %3 = mul %x, %2 : f32[8]
      return %3
    }"""
    module = rir.compile(rir.parse(text))
    np.testing.assert_array_equal(module(np.ones(8, np.float32)), np.full(8, 28))
    assert "i64[n, 1]" in (tiled := module.dump("tile")) and "schedules" in tiled
    assert "define" in module.dump("llvm")

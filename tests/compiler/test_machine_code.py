"""Properties of the emitted code: vectors, few outside symbols, and no image size."""

import re
import tracemalloc

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Op
from resample_ir.ir.ops.pointwise import Add, FloatFunction
from resample_ir.ir.ops.reductions import ArgMax
from resample_ir.ir.recipes import Filter
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.executable import compiled_variant
from tests.compiler.helpers import assert_agrees, build, noise, resize

VECTOR_INSTRUCTIONS = {
    "x86-64-v2": [r"mulps\s.*%xmm"],
    "x86-64-v3": [r"vfmadd\d+ps\s.*%ymm", r"vpermps\s.*%ymm"],
    "x86-64-v4": [r"vfmadd\d+ps\s.*%zmm", r"vperm\w*ps\s.*%zmm"],
    "aarch64": [r"fmla\s+v\d+\.4s", r"tbl\s+v\d+\.16b"],
}


@pytest.mark.parametrize("arch", VECTOR_INSTRUCTIONS)
def test_a_resize_is_made_of_vector_instructions(arch):
    graph = build(lambda e, x: resize(e, x, {1: 128, 2: 192}, Filter.CUBIC), noise(3, 64, 64))
    assembly = rir.compile(graph, arch=arch).dump("asm")
    assert [pattern for pattern in VECTOR_INSTRUCTIONS[arch] if not re.search(pattern, assembly)] == []


@pytest.mark.parametrize("arch", VECTOR_INSTRUCTIONS)
@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.is_float])
def test_kernels_call_nothing_but_memory_functions(arch, dtype):
    def function(e, x):
        for op in Op.registry.values():
            x = e.add(op(), x) if issubclass(op, FloatFunction) else x
        for other in DType:
            x = e.add(Add(), x, e.cast(e.cast(x, other), dtype))
        return e.softmax(resize(e, x, {1: 50}), 0)

    assembly = rir.compile(build(function, TensorType(dtype, (5, 40))), arch=arch).dump("asm")
    assert "kernel:" in assembly
    assert set(re.findall(r"^\s+(?:callq?|bl)\s+\*?(\w+)", assembly, re.MULTILINE)) <= {"memcpy", "memset"}


def any_size(function):
    return build(function, TensorType(DType.F32, (3, Symbol("h"), Symbol("w"))))


def test_code_is_the_same_for_different_sizes():
    module = rir.compile(any_size(lambda e, x: resize(e, x, {1: x.shape[1] * 2, 2: x.shape[2] * 2})))
    listings = {module.dump("asm", {"x": (3, h, w)}) for h, w in [(300, 400), (481, 643), (1080, 1920)]}
    assert len(listings) == 1


def test_a_stream_of_sizes_needs_few_variants():
    graph = any_size(lambda e, x: resize(e, x, {1: 64, 2: 64}, antialias=True))
    module, before = rir.compile(graph), compiled_variant.cache_info().misses
    for h, w in np.random.default_rng(0).integers(128, 500, (60, 2)).tolist():
        x = noise(3, h, w)
        assert_agrees(module(x), rir.evaluate(graph, x))
    assert compiled_variant.cache_info().misses - before <= 8


def test_a_fused_intermediate_never_exists_at_full_size():
    x = noise(21, 65, 65)
    graph = build(lambda e, x: e.reduce(ArgMax, resize(e, x, {1: 1025, 2: 1025}), [0], keep_axes=False), x)
    module = rir.compile(graph, threads=1)
    tracemalloc.start()
    try:
        labels = module(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    scores_bytes = 21 * labels.size * 4
    assert peak - labels.nbytes < scores_bytes / 20

"""Properties of the emitted code: vectors, few outside symbols, and no image size."""

import re

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Op
from resample_ir.ir.ops.pointwise import Add, FloatFunction
from resample_ir.ir.ops.pool import Pool, Window
from resample_ir.ir.ops.reductions import ArgMax
from resample_ir.ir.ops.sample import Sample, SampledAxis
from resample_ir.ir.tables.recipes import Combine, Filter, FixedPoint
from resample_ir.ir.types import DType, TensorType
from tests.support.checks import traced_memory
from tests.support.graphs import ALL_ARCHITECTURES, assert_agrees, build, noise, resize, variants_from_now_on

PLANES, GRID = noise(3, 64, 128), noise(1, 64, 64)
POOL = Pool(Combine.MAX, tuple(Window(axis, 31, taps=3, stride=2) for axis in (1, 2)))
SAMPLE = Sample(tuple(SampledAxis(axis, Filter.LINEAR) for axis in (1, 2)))
# A graph, and what its assembly must hold for each architecture.
VECTOR_INSTRUCTIONS = {
    "resize": (
        build(lambda e, x: resize(e, x, {1: 128, 2: 192}, Filter.CUBIC), PLANES),
        [r"mulps\s.*%xmm"],
        [r"vfmadd\d+ps\s.*%ymm", r"vperm(ps|d)\s.*%ymm"],
        [r"vfmadd\d+ps\s.*%zmm", r"vperm\w*ps\s.*%zmm"],
        [r"fmla\s+v\d+\.4s", r"tbl\s+v\d+\.16b"],
    ),
    "bytes": (
        build(
            lambda e, x: resize(
                e, x, {2: 64, 1: 30}, Filter.CUBIC, antialias=True, fixed_point=FixedPoint.INT16
            ),
            PLANES.astype(np.uint8),
        ),
        [r"pmaddwd\s.*%xmm"],
        [r"vpmaddwd\s.*%ymm", r"vpshufb\s.*%ymm", r"vpackuswb\s.*%ymm"],
        [r"vpmaddwd\s.*%zmm", r"vpshufb\s.*%zmm", r"vpackuswb\s.*%zmm"],
        [r"[su]m[ul][la]l2?\s+v\d+\.4s", r"tbl\s+v\d+\.16b"],
    ),
    "pool": (
        build(lambda e, x: e.add(POOL, x), PLANES),
        [r"maxps\s.*%xmm"],
        [r"vmaxps\s.*%ymm"],
        [r"vmaxps\s.*%zmm"],
        [r"fcmgt\s+v\d+\.4s"],
    ),
    "sample": (
        build(lambda e, x, y, z: e.add(SAMPLE, x, y, z), PLANES, GRID, GRID),
        [r"roundps\s.*%xmm", r"shufps"],
        [r"vfmadd\d+ps\s.*%ymm", r"vshufps\s.*%ymm"],
        [r"vfmadd\d+ps\s.*%zmm", r"vshufps\s.*%zmm"],
        [r"fmla\s+v\d+\.4s", r"frintm\s+v\d+\.4s"],
    ),
}


@pytest.mark.parametrize("arch", ALL_ARCHITECTURES)
@pytest.mark.parametrize("name", VECTOR_INSTRUCTIONS)
def test_kernels_are_made_of_vector_instructions(name, arch):
    graph, *patterns = VECTOR_INSTRUCTIONS[name]
    assembly = rir.compile(graph, arch=arch).dump("asm")
    assert [x for x in patterns[ALL_ARCHITECTURES.index(arch)] if not re.search(x, assembly)] == []


@pytest.mark.parametrize("arch", ALL_ARCHITECTURES)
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
    listings = {module.dump("asm", {"x": (3, h, w)}) for h, w in [(100, 150), (131, 243), (200, 400)]}
    assert len(listings) == 1


def test_a_stream_of_sizes_needs_few_variants(monkeypatch):
    graph = any_size(lambda e, x: resize(e, x, {1: 64, 2: 64}, antialias=True))
    module, variants = rir.compile(graph), variants_from_now_on(monkeypatch)
    for h, w in np.random.default_rng(0).integers(128, 500, (60, 2)).tolist():
        x = noise(3, h, w)
        assert_agrees(module(x), rir.evaluate(graph, x))
    assert 1 <= len(variants) <= 8


def test_a_fused_intermediate_never_exists_at_full_size():
    x = noise(21, 65, 65)
    graph = build(lambda e, x: e.reduce(ArgMax, resize(e, x, {1: 1025, 2: 1025}), [0], keep_axes=False), x)
    module = rir.compile(graph, threads=1)
    with traced_memory() as traced:
        labels = module(x)
        _, peak = traced()
    scores_bytes = 21 * labels.size * 4
    assert peak - labels.nbytes < scores_bytes / 20

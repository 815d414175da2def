"""An exported object on processors that lack its instructions, which qemu-user imitates."""

import os
import platform
import re
import sys

import pytest

from resample_ir.backends.llvm.core.jit import features_of, runnable_architectures
from resample_ir.backends.llvm.export.processor import exported_target
from resample_ir.ir.expr import Symbol
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.c_export import export_object
from tests.deploy.toolchain import HERE, STRICT, linked, need, output_of
from tests.support.checks import ROOT
from tests.support.graphs import build, noise, resize

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="links with this machine's compiler")

GROW = build(lambda e, x: resize(e, x, {1: 250, 2: 350}), noise(3, 100, 150))
RUNS, REFUSES = "ok ok ok context written", "lacks lacks lacks null untouched"
# The first of them has only what every x86-64 has.
PROCESSORS = ["qemu64,-pni,-cx16,-lahf-lm", "core2duo", "Nehalem", "SandyBridge", "Haswell", "EPYC-Milan"]


def program_for(arch, folder):
    need("qemu-x86_64")
    export_object(GROW, folder / "grow.o", arch, None, {})
    return linked(HERE / "processor.c", folder, flags=["-std=c99"])


def outcome(program, processor):
    return output_of("qemu-x86_64", "-cpu", processor, *program).decode()


@pytest.mark.parametrize(("arch", "too_old"), [("x86-64-v2", 2), ("x86-64-v3", 4), ("x86-64-v4", 6)])
def test_a_lesser_processor_gets_a_status(arch, too_old, tmp_path):
    program = program_for(arch, tmp_path)
    expected = [REFUSES] * too_old + [RUNS] * (len(PROCESSORS) - too_old)
    assert [outcome(program, x) for x in PROCESSORS] == expected


def test_each_missing_feature_is_noticed(tmp_path):
    """Without XSAVE, the operating system does not keep the wide registers. Level 6 has no leaf for AVX2."""
    program = program_for("x86-64-v3", tmp_path)
    features = "pni ssse3 sse4.1 sse4.2 cx16 lahf-lm popcnt avx avx2 bmi1 bmi2 f16c fma abm movbe xsave"
    for change in [*(f"-{name}" for name in features.split()), "level=6"]:
        assert outcome(program, f"Haswell,{change}") == REFUSES, change
    assert outcome(program, "Haswell,-aes,-rdrand") == RUNS


def test_a_default_export_needs_what_this_processor_has(tmp_path):
    program, best = program_for(None, tmp_path), runnable_architectures()[-1]
    assert output_of(*program).decode() == RUNS
    assert outcome(program, PROCESSORS[0]) == REFUSES
    assert outcome(program, "Haswell") == (REFUSES if best == "x86-64-v4" else RUNS)
    assert not features_of(exported_target(None)) & {"aes", "sse4a", "gfni", "avxvnni", "avx512fp16"}


def test_an_object_for_any_size_asks_before_it_plans(tmp_path):
    need("qemu-x86_64")
    graph = build(lambda e, x: resize(e, x, {0: 8}), TensorType(DType.F32, (Symbol("n"),)))
    export_object(graph, tmp_path / "m.o", "x86-64-v3", None, {})
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "m.h"\nint main(void) {\n'
        "    float x[5] = {0}, y[8];\n    int64_t given[] = {5}, found[1];\n"
        '    printf("%d %d", rir_m_shapes(given, found), rir_m_run(NULL, x, given, y));\n}\n'
    )
    program = linked(tmp_path / "main.c", tmp_path)
    assert [outcome(program, x) for x in (PROCESSORS[0], "Haswell")] == ["5 5", "0 0"]


def test_only_kernels_have_instructions_beyond_the_baseline(tmp_path):
    need("objdump")
    export_object(GROW, tmp_path / "grow.o", "x86-64-v4", None, {})
    listing = output_of("objdump", "-d", "--no-show-raw-insn", tmp_path / "grow.o").decode()
    functions = dict(re.findall(r"<(\S+)>:\n(.*?)(?:\n\n|\Z)", listing, re.DOTALL))
    newer = r"\t(v\w+|popcnt|[lt]zcnt|andn|s[ah][lr]x|mulx|movbe|bzhi|bls[ir])\s"
    assert {name for name, code in functions.items() if re.search(newer, code)} == {"rir_grow.kernel0"}
    assert {"rir_grow_create", "rir_grow_run", "rir_grow_destroy"} < set(functions)


def test_the_statuses_have_their_names_after_an_earlier_header(tmp_path):
    need("cc", "c++")
    header = export_object(GROW, tmp_path / "grow.o", None, None, {})
    (tmp_path / "both.c").write_text(
        "#define RIR_STATUS_DEFINED\ntypedef enum rir_status { RIR_OK, RIR_NO_THREADS = 4 } rir_status;\n"
        f'#include "{header.name}"\ntypedef char is_five[RIR_BAD_PROCESSOR == 5 ? 1 : -1];\n'
        "typedef char is_six[RIR_BAD_SHAPE == 6 ? 1 : -1];\n"
    )
    for compiler, language in (("cc", "c"), ("c++", "c++")):
        output_of(compiler, *STRICT, "-fsyntax-only", "-x", language, tmp_path / "both.c")


def test_a_misspelt_ceiling_is_refused():
    environment = os.environ | {"RESAMPLE_IR_MAX_ARCH": "avx2", "PYTHONPATH": str(ROOT)}
    script = "import numpy, resample_ir as rir\ntry: rir.resize(numpy.ones((2, 2)), 3)\n"
    script += "except rir.ResampleError as error: print(error)"
    assert b"RESAMPLE_IR_MAX_ARCH is 'avx2'" in output_of(sys.executable, "-c", script, env=environment)

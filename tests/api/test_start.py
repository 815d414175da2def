"""What a new process imports, and that whatever it leaves for later is there when it is needed."""

import os
import pickle
import runpy
import subprocess
import sys
from textwrap import dedent
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import resample_ir as rir
from tests.support.checks import ROOT

IMAGE = "import numpy as np, resample_ir as rir; x = np.zeros((375, 500, 3), np.uint8)\n"
UNUSED_BY_ARRAYS = [
    "json",
    "logging",
    "uuid",
    "importlib.metadata",
    "numpy.typing",
    "resample_ir.api.graphs",
    "resample_ir.backends.ptx.kernel",
    "resample_ir.cli",
    "resample_ir.frontend.files",
    "resample_ir.frontend.json",
    "resample_ir.frontend.numpy.tracer",
    "resample_ir.frontend.onnx",
    "resample_ir.frontend.saved",
    "resample_ir.frontend.torch.aten.converters",
    "resample_ir.frontend.torch.description",
    "resample_ir.ir.text.parser",
    "resample_ir.ir.text.printer",
    "resample_ir.passes.gradients",
    "resample_ir.passes.partition",
    "resample_ir.runtime.c_export",
    "resample_ir.runtime.cuda",
    "resample_ir.runtime.follower",
    "resample_ir.runtime.partitioned",
    "resample_ir.runtime.tracers.calls",
    "resample_ir.tools",
]


def run(script, given=b""):
    process = subprocess.run([sys.executable, "-c", script], input=given, capture_output=True, cwd=ROOT)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode()


def imported_by(script):
    return set(run(f"import sys; old = set(sys.modules)\n{script}\nprint(*sys.modules.keys() - old)").split())


def packages(modules):
    return {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"resample_ir"}


def processor(name):
    return lambda: SimpleNamespace(machine=name)


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (sys.implementation, "name", "pypy", "CPython, and this Python is pypy"),
        (sys, "version_info", (3, 10, 14), "Python 3.11 or later, and this is 3.10"),
        (sys, "platform", "darwin", "Linux, and this system is darwin; use a Linux container"),
        (sys, "platform", "win32", "Linux, and this system is win32; .* or WSL"),
        (sys, "maxsize", 2**31 - 1, "a 64-bit Python"),
        (sys, "byteorder", "big", "a little-endian processor"),
        (os, "uname", processor("riscv64"), "an x86-64 or AArch64 processor, and this one is riscv64"),
    ],
)
def test_an_unsupported_system_is_told_what_it_lacks(owner, name, value, message, monkeypatch):
    with pytest.raises(ImportError, match=f"^resample_ir needs {message}"), monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        runpy.run_path(rir.__file__)


@pytest.mark.parametrize("name", ["x86_64", "aarch64"])
def test_both_processors_may_import(name, monkeypatch):
    monkeypatch.setattr(os, "uname", processor(name))
    assert runpy.run_path(rir.__file__)["__all__"] == rir.__all__


def test_the_package_alone_imports_nothing():
    modules = imported_by("import resample_ir; dir(resample_ir)")
    assert {name for name in modules if name.startswith("resample_ir")} == {"resample_ir"}
    assert not packages(modules)


@pytest.mark.parametrize(
    ("call", "converters"),
    [
        ("rir.resize(x, (224, 224), axes=(0, 1), like='opencv')", set()),
        ("rir.resize(x, (224, 224), axes=(0, 1))", {"promotion", "resize", "table"}),
        ("rir.warp(x, np.eye(3), axes=(0, 1))", set()),
    ],
)
def test_a_call_on_an_array_imports_only_the_compiler(call, converters):
    modules, aten = imported_by(IMAGE + call), "resample_ir.frontend.torch.aten."
    assert packages(modules) == {"llvmlite", "numpy"}
    assert not modules.intersection(UNUSED_BY_ARRAYS)
    assert {name.removeprefix(aten) for name in modules if name.startswith(aten)} == converters


def test_the_modules_that_stay_unimported_exist():
    assert imported_by(f"import {', '.join(UNUSED_BY_ARRAYS)}") >= set(UNUSED_BY_ARRAYS)


def test_the_public_names_are_listed_and_found():
    names = {}
    exec("from resample_ir import *", names)
    assert sorted(names.keys() - {"__builtins__"}) == rir.__all__
    assert [name for name in dir(rir) if not name.startswith("__")] == rir.__all__
    assert pickle.loads(pickle.dumps(rir.resize)) is rir.resize
    with pytest.raises(AttributeError, match="has no attribute 'resise'"):
        rir.resise  # noqa: B018


def test_bf16_needs_ml_dtypes_only_for_an_array():
    text = "rir 1 import\ngraph g(%x: f32[2]) {\n%0 = cast %x {to = bf16} : bf16[2]\nreturn %0\n}\n"
    script = f"""
        import pickle, sys, numpy as np, resample_ir as rir
        module = pickle.load(sys.stdin.buffer)
        assert rir.parse({text!r}).outputs[0].type.nbytes == 4 and "ml_dtypes" not in sys.modules
        y = module(np.float32([1, 257]))
        print(y.dtype, y.tolist())
    """
    expected = np.float32([1, 257]).astype(ml_dtypes.bfloat16).tolist()
    assert run(dedent(script), pickle.dumps(rir.compile(rir.parse(text)))) == f"bfloat16 {expected}\n"


@pytest.mark.parametrize(
    "function",
    [
        "up",
        "torch.compile(up, backend='aot_eager', fullgraph=True)",
        "rir.compile(rir.from_torch(up, x), strict=True)",
    ],
)
def test_the_first_use_of_a_name_may_be_traced(function):
    script = f"""
        import torch, resample_ir as rir
        x = torch.rand(1, 2, 5, 6).bfloat16()
        def up(x):
            return rir.resize(x, scale=2, mode="nearest")
        function = {function}
        for _ in range(2):
            assert torch.equal(function(x), x.repeat_interleave(2, 2).repeat_interleave(2, 3))
    """
    run(dedent(script))

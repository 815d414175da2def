"""Linking exported models into C programs, and running those here or under qemu-user."""

import io
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from resample_ir.backends.llvm.core.jit import runnable_architectures
from resample_ir.runtime.c_export import export_object
from tests.support.checks import skip_for_want_of

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            skip_for_want_of(name)


def tools(arch):
    """The command that links for `arch`, and what must come before a program to run it."""
    if arch is None or arch in runnable_architectures():
        need("cc")
        return ["cc"], []
    if arch != "aarch64":
        pytest.skip(f"this {platform.machine()} processor cannot run {arch}")
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    # The oldest kind of core, so that any newer instruction traps.
    return ["aarch64-linux-gnu-gcc", "-static"], ["qemu-aarch64", "-cpu", "cortex-a53"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, timeout=600, **options)
    assert result.returncode == 0, f"{command[0]}: {result.returncode}: {result.stderr.decode()[-2000:]}"
    return result.stdout


def linked(source, folder, arch=None, flags=()):
    """The command that runs `source`, linked with every object in `folder`."""
    compiler, emulator = tools(arch)
    objects, program = sorted(folder.glob("*.o")), folder / "program"
    output_of(*compiler, *STRICT, *flags, "-I", folder, source, *objects, "-lm", "-pthread", "-o", program)
    return [*emulator, program]


def assert_is_c_and_cpp(header):
    need("cc", "c++")
    for compiler, language in (("cc", ["c", "-std=c99"]), ("c++", ["c++", "-std=c++11"])):
        output_of(compiler, *STRICT, "-fsyntax-only", "-x", *language, header)


def declared(header):
    """By what a header says: the macro stem, shape, strides and bytes of each array, in order."""
    arrays = {}
    for stem, key, value in re.findall(r"^#define (\w+)_([A-Z]+) (.+)$", header.read_text(), re.MULTILINE):
        arrays.setdefault(stem, {"SHAPE": [], "STRIDES": []})[key] = list(map(int, re.findall(r"\d+", value)))
    return arrays


def view(memory, array, dtype):
    return np.ndarray(array["SHAPE"], dtype, memory, 0, [x * dtype.itemsize for x in array["STRIDES"]])


def results_in_c(cases, folder, arch):
    """Export each `(graph, arrays)` into one program, and give each one's results.

    Only the headers say how to call them. Each runs twice, flush against guard pages at either end.
    """
    tools(arch)
    includes, calls, given, expected = [], [], bytearray(), []
    for number, (graph, arrays) in enumerate(cases):
        shapes = {value.name: array for value, array in zip(graph.inputs, arrays, strict=True)}
        header = export_object(graph, folder / f"m{number}.o", arch, None, shapes)
        built_in = re.findall(r'Input "(.*)" sets shapes', header.read_text())
        passed = [array for name, array in shapes.items() if name not in built_in]
        parameters = declared(header)
        for array, parameter in zip(passed, parameters.values(), strict=False):
            memory = bytearray(*parameter["BYTES"])
            view(memory, parameter, array.dtype)[...] = array
            given += memory
        expected.append(list(zip(list(parameters.values())[len(passed) :], graph.outputs, strict=True)))
        sizes = ", ".join(f"{stem}_BYTES" for stem in parameters)
        arguments = ", ".join(f"arrays[{n}]" for n in range(len(parameters)))
        includes.append(f'#include "{header.name}"')
        calls.append(f"RUN(rir_m{number}, {len(passed)}, ({sizes}), ({arguments}))")
    (folder / "headers.inc").write_text("\n".join([*includes, ""]))
    (folder / "calls.inc").write_text("\n".join([*calls, ""]))
    data, results = memoryview(output_of(*linked(HERE / "run_all.c", folder, arch), input=given)), []
    for outputs in expected:
        results.append([])
        for parameter, output in outputs:
            results[-1].append(view(data, parameter, output.dtype.numpy))
            data = data[parameter["BYTES"][0] :]
    assert not data
    return results


def results_at_any_size(graph, calls, folder, arch=None):
    """The one result of `folder`'s m.o for each call's arrays, or else the status that refuses it."""
    header, values = (folder / "m.h").read_text(), [*graph.inputs, *graph.outputs]
    parameters = {
        name: re.findall(r"\*((?:in|out)_\w+)", re.search(rf"rir_m_{name}\((.*?)\);", header, re.DOTALL)[1])
        for name in ("shapes", "run")
    }
    arrays = [name for name in parameters["run"] if not name.endswith("_shape")]
    known = {name: f"arrays[{n}]" for n, name in enumerate(arrays)}
    known |= {f"{name}_shape": f"shapes[{n}]" for n, name in enumerate(arrays)}
    (folder / "model.inc").write_text(
        f"static const int ranks[] = {{{', '.join(str(x.rank) for x in values)}}};\n"
        f"static const int itemsizes[] = {{{', '.join(str(x.dtype.itemsize) for x in values)}}};\n"
        f"#define SHAPES rir_m_shapes({', '.join(map(known.get, parameters['shapes']))})\n"
        f"#define RUN(context) rir_m_run(context, {', '.join(map(known.get, parameters['run']))})\n"
    )
    given = b"".join(b"+" + b"".join(np.int64(x.shape).tobytes() + x.tobytes() for x in c) for c in calls)
    answers = io.BytesIO(output_of(*linked(HERE / "run_sized.c", folder, arch), input=given))

    def answer(output):
        if status := ord(answers.read(1)):
            return status
        shape = np.frombuffer(answers.read(8 * output.rank), np.int64)
        if status := ord(answers.read(1)):
            return status
        elements = answers.read(shape.prod() * output.dtype.itemsize)
        return np.frombuffer(elements, output.dtype.numpy).reshape(shape)

    return [answer(*graph.outputs) for _ in calls]

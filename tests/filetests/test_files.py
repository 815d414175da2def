"""Each `.rir` file here is a test of passes: a graph, and what `resample-ir opt` makes of it.

    # What the file shows.
    # opt: --pass merge_views remove_dead
    rir 1 import
    graph ...

    #> The expected text, or error. `pytest tests/filetests --refresh` writes it: read the diff.

The graph that comes out must then give what the interpreter gives for the one that went in: in the
interpreter, on the simulated GPU, and on the CPU between guard pages, where its `tile` text must give the
same bits again. The inputs are noise, in the shape and the order of their `example` and `order`. Two more
settings are optional: the `tolerance` of compiled results, and the `drift` of the interpreter's, for a pass
that changes the rounding. A file whose name ends in `_refused.rir` expects an error.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.tools.passes import PASSES
from tests.cli.command import invoke
from tests.gpu.conftest import stand_in  # noqa: F401
from tests.support.graphs import ARCHITECTURES, as_tuple, assert_agrees, noise
from tests.support.guard_pages import guard_buffers, guarded

FOLDER = Path(__file__).parent
FILES = sorted(path.name for path in FOLDER.glob("*.rir"))
ARCH = "x86-64-v3"  # with one thread, so that no schedule depends on the machine


def setting(text, name):
    found = re.search(rf"^# {name}: (.*)", text, re.MULTILINE)
    return found and found[1]


def example(value, seed):
    shape, order = value.example or value.shape, value.order or range(value.rank)
    in_memory = noise(seed + 1, *(shape[axis] for axis in order), dtype=value.dtype.numpy)[seed]
    return in_memory.transpose(np.argsort(order))


def unscheduled(graph):
    """For a target other than the one that it was tiled for."""
    nodes = (
        replace(x, op=replace(x.op, schedules=())) if isinstance(x.op, Kernel) else x for x in graph.nodes
    )
    return replace(graph, nodes=tuple(nodes))


def assert_within(tolerance, results, references):
    """A tolerance of 0 tells the two zeros apart."""
    assert_agrees(results, references, tolerance)
    if not tolerance:
        assert [x.tobytes() for x in as_tuple(results)] == [x.tobytes() for x in as_tuple(references)]


def reparsed(text):
    graph = rir.parse(text)
    assert str(graph) == re.sub(r"(?m)^ *#.*\n", "", text)
    return graph


@pytest.mark.parametrize("name", FILES)
def test_file(name, pytestconfig, monkeypatch, stand_in):  # noqa: F811
    monkeypatch.chdir(FOLDER)
    text = Path(name).read_text(encoding="utf-8")
    options = setting(text, "opt")
    for_gpu = "--target cuda" in options
    result = invoke(f"opt {name} {options} " + ("--arch sm_90" if for_gpu else f"--arch {ARCH} --threads 1"))
    printed = "".join(f"#> {line}\n" for line in (result.stdout + result.stderr).splitlines())
    refreshed = re.sub(r"(?m)^#>.*\n", "", text).rstrip() + "\n\n" + printed
    if pytestconfig.getoption("--refresh"):
        Path(name).write_text(text := refreshed, encoding="utf-8")
    assert refreshed == text
    assert bool(result.exit_code) == name.endswith("_refused.rir")
    if result.exit_code:
        return

    before, after = rir.parse(text), reparsed(result.stdout)
    arrays = [example(value, seed) for seed, value in enumerate(before.inputs)]
    reference, tolerance = rir.evaluate(before, *arrays), float(setting(text, "tolerance") or 4e-6)
    assert_within(float(setting(text, "drift") or 0), rir.evaluate(after, *arrays), reference)
    gpu = rir.compile(after if for_gpu else unscheduled(after), "cuda")
    assert_within(tolerance, gpu(*arrays), reference)

    def on_cpu(module, at_end):
        guard_buffers(monkeypatch, at_end)
        return module(*(guarded(x, at_end, writeable=False) for x in arrays))

    arch = ARCH if "schedules" in result.stdout and not for_gpu and ARCH in ARCHITECTURES else None
    cpu = rir.compile(after if arch else unscheduled(after), arch=arch)
    assert_within(tolerance, results := on_cpu(cpu, at_end=False), reference)
    resumed = rir.compile(reparsed(cpu.dump("tile")), arch=arch)
    assert_within(0, on_cpu(resumed, at_end=True), results)


def test_every_pass_has_a_file():
    words = {word for name in FILES for word in setting((FOLDER / name).read_text("utf-8"), "opt").split()}
    assert set(PASSES) <= words

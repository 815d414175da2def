"""Helpers that the test modules share."""

import os
import re
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest

import resample_ir as rir

ROOT = Path(__file__).parents[2]


def runners(graph):
    """Every way to run `graph`, by name. Each must give the framework's answer."""
    reparsed = rir.parse(str(graph))
    assert str(reparsed) == str(graph)
    module = rir.compile(graph)
    return {
        "compiled": module,
        "interpreter": lambda *args, **named: rir.evaluate(graph, *args, **named),
        "interpreter, after printing and parsing": lambda *args, **named: rir.evaluate(
            reparsed, *args, **named
        ),
    }


def code_blocks(page, language):
    """The fenced blocks of a Markdown file, whose path starts at the root."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def op_names(graph):
    return [node.op.name for node in graph.nodes]


def skip_for_want_of(program):
    """CI installs the programs that tests need, so there a missing one is a failure."""
    (pytest.fail if os.environ.get("RIR_REQUIRE_TOOLCHAINS") else pytest.skip)(f"needs {program}")


@contextmanager
def traced_memory():
    """Gives a function that tells the bytes allocated within the block: those still held, and the peak."""
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()

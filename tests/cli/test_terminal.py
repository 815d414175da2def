"""The command as a process: on a terminal, in a pipe, and at start-up."""

import base64
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.cli.command import fail, invoke, on_a_terminal, start, succeed, write_model
from tests.support.checks import ROOT

COLOUR = re.compile(r"\x1b\[[\d;]*m")
MARKUP = "[red]:smile:[/bold]"


def write_model_with_constant(length):
    data = base64.b64encode(bytes(length)).decode()
    write_model(
        f"%x: u8[{length}]",
        f'%0 = constant {{value = u8[{length}](base64"{data}")}} : u8[{length}] from "{MARKUP}"',
        f"%1 = add %x, %0 : u8[{length}]",
        "return %1",
    )


def test_a_terminal_gets_colour_and_short_constants():
    write_model_with_constant(300)
    shown = on_a_terminal("dump m.rir")
    assert "\x1b[36m%x\x1b[0m" in shown
    assert COLOUR.sub("", shown) == re.sub(r'A{76}[A"\s]+A', "A" * 24 + "... 376 more", succeed("dump m.rir"))


@pytest.mark.parametrize("stage", ["llvm", "asm"])
def test_code_is_highlighted_and_whole(stage):
    write_model_with_constant(300)
    shown = on_a_terminal(f"dump m.rir --stage {stage}")
    assert COLOUR.search(shown)
    assert COLOUR.sub("", shown).split() == succeed(f"dump m.rir --stage {stage}").split()


def test_a_pipe_gets_the_exact_text(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    write_model('%"größe": u8[]', 'return %"größe"')
    assert start("dump m.rir", stdout=subprocess.PIPE).communicate()[0] == Path("m.rir").read_bytes()


def test_a_closed_pipe_is_quiet():
    write_model_with_constant(300)
    reader, writer = os.pipe()
    os.close(reader)
    process = start("dump m.rir", stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == (b"", 141)


def test_a_message_from_a_model_is_only_text():
    write_model("%x: u8[]", f'require {{that = false, message = "{MARKUP}\\u001b[2J"}}', "return %x")
    assert fail("dump m.rir").startswith(f"error: m.rir: line 3: require: {MARKUP}\\x1b[2J\n")


def test_start_up_loads_no_framework():
    process = start(
        "--version", "-X", "importtime", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    printed, imports = process.communicate()
    assert printed.startswith("resample-ir ")
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "onnx", "onnxruntime", "PIL", "imagecodecs", "tifffile"}


@pytest.mark.parametrize(
    "command", ["convert", "dump", "opt", "run", "verify", "bench", "compile", "identify"]
)
def test_help_has_an_example_and_the_docs_have_every_flag(command):
    text = COLOUR.sub("", succeed(f"{command} --help"))
    assert f"Example: resample-ir {command} " in text
    assert set(re.findall(r"--[a-z]+", text)) <= set(
        re.findall(r"--[a-z]+", (ROOT / "docs/reference/cli.md").read_text())
    )


def test_a_missing_argument_is_named():
    result = invoke("dump")
    assert result.exit_code == 2
    assert "Missing argument" in result.stderr

"""Running the command in the current folder, and the models that it is run on."""

import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import onnx.parser
from typer.testing import CliRunner

from resample_ir.cli import app
from tests.ir.text import graph_text
from tests.support.checks import ROOT

# Repeats each element of %x, as many times as %scale says.
REPEAT = graph_text(
    "%x: f32[n], %scale: f32[1]",
    "%0 = interpolate %x {filter = nearest, axes = [",
    "    {axis = 0, size = floor(n * %scale[0]), scale = %scale[0], coord = asymmetric}]}"
    " : f32[floor(n * %scale[0])]",
    "return %0",
)
QUICK = "--seconds 0.01 --threads 1"  # for `bench`


def write_model(inputs, *lines):
    Path("m.rir").write_text(graph_text(inputs, *lines))


def write_onnx(path, inputs, outputs, body, constants=""):
    header = '<ir_version: 9, opset_import: ["" : 20]>'
    onnx.save(
        onnx.parser.parse_model(f"{header} g ({inputs}) => ({outputs}) <{constants}> {{ {body} }}"), path
    )


def invoke(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def succeed(command):
    """What the command prints."""
    result = invoke(command)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


def fail(command):
    """The message of a command that must fail and leave every file as it was."""
    before = _files()
    result = invoke(command)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")
    assert _files() == before
    return result.stderr


def _files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def start(command, *python_options, **streams):
    """The command as a process of its own, on a terminal type that has colour."""
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    environment |= {"PYTHONPATH": str(ROOT), "TERM": "xterm"}
    arguments = [sys.executable, *python_options, "-m", "resample_ir.cli", *command.split()]
    return subprocess.Popen(arguments, env=environment, **streams)


def on_a_terminal(command, stream="stdout", status=0):
    ours, theirs = pty.openpty()
    with start(command, **{stream: theirs}) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    assert process.returncode == status
    return shown.decode().replace("\r\n", "\n")

"""The list of commands. Each has a file of its own, and its docstring is its `--help`, in Markdown."""

import os

import typer

from resample_ir.cli import options, terminal
from resample_ir.cli.command_bench import bench
from resample_ir.cli.command_compile import compile
from resample_ir.cli.command_convert import convert
from resample_ir.cli.command_dump import dump
from resample_ir.cli.command_identify import identify
from resample_ir.cli.command_opt import SeveralPasses, opt
from resample_ir.cli.command_run import run
from resample_ir.cli.command_verify import verify

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


@app.callback()
def resample_ir(version: options.Version = False) -> None:
    """Compile the resizing in a model to native code: run it, check it, time it, read its IR and ship it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for onnxruntime as a peer, and in a split model


for command in (run, verify, bench, dump, opt, convert, compile, identify):
    app.command(cls=SeveralPasses if command is opt else None)(terminal.reporting_errors()(command))

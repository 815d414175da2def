"""`resample-ir opt`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from resample_ir.cli import options, terminal
from resample_ir.cli.files import check_destination
from resample_ir.cli.models import open_model
from resample_ir.support.files import write_atomically
from resample_ir.tools.passes import PASSES, run_passes


class SeveralPasses(TyperCommand):
    """Reads `--pass a b` as `--pass a --pass b`. A model's name has a suffix, and so ends the list."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            follows_a_pass = spelled[-2:-1] == ["--pass"] or "".join(spelled[-1:]).startswith("--pass=")
            continues = follows_a_pass and not word.startswith("-") and "." not in word
            spelled += ["--pass", word] if continues else [word]
        return super().parse_args(ctx, spelled)


def opt(
    path: options.ModelPath,
    passes: Annotated[
        list[str],
        typer.Option("--pass", metavar="NAME...", help=f"The passes, in order. Of: {', '.join(PASSES)}."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
    shape: options.Shapes = None,
    value: options.Values = None,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
) -> None:
    """Run just the named passes, and show the IR that they leave.

    The name of a stage stands for all of its passes. Only lay_out, plan_buffers and tile depend on sizes and
    on the target.

    Example: `resample-ir opt model.rir --pass fold_index_maps remove_dead`
    """
    model = open_model(path, target, arch, threads)
    shapes = options.parse_shapes(shape, model.graph) | options.parse_values(value, model.graph)
    if output:
        check_destination(output, [path])
    after = run_passes(model, passes, shapes)
    if output:
        write_atomically({output: str(after).encode()})
    else:
        terminal.show(str(after), after.graph.stage)

"""`resample-ir dump`."""

from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from resample_ir.api import graphs as api
from resample_ir.cli import options, terminal
from resample_ir.cli.files import InputFolders, check_destination
from resample_ir.cli.models import open_model
from resample_ir.ir.graph import Stage
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.files import write_atomically
from resample_ir.tools.models import Model


class Dump(StrEnum):
    IMPORT = "import"
    SIMPLIFY = "simplify"
    FUSE = "fuse"
    TILE = "tile"
    LLVM = "llvm"
    ASM = "asm"
    PTX = "ptx"
    ALL = "all"

    @property
    def file_name(self) -> str:
        """Numbered, so that a folder lists the stages in order."""
        suffix = {Dump.LLVM: "ll", Dump.ASM: "s", Dump.PTX: "ptx"}.get(self, "rir")
        return f"{list(Dump).index(Dump.ASM if self is Dump.PTX else self) + 1}-{self}.{suffix}"


def dump(
    path: options.ModelPath,
    stage: Annotated[Dump | None, typer.Option(help="The stage to show. Default: import.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Write to this file; for all, into this folder."),
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write one web page instead: the graph, each kernel, and every stage."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    grad: Annotated[
        bool, typer.Option("--grad", help="Show the backward pass: from cotangents to the inputs' gradients.")
    ] = False,
    shape: options.Shapes = None,
    value: options.Values = None,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
    strict: options.Strict = None,
) -> None:
    """Show the IR after a stage of the compiler, or the code that it generates.

    The stages from tile on depend on sizes. If the model leaves them open, give --shape, and --value for
    an input whose values set shapes. The last stage is asm, or ptx with --target cuda, which needs no GPU.

    Example: `resample-ir dump model.onnx --stage tile --shape image=1x3x480x640`

    Example: `resample-ir dump model.onnx --html report.html`
    """
    if html and (stage or output):
        raise ResampleError("--html names its own file and shows every stage; leave out --stage and --output")
    model = open_model(path, target, arch, threads, strict)
    shapes = options.parse_shapes(shape, model.graph) | options.parse_values(value, model.graph)
    if grad:
        with located(str(path)):
            model = replace(model, graph=api.vjp(model.graph))
    if html:
        _write_page(model, shapes, html)
    else:
        _dump_stage(model, shapes, stage or Dump.IMPORT, output, overwrite)


def _write_page(model: Model, shapes: Mapping[str, Any], output: Path) -> None:
    from resample_ir.tools.report import html_report

    check_destination(output, [model.path])
    with located(str(model.path)):
        page = html_report(model.compile(), shapes)
    write_atomically({output: page.encode()})


def _dump_stage(
    model: Model, shapes: Mapping[str, Any], stage: Dump, output: Path | None, overwrite: bool
) -> None:
    graph, path = model.graph, model.path
    texts: dict[Dump, str]
    with located(str(path)):
        if stage is Dump.IMPORT and graph.stage is Stage.IMPORT and not model.has_options:
            texts = {stage: str(graph)}  # even a graph that does not compile can be read
        else:
            module = model.compile()
            stages = list(map(Dump, module.stages)) if stage is Dump.ALL else [stage]
            texts = {each: module.dump(each, shapes) for each in stages}
    if output is None:
        for each, text in texts.items():
            terminal.show(f"==> {each.file_name} <==\n{text}" if stage is Dump.ALL else text, each)
        return
    if stage is Dump.ALL:
        output.mkdir(parents=True, exist_ok=True)
    files = {output / each.file_name if stage is Dump.ALL else output: text for each, text in texts.items()}
    for file in files:
        check_destination(file, [path])
        if stage is Dump.ALL and not overwrite:
            InputFolders([path]).check_spared(file)
    write_atomically({file: text.encode() for file, text in files.items()})

"""The commands. Their docstrings are their `--help`, in Markdown."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from resample_ir import api
from resample_ir.cli import options, terminal
from resample_ir.cli.files import check_destination, write_atomically
from resample_ir.cli.inputs import parse_sources, read_inputs
from resample_ir.cli.outputs import check_format, encode_outputs
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.graph import Stage

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown"
)


class Dump(StrEnum):
    IMPORT = "import"
    SIMPLIFY = "simplify"
    FUSE = "fuse"
    TILE = "tile"
    LLVM = "llvm"
    ASM = "asm"
    ALL = "all"

    @property
    def file_name(self) -> str:
        """Numbered, so that a folder lists the stages in order."""
        suffix = {Dump.LLVM: "ll", Dump.ASM: "s"}.get(self, "rir")
        return f"{list(Dump).index(self) + 1}-{self}.{suffix}"


@app.callback()
def resample_ir(version: options.Version = False) -> None:
    """Compile the resizing in a model to native code, run it, and read each stage of its IR."""


@app.command()
@terminal.reporting_errors()
def convert(
    model: options.Model,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .rir file to write.")],
) -> None:
    """Convert a model to IR text, which the other commands take as a MODEL.

    Example: `resample-ir convert model.onnx -o model.rir`
    """
    if output.suffix.lower() != ".rir":
        raise ResampleError(f"{output}: the name of the output must end in .rir")
    check_destination(output, [model])
    write_atomically({output: str(api.load(model)).encode()})


@app.command()
@terminal.reporting_errors()
def dump(
    model: options.Model,
    stage: Annotated[Dump, typer.Option(help="The stage to show.")] = Dump.IMPORT,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Write to this file; for all, into this folder."),
    ] = None,
    shape: options.Shapes = None,
    value: options.Values = None,
    target: options.Target = "cpu",
    arch: options.Arch = None,
    threads: options.Threads = None,
) -> None:
    """Show the IR after a stage of the compiler, or the code that it generates.

    The stages from tile on depend on sizes. If the model leaves them open, give --shape, and --value for
    an input whose values set shapes.

    Example: `resample-ir dump model.onnx --stage tile --shape image=1x3x480x640`
    """
    graph = api.load(model)
    shapes = options.parse_shapes(shape, graph) | options.parse_values(value, graph)
    texts: dict[Dump, str]
    with located(str(model)):
        if stage is Dump.IMPORT and graph.stage is Stage.IMPORT and (target, arch) == ("cpu", None):
            texts = {stage: str(graph)}  # even a graph that does not compile can be read
        else:
            module = api.compile(graph, target, arch, threads)
            stages = list(map(Dump, module.stages)) if stage is Dump.ALL else [stage]
            texts = {each: module.dump(each, shapes) for each in stages}
    if output is None:
        for each, text in texts.items():
            terminal.show(f"==> {each.file_name} <==\n{text}" if stage is Dump.ALL else text, each)
        return
    if stage is Dump.ALL:
        output.mkdir(parents=True, exist_ok=True)
    files = {output / each.file_name if stage is Dump.ALL else output: text for each, text in texts.items()}
    for path in files:
        check_destination(path, [model])
    write_atomically({path: text.encode() for path, text in files.items()})


@app.command()
@terminal.reporting_errors()
def run(
    model: options.Model,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .npy, .npz or image file. Several outputs need .npz."
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="Images or .npy files in the model's order, NAME=FILE, or a .npz with arrays by input name.",
        ),
    ] = None,
    value: options.Values = None,
    target: options.Target = "cpu",
    arch: options.Arch = None,
    threads: options.Threads = None,
) -> None:
    """Compile a model and run it on arrays or images.

    An image is turned upright and given the layout (HWC or CHW, with or without a batch axis) and the
    channels of its input. Integer tensors hold pixel values as they are; in float tensors, both in and
    out, 0 is black and 1 is white. What does not fit an image, such as a normalized tensor, needs .npy.

    Example: `resample-ir run model.onnx photo.jpg -o small.png`
    """
    graph = api.load(model)
    sources = parse_sources(inputs or [], graph)
    check_format(output, graph)
    check_destination(output, [model, *(source.path for source in sources)])
    arrays = read_inputs(sources, options.parse_values(value, graph), graph)
    with located(str(model)):
        results = api.compile(graph, target, arch, threads)(*arrays)
    with located(str(output)):
        data = encode_outputs(results if isinstance(results, tuple) else (results,), graph, output)
    write_atomically({output: data})

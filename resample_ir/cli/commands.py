"""The commands. Their docstrings are their `--help`, in Markdown."""

import json
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from resample_ir import api
from resample_ir.cli import options, terminal
from resample_ir.cli.bench_record import as_record
from resample_ir.cli.bench_table import format_record
from resample_ir.cli.benchmark import measure
from resample_ir.cli.files import check_destination, write_atomically
from resample_ir.cli.inputs import parse_sources, read_given, read_inputs
from resample_ir.cli.outputs import check_format, encode_outputs
from resample_ir.cli.peers import check_against
from resample_ir.cli.random_inputs import position_inputs, random_inputs
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.graph import Graph, Stage
from resample_ir.ir.names import quote
from resample_ir.ir.ops.extern import has_externs, refuse_externs
from resample_ir.runtime.module import Module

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
    PTX = "ptx"
    ALL = "all"

    @property
    def file_name(self) -> str:
        """Numbered, so that a folder lists the stages in order."""
        suffix = {Dump.LLVM: "ll", Dump.ASM: "s", Dump.PTX: "ptx"}.get(self, "rir")
        return f"{list(Dump).index(Dump.ASM if self is Dump.PTX else self) + 1}-{self}.{suffix}"


@app.callback()
def resample_ir(version: options.Version = False) -> None:
    """Compile the resizing in a model to native code, run it, time it, and read each stage of its IR."""


def _compiled(graph: Graph, target: str, arch: str | None, threads: int | None, strict: bool) -> Module:
    module = api.compile(graph, target, arch, threads, strict)
    if has_externs(graph):
        terminal.tell("note", str(module))
    return module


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
    strict: options.Strict = False,
) -> None:
    """Show the IR after a stage of the compiler, or the code that it generates.

    The stages from tile on depend on sizes. If the model leaves them open, give --shape, and --value for
    an input whose values set shapes. The last stage is asm, or ptx with --target cuda, which needs no GPU.

    Example: `resample-ir dump model.onnx --stage tile --shape image=1x3x480x640`
    """
    graph = api.load(model)
    shapes = options.parse_shapes(shape, graph) | options.parse_values(value, graph)
    texts: dict[Dump, str]
    with located(str(model)):
        if (
            stage is Dump.IMPORT
            and graph.stage is Stage.IMPORT
            and (target, arch, strict) == ("cpu", None, False)
        ):
            texts = {stage: str(graph)}  # even a graph that does not compile can be read
        else:
            module = _compiled(graph, target, arch, threads, strict)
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
    inputs: options.Inputs = None,
    value: options.Values = None,
    target: options.Target = "cpu",
    arch: options.Arch = None,
    threads: options.Threads = None,
    strict: options.Strict = False,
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
        results = _compiled(graph, target, arch, threads, strict)(*arrays)
    with located(str(output)):
        data = encode_outputs(results if isinstance(results, tuple) else (results,), graph, output)
    write_atomically({output: data})


@app.command()
@terminal.reporting_errors()
def bench(
    model: options.Model,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    value: options.Values = None,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The ONNX model that onnxruntime runs. Default: MODEL, if it is one."
        ),
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="About how long to time for, in all.")] = 2,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    target: options.Target = "cpu",
    arch: options.Arch = None,
    threads: options.Threads = None,
) -> None:
    """Time a model, kernel by kernel, beside onnxruntime if it is installed.

    Each kernel gets a row with its median time, the bytes that it reads and writes, and GB/s. Then come the
    whole call, the first call (which compiles), a plain copy of as many bytes, and onnxruntime on as many
    threads. A speed-up is given only if the answers agree.

    An input without a file gets seeded random data. If the model leaves its sizes open, give --shape. An
    input that holds indices, or whose values set shapes, needs a file or --value.

    Example: `resample-ir bench model.onnx --shape image=1x3x1080x1920 --threads 1`
    """
    if target == "cuda":
        raise ResampleError(
            "bench times only --target cpu; time a GPU module from Python, on device arrays and with CUDA "
            "events, as `python -m benchmarks.gpu` does in the source tree"
        )
    if not 0 < seconds < math.inf:
        raise ResampleError(f"--seconds must be a number above 0, not {seconds:g}")
    if against is not None:
        with located(f"--against: {against}"):
            check_against(against)
    graph = api.load(model)
    with located(str(model)):
        refuse_externs(graph, "bench times only a model that compiles whole")
    given = read_given(parse_sources(inputs or [], graph), options.parse_values(value, graph), graph)
    random = random_inputs(graph, given, options.parse_shapes(shape, graph))
    arrays = {x.name: (given | random)[x.name] for x in graph.inputs}
    with located(str(model)):
        measurement = measure(
            graph, arrays, against or model, target=target, arch=arch, threads=threads, seconds=seconds
        )
    for name in sorted(position_inputs(graph) & random.keys()):
        terminal.tell(
            "warning", f"input {quote(name)} says where to sample; real values may take another time"
        )
    record = as_record(measurement, arrays, random)
    terminal.write(f"{json.dumps(record, indent=2)}\n" if as_json else format_record(record))

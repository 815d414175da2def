"""`resample-ir run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from resample_ir.cli import options
from resample_ir.cli.batch import run_batch
from resample_ir.cli.batch_plan import plan_batch
from resample_ir.cli.files import check_destination
from resample_ir.cli.inputs import Source, parse_sources, read_inputs
from resample_ir.cli.models import open_model
from resample_ir.cli.outputs import SUFFIXES, check_format, encode_outputs
from resample_ir.ir.text.names import quote
from resample_ir.runtime.arguments import as_tuple
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.files import write_atomically
from resample_ir.tools.images.given import Given
from resample_ir.tools.images.origin import origins_of
from resample_ir.tools.images.saturation import Saturation
from resample_ir.tools.models import Model, checked_tensors

_FORMATS = [suffix[1:] for suffix in SUFFIXES]


def run(
    path: options.ModelPath,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .npy, .npz or image file (several outputs need .npz), or a folder, written as out/.",
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="Images, .npy files, folders or globs in the model's order; NAME=any of those; "
            "or a .npz with arrays by input name.",
        ),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="SUFFIX",
            help=f"What to write into a folder: {', '.join(_FORMATS)}. "
            "Default: png for images (tif if png cannot hold them), npy for arrays, "
            "and npz for several outputs.",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    clip: Annotated[
        bool, typer.Option("--clip", help="Let floats beyond black or white saturate in an output image.")
    ] = False,
    white: options.White = 1,
    value: options.Values = None,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
    strict: options.Strict = None,
) -> None:
    """Compile a model and run it on arrays or images: one, or a whole folder.

    An image is turned upright and given the layout (HWC or CHW, with or without a batch axis) and the
    channels of its input. In float tensors, both in and out, 0 is black and 1 is white, unless --white
    says otherwise. An output image has the depth, the colour profile and the palette of its input. What does
    not fit an image, such as a normalized tensor, needs .npy.

    With a folder (subfolders included), a glob or a list of files, the model runs once for each file and
    writes a file of that name into the output folder. Folders for different inputs are paired by file name,
    and a single file serves every run. A file that fails is listed at the end, and the exit status is 1.
    No input is ever overwritten, and a file beside the inputs only with --overwrite.

    Example: `resample-ir run model.onnx photo.jpg -o small.png`

    Example: `resample-ir run model.onnx photos/ -o out/ --format jpg`
    """
    model = open_model(path, target, arch, threads, strict, to_run=True)
    sources, known = parse_sources(inputs or [], model.graph), options.parse_given(value, white, model.graph)
    destination = Path(output)
    many = next((source for source in sources if source.is_many), None)
    if output.endswith("/") or destination.is_dir() or (many and destination.suffix.lower() not in SUFFIXES):
        batch = plan_batch(model, sources, known, destination, _suffix(format))
        raise typer.Exit(run_batch(model, batch, overwrite, clip))
    if many:
        raise ResampleError(f"{output}: {many.path} needs a folder to write to, such as -o out/")
    if format is not None:
        raise ResampleError("--format is for a folder, such as -o out/; a file's name gives its format")
    _run_once(model, sources, known, destination, clip)


def _suffix(format: str | None) -> str | None:
    suffix = format and f".{format.lower().removeprefix('.')}"
    if format is not None and suffix not in SUFFIXES:
        raise ResampleError(f"--format: {quote(format)} is not one of {', '.join(_FORMATS)}")
    return suffix


def _run_once(model: Model, sources: Sequence[Source], known: Given, output: Path, clip: bool) -> None:
    check_format(output, model.graph)
    check_destination(output, [model.path, *(source.path for source in sources)])
    given = read_inputs(sources, known, model.graph)
    with located(str(model.path)):
        module = model.compile()
        results = checked_tensors(model.graph, as_tuple(module(*given.arrays.values())))
    origins = origins_of(model.graph.outputs[0], model.graph, given.origins)
    saturation = Saturation.of(module, model.graph, given, 0, clip)
    with located(str(output)):
        data = encode_outputs(results, model.graph, output, origins, saturation)
    write_atomically({output: data})

"""`resample-ir convert`."""

from pathlib import Path
from typing import Annotated

import typer

from resample_ir.cli import options
from resample_ir.cli.files import check_destination, check_suffix
from resample_ir.cli.models import open_model
from resample_ir.support.files import write_atomically


def convert(
    path: options.ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .rir file to write.")],
) -> None:
    """Convert a model to IR text, which the other commands take as a MODEL.

    Example: `resample-ir convert model.onnx -o model.rir`
    """
    check_suffix(output, [".rir"])
    check_destination(output, [path])
    write_atomically({output: str(open_model(path).graph).encode()})

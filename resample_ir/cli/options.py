"""The arguments that several commands share."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from resample_ir.ir.graph import Graph, Input
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.images.given import Given


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print(f"resample-ir {version('resample-ir')}")
        except PackageNotFoundError:
            print("resample-ir (not installed)")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
]
ModelPath = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A .onnx, .onnxtxt, .json, .pt2, .rir or .rirm file. A .rirm brings its own options.",
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT...",
        help="Images or .npy files in the model's order, NAME=FILE, or a .npz with arrays by input name.",
    ),
]
Target = Annotated[
    str | None, typer.Option(metavar="NAME", help="What to compile for: cpu (the default) or cuda.")
]
Arch = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="x86-64-v2, x86-64-v3, x86-64-v4, aarch64, or sm_75 and up. Default: this machine's.",
    ),
]
Threads = Annotated[
    int | None, typer.Option(metavar="N", help="For cpu. Default: every core that may be used.")
]
Strict = Annotated[
    bool | None,
    typer.Option(
        "--strict/--no-strict",
        show_default=False,
        help="Refuse a model of which a part would run in its own framework.",
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Also replace files that you did not name: those beside the inputs, or a header of your own.",
    ),
]
Against = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="The ONNX or .pt2 model that its framework runs. Default: MODEL, if it is one."
    ),
]
Shapes = Annotated[
    list[str] | None, typer.Option(metavar="NAME=1x3x224x224", help="An input's shape. May be repeated.")
]
Values = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=1,1,2,2", help="A small input's values, such as scales. May be repeated."),
]
White = Annotated[
    float,
    typer.Option(
        metavar="N",
        help="What white is in the model's float images, such as 255 for floats from 0 to 255. Black is 0.",
    ),
]


def split_name(argument: str, graph: Graph) -> tuple[Input | None, str]:
    """The input that `NAME=...` names, if any, and the rest. Either part may hold another `=`."""
    for value in sorted(graph.inputs, key=lambda value: -len(value.name)):
        if argument.startswith(f"{value.name}="):
            return value, argument.removeprefix(f"{value.name}=")
    return None, argument


def takes(graph: Graph) -> str:
    inputs = ", ".join(f"{quote(value.name)}: {value.type}" for value in graph.inputs)
    return f"the model takes {inputs or 'no inputs'}"


def parse_shapes(arguments: list[str] | None, graph: Graph) -> dict[str, Any]:
    shapes = {}
    for value, text in _assignments("--shape", arguments, graph):
        lengths = text.split("x") if text else []
        if not all(length.isdecimal() for length in lengths):
            raise ResampleError(f"--shape: {quote(text)} is not a shape like 1x3x224x224")
        shapes[value.name] = tuple(map(int, lengths))
    return shapes


def parse_given(values: list[str] | None, white: float, graph: Graph) -> Given:
    """What the options say of the inputs."""
    if not 0 < white < math.inf:
        raise ResampleError(f"--white must be a number above 0, not {white:g}")
    if white != 1 and not any(x.dtype.is_float for x in (*graph.inputs, *graph.outputs)):
        raise ResampleError("--white is for float tensors, but the model takes and gives none")
    return Given(parse_values(values, graph), white=white)


def parse_values(arguments: list[str] | None, graph: Graph) -> dict[str, Array]:
    arrays = {}
    for value, text in _assignments("--value", arguments, graph):
        with located(f"--value: input {quote(value.name)}"):
            if value.is_opaque:
                raise ResampleError(f"it is {value.type}; give a .npy file")
            numbers = [value.dtype.scalar(_number(item)) for item in (text.split(",") if text else [])]
            shape = value.type.sizes if value.type.is_fixed else (len(numbers),)
            if (len(shape), math.prod(shape)) != (value.rank, len(numbers)):
                raise ResampleError(f"{len(numbers)} values do not make {value.type}")
            arrays[value.name] = np.array(numbers, value.dtype.numpy).reshape(shape)
    return arrays


def _assignments(flag: str, arguments: list[str] | None, graph: Graph) -> Iterator[tuple[Input, str]]:
    seen = set()
    for argument in arguments or []:
        value, text = split_name(argument, graph)
        if value is None:
            raise ResampleError(f"{flag}: {quote(argument)} must start with NAME=; {takes(graph)}")
        if value in seen:
            raise ResampleError(f"{flag}: input {quote(value.name)} is given twice")
        seen.add(value)
        yield value, text


def _number(text: str) -> int | float:
    try:
        number = float(text)
        # Beyond 2**53 a float would round an integer.
        return int(text) if 2**53 <= abs(number) < 2**64 and text.lstrip("-").isdecimal() else number
    except ValueError:
        raise ResampleError(f"{quote(text)} is not a number") from None

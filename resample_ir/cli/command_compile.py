"""`resample-ir compile`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from resample_ir.cli import options
from resample_ir.cli.files import check_destination, check_suffix
from resample_ir.cli.models import open_model
from resample_ir.support.errors import ResampleError, located

_OUR_HEADER = re.compile(rb'/\* The model ".*", exported by resample-ir for Linux on ')


def compile(
    path: options.ModelPath,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FILE", help="A .rirm, or a .o, which gets a C header (.h) beside it."
        ),
    ],
    overwrite: options.Overwrite = False,
    shape: options.Shapes = None,
    value: options.Values = None,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
    strict: options.Strict = None,
) -> None:
    """Write a model to ship: a saved module for Python, or an object file for C.

    A .rirm holds the graph, its weights and these options. It serves every size that the model does, and
    compiles when it is loaded, by `resample_ir.load_module` or as a MODEL here. It needs neither PyTorch nor
    onnx, unless the model is split, which --strict refuses.

    A .o is machine code that needs only libc, libm and pthreads. Its header says how to call it. Sizes that
    the model leaves open come from each call, unless --shape fixes them, or --value for an input whose values
    set shapes. Give --arch to run it on another processor.

    Example: `resample-ir compile model.onnx -o model.rirm`

    Example: `resample-ir compile model.onnx -o model.o --shape image=1x3x480x640 --arch x86-64-v3`
    """
    check_suffix(output, [".rirm", ".o"])
    check_destination(output, [path])
    model = open_model(path, target, arch, threads, strict)
    if output.suffix.lower() == ".rirm":
        if shape or value:
            raise ResampleError(
                "--shape and --value are for a .o file; a .rirm takes its sizes from each call"
            )
        with located(str(path)):
            module = model.compile()
        module.save(output)
        return
    if model.target != "cpu":
        raise ResampleError(f"{output}: an object file is for --target cpu; write a .rirm")
    header = output.with_suffix(".h")
    check_destination(header, [path])
    if header.exists() and not overwrite and not _OUR_HEADER.match(header.read_bytes()):
        raise ResampleError(
            f"{header}: it exists, and resample-ir did not write it; "
            "choose another name for the object file, or give --overwrite to replace it"
        )
    shapes = options.parse_shapes(shape, model.graph) | options.parse_values(value, model.graph)
    from resample_ir.runtime.c_export import export_object

    with located(str(path)):
        export_object(model.graph, output, model.arch, model.threads, shapes)

"""`resample-ir identify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from resample_ir.cli import terminal

if TYPE_CHECKING:
    from resample_ir.tools.identify import Candidate
    from resample_ir.tools.images.pair import Reading


def identify(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="An image, or a .npy file in HW or HWC.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="The same, resized by something unknown.")],
) -> None:
    """Find which resize made one image from another.

    The modes of all the libraries that rir.resize knows are tried, also through floats, with swapped channels
    and saved as JPEG, and ranked by their mean error. Then comes the Python that reproduces AFTER. If nothing
    comes close, the exit status is 3.

    Example: `resample-ir identify photo.png thumbnail.png`
    """
    from resample_ir.tools import identify as identifying
    from resample_ir.tools.images.pair import read_pair

    readings, resized = read_pair(before, after)
    tried = []
    for reading in readings:
        tried.append((identifying.identify(reading.pixels, resized), reading))
        if tried[-1][0][0].match is not identifying.Match.NONE:
            break
    candidates, reading = min(tried, key=lambda each: each[0][0].mean_error)
    best = candidates[0]
    lines = [*_ranking(candidates), "", identifying.verdict(candidates), *reading.remarks]
    if best.match is not identifying.Match.NONE:
        lines += ["", *_program(reading, best.call)]
    terminal.write("".join(f"{terminal.printable(line)}\n" for line in lines))
    if best.match is identifying.Match.NONE:
        raise typer.Exit(terminal.DIFFERS)


def _ranking(candidates: Sequence["Candidate"]) -> Iterator[str]:
    row = "{:<5}  {:>10}  {:>9}  {:>9}  {}".format
    yield row("match", "mean error", "max error", "differing", "resize")
    for x in candidates:
        yield row(x.match, f"{x.mean_error:.3g}", f"{x.max_error:.3g}", f"{x.differing:.1%}", x.source)
        yield from (row("", "", "", "", f"= {equivalent.source}") for equivalent in x.equivalents)


def _program(reading: "Reading", call: str) -> list[str]:
    code = [f"before = {reading.code}", f"after = {call}"]
    pillow = [name for name in ("Image", "ImageOps") if any(f"{name}." in line for line in code)]
    imports = ["import io"] * ("io." in call) + ["import numpy as np", "import resample_ir as rir"]
    return [*imports, *[f"from PIL import {', '.join(pillow)}"] * bool(pillow), *reading.imports, *code]

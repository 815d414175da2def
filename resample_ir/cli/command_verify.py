"""`resample-ir verify`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer

from resample_ir.cli import options, terminal
from resample_ir.cli.against import check_against
from resample_ir.cli.files import check_destination, check_suffix
from resample_ir.cli.inputs import parse_sources, read_given
from resample_ir.cli.models import open_model
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.files import write_atomically
from resample_ir.tools.random_inputs import random_inputs
from resample_ir.tools.verify.peers import Verdict
from resample_ir.tools.verify.verification import Comparison, verify_model

_HEADINGS = {
    Verdict.AGREES: "agrees",
    Verdict.DIFFERS: "DIFFERS",
    Verdict.INCONCLUSIVE: "INCONCLUSIVE",
    Verdict.FAILS: "not compared, since it fails",
    Verdict.MISSING: "not compared, since it is not installed",
    Verdict.NONE: "not compared",
}


def verify(
    path: options.ModelPath,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    value: options.Values = None,
    white: options.White = 1,
    against: options.Against = None,
    diff: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Write a .png of the difference: black where equal, grey within tolerance, red beyond it.",
        ),
    ] = None,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
    strict: options.Strict = None,
) -> None:
    """Check the compiled model against the reference interpreter, and against its own framework.

    The framework is onnxruntime or PyTorch, if it is installed. Each output's largest error is printed, and
    where one is more than rounding explains, so is the first node of the model that diverges. The exit status
    is 0 if all agrees, 3 if something differs, and 1 for an error. It is 4 if the check is inconclusive: an
    output is empty, mostly NaN or mostly unchecked on these inputs, or the framework could not run the model.

    An input without a file gets seeded random data. If the model leaves its sizes open, give --shape. An
    input that holds indices, or whose values set shapes, needs a file or --value.

    Example: `resample-ir verify model.onnx photo.jpg --diff diff.png`
    """
    check_against(against)
    model = open_model(path, target, arch, threads, strict, to_run=True)
    graph = model.graph
    sources = parse_sources(inputs or [], graph)
    if diff is not None:
        check_suffix(diff, [".png"])
        check_destination(diff, [path, against or path, *(source.path for source in sources)])
    given = read_given(sources, options.parse_given(value, white, graph), graph)
    random = random_inputs(graph, given, options.parse_shapes(shape, graph))
    arrays = {x.name: (given | random)[x.name] for x in graph.inputs}
    with located(str(path)):
        comparisons = verify_model(model, arrays, against or path)
    lines = [f"input {quote(name)}: {_type(x)}{', random' * (name in random)}" for name, x in arrays.items()]
    lines += [line for comparison in comparisons for line in _lines(comparison)]
    terminal.write("".join(f"{terminal.printable(line)}\n" for line in lines))
    if diff is not None:
        _draw(comparisons, diff)
    verdicts = {comparison.verdict for comparison in comparisons}
    if Verdict.DIFFERS in verdicts:
        raise typer.Exit(terminal.DIFFERS)
    if against is not None and verdicts & {Verdict.FAILS, Verdict.MISSING}:
        raise ResampleError(f"--against: {against}: it could not be run")
    if verdicts - {Verdict.AGREES, Verdict.NONE}:
        raise typer.Exit(terminal.INCONCLUSIVE)


def _type(array: Array) -> TensorType:
    return TensorType(DType.of(array.dtype), array.shape)


def _lines(comparison: Comparison) -> Iterator[str]:
    yield f"{comparison.reference}: {_HEADINGS[comparison.verdict]}"
    for outcome in comparison.outcomes:
        yield f"  output {quote(outcome.name)}, {_type(outcome.result)}: {outcome.finding}"
        yield from (f"    {remark}" for remark in outcome.remarks)
    if comparison.remark:
        yield f"  {comparison.remark}"


def _draw(comparisons: Sequence[Comparison], path: Path) -> None:
    """The first output that differs, or else the one with the largest error."""
    from resample_ir.tools.verify.difference_image import (
        difference_png,  # Pillow loads only when it is needed
    )

    drawable = [(each, x) for each in comparisons for x in each.outcomes if x.expected.fits(x.result)]
    drawable = [(each, x) for each, x in drawable if x.result.size]
    differing = [(each, x) for each, x in drawable if not x.report]
    if not differing and (not drawable or any(each.verdict is Verdict.DIFFERS for each in comparisons)):
        terminal.tell("warning", f"{path} is not written: the outputs have no pixels in common")
        return
    comparison, outcome = (
        differing[0] if differing else max(drawable, key=lambda x: x[1].report.largest_error)
    )
    write_atomically({path: difference_png(outcome.result, outcome.expected)})
    shown = f"{path} shows output {quote(outcome.name)} against {comparison.reference}"
    terminal.write(f"{terminal.printable(shown)}\n")

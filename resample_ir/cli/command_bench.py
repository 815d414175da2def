"""`resample-ir bench`."""

import json
import math
from typing import Annotated

import typer

from resample_ir.cli import options, terminal
from resample_ir.cli.against import check_against
from resample_ir.cli.bench_table import format_record
from resample_ir.cli.inputs import parse_sources, read_given
from resample_ir.cli.models import open_model
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.bench.measurement import measure
from resample_ir.tools.bench.record import as_record
from resample_ir.tools.random_inputs import position_inputs, random_inputs


def bench(
    path: options.ModelPath,
    inputs: options.Inputs = None,
    shape: options.Shapes = None,
    value: options.Values = None,
    white: options.White = 1,
    against: options.Against = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="About how long to time for, in all.")] = 2,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON in place of the table.")] = False,
    target: options.Target = None,
    arch: options.Arch = None,
    threads: options.Threads = None,
) -> None:
    """Time a model, kernel by kernel, beside its own framework if that is installed.

    Each kernel gets a row with its median time, the bytes that it reads and writes, and GB/s. Then come the
    whole call, the first call (which compiles), a plain copy of as many bytes, and onnxruntime or PyTorch on
    as many threads. A speed-up is given only if the answers agree. For a split model the whole call includes
    the part that stays in the framework, which gets a line of its own.

    An input without a file gets seeded random data. If the model leaves its sizes open, give --shape. An
    input that holds indices, or whose values set shapes, needs a file or --value.

    Example: `resample-ir bench model.onnx --shape image=1x3x1080x1920 --threads 1`
    """
    if not 0 < seconds < math.inf:
        raise ResampleError(f"--seconds must be a number above 0, not {seconds:g}")
    check_against(against)
    model = open_model(path, target, arch, threads, to_run=True)
    if model.target == "cuda":
        raise ResampleError(
            "bench times only --target cpu; time a GPU module from Python, on device arrays and with CUDA "
            "events, as `python -m benchmarks.gpu` does in the source tree"
        )
    graph = model.graph
    given = read_given(parse_sources(inputs or [], graph), options.parse_given(value, white, graph), graph)
    random = random_inputs(graph, given, options.parse_shapes(shape, graph))
    arrays = {x.name: (given | random)[x.name] for x in graph.inputs}
    with located(str(path)):
        measurement = measure(model, arrays, against or path, seconds)
    for name in sorted(position_inputs(graph) & random.keys()):
        terminal.tell(
            "warning", f"input {quote(name)} says where to sample; real values may take another time"
        )
    record = as_record(measurement, arrays, random)
    terminal.write(f"{json.dumps(record, indent=2)}\n" if as_json else format_record(record))

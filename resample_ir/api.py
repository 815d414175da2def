"""The public functions. A framework is imported only by the call that needs it."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from resample_ir.ir import interpreter, parser
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import has_externs, refuse_externs
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.runtime.arguments import Signature, params_as_inputs, returned
from resample_ir.runtime.cuda.module import CudaModule
from resample_ir.runtime.module import Module
from resample_ir.runtime.regions import Regions
from resample_ir.runtime.split_module import SplitModule


def from_torch(model: Any, example_inputs: Sequence[Any] | None = None, dynamic_shapes: Any = None) -> Graph:
    """Import an `nn.Module`, a function, an `fx.GraphModule` or (with no example) an `ExportedProgram`.

    `dynamic_shapes` is that of `torch.export.export`.
    """
    from resample_ir.frontend.torch import import_model

    return import_model(model, example_inputs, dynamic_shapes)


def from_onnx(model_proto: Any) -> Graph:
    """Import an `onnx.ModelProto`."""
    from resample_ir.frontend.onnx import import_model

    return import_model(model_proto)


def load(path: str | PathLike[str]) -> Graph:
    """Read a `.onnx`, `.onnxtxt`, `.json` or `.rir` file."""
    from resample_ir.frontend.files import load_file

    return load_file(path)


def parse(text: str) -> Graph:
    """Read the text that `str(graph)` and `Module.dump` give, at any stage up to `tile`."""
    return parser.parse(text)


def compile(
    graph: Graph,
    target: str = "cpu",
    arch: str | None = None,
    threads: int | None = None,
    strict: bool = False,
) -> Module:
    """Compile `graph`, from whatever stage it is at.

    For `target` cpu, `arch` is x86-64-v2, x86-64-v3, x86-64-v4 or aarch64; the default is this processor.
    `threads` defaults to the cores that the process may use.

    For `target` cuda, `arch` is sm_75 or newer; the default is the card that a call runs on. Compiling and
    dumping need no GPU.

    On the CPU, a PyTorch model with operators that are not compiled, such as convolutions, is split: they run
    in PyTorch, and `str(module)` lists them. `strict` refuses such a model.
    """
    _check_graph(graph)
    if strict:
        refuse_externs(graph, "without strict, the model's framework would run that part")
    if target == "cuda":
        if threads is not None:
            raise ResampleError("threads is for target cpu; leave it out for cuda")
        return CudaModule(graph, arch)
    if target != "cpu":
        raise ResampleError(f'there is no target "{target}"; use cpu or cuda')
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise ResampleError(f"threads must be a whole number from 1 up, not {threads!r}")
    return (SplitModule if has_externs(graph) else Module)(graph, arch, threads and int(threads))


def evaluate(graph: Graph, /, *inputs: Any, **named_inputs: Any) -> Any:
    """Run `graph` in the NumPy reference interpreter. It is called, and split, as a compiled module is."""
    _check_graph(graph)
    if has_externs(graph):
        signature = Signature(graph)
        arrays, torch = signature.arrays(inputs, named_inputs, with_params=False)
        regions = Regions(graph, lambda region: partial(evaluate, region))
        return returned(regions.run(arrays, signature.replaced_params(named_inputs)), torch)
    arrays, torch = Signature(graph).arrays(inputs, named_inputs)
    graph = params_as_inputs(graph)
    graph = specialize(graph, bind(graph.inputs, shape_elements(graph), arrays))
    # Copied, because a result may be a view of an input or of a constant.
    return returned([np.array(result, order="C") for result in interpreter.run(graph, arrays)], torch)


def _check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise ResampleError(
            f"expected a Graph, not {type(graph).__name__}; use load, from_torch or from_onnx"
        )

"""The public functions. A framework, or a part that few calls use, is imported by the call that needs it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from resample_ir.api.options import checked_threads
from resample_ir.backends.llvm.core.jit import is_foreign
from resample_ir.frontend.traced import TracedGraph, untraced
from resample_ir.ir import interpreter
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import has_externs
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.verifier import verify
from resample_ir.runtime.arguments import Signature, params_as_inputs, returned
from resample_ir.runtime.module import Module, cpu_module
from resample_ir.support.errors import ResampleError, as_path, located, within_memory
from resample_ir.support.hosts import is_being_traced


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
    """Read a `.onnx`, `.onnxtxt`, `.json`, `.pt2` or `.rir` file, or the graph in a `.rirm`."""
    from resample_ir.frontend.files import load_file

    return load_file(path)


def parse(text: str) -> Graph:
    """Read the text that `str(graph)` and `Module.dump` give, at any stage up to `tile`."""
    from resample_ir.ir.text import parser

    if not isinstance(text, str):
        raise ResampleError(f"expected IR text as a str, not {type(text).__name__}; use load for a file")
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
    `threads` defaults to the cores that the process may use, by its affinity, CPU quota and OMP_NUM_THREADS.

    For `target` cuda, `arch` is sm_75 or newer; the default is the card that a call runs on. Compiling and
    dumping need no GPU.

    A model with operators that are not compiled, such as convolutions, is split: they run in PyTorch or
    onnxruntime, and `str(module)` lists them. `strict` refuses such a model.
    """
    _check_graph(graph)
    if not isinstance(target, str) or target not in ("cpu", "cuda"):
        raise ResampleError(f'there is no target "{target}"; use cpu or cuda')
    if not isinstance(arch, str | None):
        raise ResampleError(f"arch must be a str or None, not {type(arch).__name__}")
    if not (isinstance(strict, Integral | np.bool_ | None) and strict in (0, 1, None)):
        raise ResampleError(f"strict must be True or False, not {strict!r}")
    if target == "cuda":
        if threads is not None:
            raise ResampleError("threads is for target cpu; leave it out for cuda")
        from resample_ir.runtime.cuda.module import cuda_module

        return cuda_module(graph, arch, bool(strict))
    return cpu_module(graph, arch, checked_threads(threads), bool(strict))


def load_module(path: str | PathLike[str]) -> Module:
    """Compile a file that `Module.save` wrote, with the options that it holds.

    A CPU architecture that this processor cannot run gives way to its own, with a warning.
    """
    from resample_ir.frontend.files import read_model_bytes
    from resample_ir.frontend.saved import read_saved

    file = as_path(path)
    with located(str(file)):
        saved = read_saved(read_model_bytes(file))
        arch = saved.arch
        if saved.target == "cpu" and is_foreign(arch):
            warnings.warn(f"{path}: compiling for this processor, which cannot run {arch} code", stacklevel=2)
            arch = None
        return compile(saved.graph, saved.target, arch, saved.threads, saved.strict)


def vjp(graph: Graph) -> Graph:
    """The backward pass of an imported graph, as a graph that compiles like any other.

    It takes the inputs and then a cotangent for each output, and returns the gradient of each float input.
    """
    from resample_ir.passes import gradients

    _check_graph(graph)
    verify(graph)
    if isinstance(graph, TracedGraph):
        return TracedGraph.of(graph.model.current_trace(), (*graph.derivations, gradients.vjp))
    return gradients.vjp(graph)


def evaluate(graph: Graph, /, *inputs: Any, **named_inputs: Any) -> Any:
    """Run `graph` in the NumPy reference interpreter. It is called, and split, as a compiled module is."""
    _check_graph(graph)
    if is_being_traced():
        raise ResampleError("a tracer cannot follow the interpreter; compile the graph")
    if isinstance(graph, TracedGraph):
        from resample_ir.runtime.follower import Follower

        follower = Follower(
            graph, partial(_interpret, untraced(graph)), lambda other: partial(_interpret, other)
        )
        return follower.run(inputs, named_inputs, None)
    return _interpret(graph, inputs, named_inputs, None)


def _interpret(graph: Graph, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: None) -> Any:
    from resample_ir.runtime.partitioned.regions import Regions, trains_by_regions

    signature = Signature(graph)
    if values := signature.tracked(inputs, named_inputs):
        from resample_ir.runtime.autograd import Gradients

        if has_externs(graph) and trains_by_regions(graph):
            from resample_ir.runtime.partitioned.tensors import TensorRegions

            return returned(TensorRegions(graph, _interpreter).run_on_tensors(signature, values), torch=False)
        return returned(Gradients(graph, _interpreter).tracked(_interpreter(graph), values), torch=False)
    if has_externs(graph):
        arrays, torch = signature.arrays(inputs, named_inputs, with_params=False)
        regions = Regions(graph, _interpreter)
        return returned(regions.run(arrays, signature.replaced_params(named_inputs)), torch)
    arrays, torch = signature.arrays(inputs, named_inputs)
    graph = params_as_inputs(graph)
    graph = specialize(graph, bind(graph.inputs, shape_elements(graph), arrays))
    results = interpreter.run(graph, arrays)
    # Copied, because a result may be a view of an input or of a constant.
    with within_memory("for the results"):
        return returned([np.array(result, order="C") for result in results], torch)


def _interpreter(graph: Graph) -> Callable[..., Any]:
    return partial(evaluate, graph)


def _check_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise ResampleError(
            f"expected a Graph, not {type(graph).__name__}; use load, from_torch or from_onnx"
        )

"""What `resize` and `warp` share: the place of their array `x` decides what runs their graph.

The code for GPUs and for tracers is imported only once an array calls for it.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from resample_ir.api.options import checked_threads
from resample_ir.ir.graph import Graph
from resample_ir.runtime.module import Module
from resample_ir.runtime.tracers import refuse_traced_out
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import (
    host_view,
    is_being_traced,
    is_differentiated,
    is_on_device,
    is_torch,
    untracked_view,
)

if TYPE_CHECKING:
    from resample_ir.runtime.cuda.arrays import AnyArray

# A module, or what stands for one under a tracer. It takes the graph's inputs, and `out` by name.
Runner: TypeAlias = Callable[..., Any]


def outline(array: Any, is_traced: bool) -> "AnyArray":
    """Something with its `dtype`, `shape` and `ndim` in NumPy's terms. Nothing is copied."""
    if is_traced and is_torch(array):
        from resample_ir.runtime.tracers.arguments import Outline

        return cast("AnyArray", Outline.of(array))
    if is_on_device(array):
        from resample_ir.runtime.cuda.arrays import described

        return described(array)
    return host_view(array)


def plain_array(x: Any) -> Any:
    """The array of a tensor that neither autograd nor a tracer follows. On a GPU it is the tensor."""
    if is_being_traced():
        return None
    if getattr(x, "is_cuda", False) is True and is_torch(x):
        return None if is_differentiated(x) else x
    return untracked_view(x)


def is_plain_cuda_tensor(x: Any) -> bool:
    return is_torch(x) and plain_array(x) is x


def with_leading_axes(x: Any, count: int) -> Any:
    """A view that a module takes for the same kind of array as `x`."""
    if not count:
        return x
    if is_torch(x):
        return x[(None,) * count]
    array = outline(x, is_traced=False)
    if isinstance(array, np.ndarray):
        return array[(None,) * count]
    return array._replace(shape=(1,) * count + array.shape, strides=(0,) * count + array.strides)


def threads_for(threads: Any, on_device: bool, is_traced: bool) -> int | None:
    if threads is None:
        return None
    if on_device:
        raise ResampleError("threads is for arrays on the host; leave it out, since x is on a GPU")
    if is_traced:
        from resample_ir.runtime.tracers.arguments import fixed_number

        threads = fixed_number(threads)
    return checked_threads(threads)


def check_place_of_out(out: Any, x: Any) -> None:
    """A module checks the rest. For this mistake it would advise an option that only `compile` has."""
    if out is not None and is_on_device(out) and not is_on_device(x):
        raise ResampleError("out: it is on a GPU and x is not; move one of them")


def new_module(graph: Graph, on_device: bool, threads: int | None) -> Module:
    if not on_device:
        return Module(graph, arch=None, threads=threads)
    from resample_ir.runtime.cuda.module import CudaModule

    return CudaModule(graph, arch=None)


def traced_runner(graph: Graph, threads: int | None) -> Runner:
    return partial(_run_traced, graph, threads)


def _run_traced(graph: Graph, threads: int | None, *inputs: Any, out: Any) -> Any:
    from resample_ir.runtime.tracers.calls import traced_call

    refuse_traced_out(out)
    return traced_call(graph, inputs, {}, threads=threads)

"""A compiled module."""

import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from resample_ir.backends.llvm.core.jit import find_target, is_foreign
from resample_ir.frontend.traced import TracedGraph, as_it_stands, untraced
from resample_ir.ir.cases import decided, each_case
from resample_ir.ir.expr import Bindings, Symbol
from resample_ir.ir.graph import Graph, Node, Stage
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.extern import has_externs, refuse_externs
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.passes.fuse.outline import passes_over_memory
from resample_ir.runtime import dumps
from resample_ir.runtime.arguments import as_outs, note_written, returned
from resample_ir.runtime.batches import BatchRunner, Item, mapped
from resample_ir.runtime.cpu.executable import Executable
from resample_ir.runtime.planning.backends import reading_backend, running_backend
from resample_ir.runtime.planning.planner import Planner, Preview
from resample_ir.runtime.results import given_results
from resample_ir.runtime.tracers import refuse_traced_out
from resample_ir.support.caching import cached_property
from resample_ir.support.cores import default_threads
from resample_ir.support.errors import ResampleError, as_path, located
from resample_ir.support.hosts import is_being_traced, is_torch

if TYPE_CHECKING:
    from resample_ir.runtime.autograd import Gradients
    from resample_ir.runtime.planning.writer import Backend

_numbers = itertools.count()
_by_number: "WeakValueDictionary[int, Module]" = WeakValueDictionary()


class Module:
    """A graph as native code. Call it with NumPy arrays or torch tensors, by position or by name.

    The first call with new sizes or strides makes a plan, and compiles any code that the plan is the
    first to need. `out=` takes the array, or the tuple of arrays, to write the results to. Results take
    part in torch's autograd when an input or a parameter requires grad. A module that was made from a live
    model checks before each call that its trace still holds, and traces the model again if not.
    """

    _TARGET = "cpu"
    _CODE_STAGES = ("llvm", "asm")

    def __init__(self, graph: Graph, arch: str | None, threads: int | None, strict: bool = False) -> None:
        self._prepare(graph, arch, threads, strict)
        self._target = find_target(arch)
        # A module of this kind, with these options, for any graph.
        self._make: Callable[[Graph], Module] = partial(cpu_module, arch=arch, threads=threads, strict=strict)

    def _prepare(self, graph: Graph, arch: str | None, threads: int | None, strict: bool) -> None:
        """What does not depend on the target."""
        self._graph, self._arch, self._given_threads, self._strict = graph, arch, threads, strict
        self._planner = Planner(untraced(graph), threads or default_threads())
        self._signature, self._shape_inputs = self._planner.signature, self._planner.shape_inputs
        self._number = next(_numbers)
        _by_number[self._number] = self
        self._follower = None
        if isinstance(graph, TracedGraph):
            from resample_ir.runtime.follower import Follower

            self._follower = Follower(graph, self._call, lambda other: self._make(other)._call)

    @property
    def graph(self) -> Graph:
        """The graph that was compiled."""
        return self._graph

    @property
    def kernels(self) -> tuple[Node, ...]:
        """One entry for each pass over memory. Preparing small tensors, such as matrices, is not one.

        Of a graph with cases, they are those of the example's, or else of the first.
        """
        fused = self._planner.fused
        pairs = (pair for x in fused.inputs for pair in zip(x.shape, x.example or (), strict=False))
        lengths: Bindings = {dim: length for dim, length in pairs if isinstance(dim, Symbol)}
        return passes_over_memory(each_case(decided(fused, lengths))[0])

    @property
    def stages(self) -> tuple[str, ...]:
        """What `dump` can show, in order."""
        return (*map(str, dict.fromkeys([*self._planner.stages, Stage.TILE])), *self._CODE_STAGES)

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        if is_being_traced():
            return self._call_under_tracer(inputs, named_inputs, out)
        if self._follower:
            return self._follower.run(inputs, named_inputs, out)
        return self._call(inputs, named_inputs, out)

    def map(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        """Call it on each item of a batch, whose sizes may all differ. The threads share out the items.

        Each input is a list with an entry for every item, or an array whose first axis counts them. The
        result is a list, unless `out` gives a batch array for each output.
        """
        signature = self._signature
        params = {key: x for key, x in named_inputs.items() if key in signature.params}
        columns = dict(zip(signature.names, signature.values(inputs, named_inputs), strict=False))
        return mapped(columns, out, partial(self._item, params), partial(self, **params))

    def _item(self, params: Mapping[str, Any], inputs: Sequence[Any]) -> Item:
        """How one item of a batch is to run."""
        signature, module = self._signature, self
        if self._follower and not is_being_traced():
            module = getattr(self._follower.runner_for(inputs, params), "__self__", None)  # type: ignore[assignment]
        if not isinstance(module, Module) or is_being_traced() or signature.tracked(inputs, params):
            return Item(self._result_ranks)
        return module._own_item(params, inputs)

    def _own_item(self, params: Mapping[str, Any], inputs: Sequence[Any]) -> Item:
        """The same, for the graph that was compiled."""
        arrays, torch = self._signature.arrays(inputs, params)
        return Item(self._result_ranks, self._batch_runner, tuple(arrays), torch)

    @cached_property
    def _result_ranks(self) -> tuple[int, ...]:
        return tuple(output.rank for output in self._graph.outputs)

    @cached_property
    def _batch_runner(self) -> BatchRunner:
        """Its plans are for one thread, since a thread takes a whole item."""
        backend = running_backend(self._backend.target, 1)
        new_results, with_outs = (Executable(self._planner, backend, has_outs) for has_outs in (False, True))
        return BatchRunner(new_results, with_outs, self._planner.threads)

    def _call_under_tracer(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        """A tracer could not check a trace of ours, so it is shown the live model if there is one."""
        from resample_ir.runtime.tracers import dynamo
        from resample_ir.runtime.tracers.calls import traced_call

        follower, in_dynamo = self._follower, sys.modules["torch"].compiler.is_dynamo_compiling()
        if in_dynamo and dynamo.may_break_graph():
            return dynamo.between_graphs(self, *inputs, out=out, **named_inputs)
        values = self._signature.values(inputs, named_inputs)
        if not any(is_torch(x) for x in values):
            return (follower.run if follower else self._call)(inputs, named_inputs, out)
        refuse_traced_out(out)
        is_plain_call = all(is_torch(x) for x in values) and len(inputs) + len(named_inputs) == len(values)
        if follower and is_plain_call and not follower.graph.derivations:
            return returned(follower.graph.model.eager_results(values), torch=False)
        if in_dynamo:
            return dynamo.numbered_module(self._number, *inputs, **named_inputs)
        if follower and not (follower.graph.trace and follower.graph.trace.holds(())):
            raise ResampleError("the model has changed since it was imported; import it again before tracing")
        return traced_call(self._planner.graph, inputs, named_inputs, self._arch, self._given_threads)

    def _call(self, inputs: Sequence[Any], named_inputs: Mapping[str, Any], out: Any) -> Any:
        """Run the graph that was compiled."""
        signature = self._signature
        if out is not None:
            signature.refuse_tracked_out(inputs, named_inputs, out)
            return self._call_into(out, inputs, named_inputs)
        if not named_inputs and (arrays := signature.plain_tensors(inputs)):
            torch = True
        else:
            arrays, torch = signature.arrays(inputs, named_inputs)
            if (torch or named_inputs) and (values := signature.tracked(inputs, named_inputs)):
                return returned(self._tracked(values), torch=False)
        return returned(self._executable.run(tuple(arrays)), torch)

    def _call_into(self, out: Any, inputs: Sequence[Any], named_inputs: Mapping[str, Any]) -> Any:
        arrays, _ = self._signature.arrays(inputs, named_inputs)
        outs = as_outs(out)
        results = given_results(outs, len(self._graph.outputs), arrays)
        self._executable_with_outs.run((*arrays, *results))
        note_written(outs)
        return returned(outs, torch=False)

    def _tracked(self, values: Sequence[Any]) -> Sequence[Any]:
        """The results for each input and param, as tensors that autograd follows."""
        return self._gradients.tracked(lambda *inputs, **params: self._call(inputs, params, None), values)

    @cached_property
    def _gradients(self) -> "Gradients":
        from resample_ir.runtime.autograd import Gradients

        return Gradients(self._planner.graph, self._make)

    def __str__(self) -> str:
        count = len(self.kernels)
        return f"{quote(self._graph.name)}: {count} kernel{'s' * (count != 1)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, (self._graph,)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.rirm` file for `load_module`: the graph, its weights as they are now, and the options."""
        from resample_ir.frontend.saved import Saved, write_saved
        from resample_ir.support.files import write_atomically

        file = as_path(path)
        with located(str(file)):
            graph = as_it_stands(self._graph)
            data = write_saved(Saved(graph, self._TARGET, self._arch, self._given_threads, self._strict))
        write_atomically({file: data})

    def dump(self, stage: str, shapes: Mapping[str, Any] | None = None) -> str:
        """The text of one of `stages`.

        Those from `tile` on depend on the inputs. `shapes` gives, by name, a shape or an array for each
        that differs from the example. An input whose values set shapes needs an array.
        """
        if not isinstance(stage, str) or stage not in self.stages:
            raise ResampleError(f'this module has no stage "{stage}"; use {", ".join(self.stages)}')
        if stage not in (Stage.TILE, *self._CODE_STAGES):
            return str(self._planner.stages[Stage(stage)])
        preview = self._preview({} if shapes is None else shapes)
        if stage == Stage.TILE:
            return dumps.with_nests(preview.graph, preview.plan)
        return dumps.listing(preview.plan, stage)

    def _preview(self, shapes: Mapping[str, Any]) -> Preview:
        arrays, bindings = sizes_of(self, shapes)
        backend = reading_backend(self._preview_target(), self._planner.threads)
        return self._planner.preview(arrays, bindings, backend)

    def _preview_bindings(self, stand_ins: Sequence[Array]) -> Bindings:
        return self._planner.bindings(stand_ins)

    def _preview_target(self) -> Target:
        return self._target

    @cached_property
    def _executable(self) -> Executable:
        return Executable(self._planner, self._backend, has_outs=False)

    @cached_property
    def _executable_with_outs(self) -> Executable:
        return Executable(self._planner, self._backend, has_outs=True)

    @cached_property
    def _backend(self) -> "Backend":
        if is_foreign(self._arch):
            raise ResampleError(f"this processor cannot run {self._arch} code; the module can only be dumped")
        return running_backend(self._target, self._planner.threads)


def must_be_split(graph: Graph, strict: bool) -> bool:
    """Whether its framework has to run a part of `graph`, which `strict` refuses."""
    if strict:
        refuse_externs(graph, "without strict, the model's framework would run that part")
    return has_externs(graph)


def cpu_module(graph: Graph, arch: str | None, threads: int | None, strict: bool = False) -> Module:
    if not must_be_split(graph, strict):
        return Module(graph, arch, threads, strict)
    from resample_ir.runtime.partitioned.module import SplitModule

    return SplitModule(graph, arch, threads)


def module_numbered(number: int) -> Module:
    return _by_number[number]


# For `resize`, `warp`, `jit`, the tools and the profiler. As methods they would be public.


def executable_of(module: Module) -> Executable:
    return module._executable


def batch_runner_of(module: Module) -> BatchRunner:
    return module._batch_runner


def backend_of(module: Module) -> "Backend":
    return module._backend


def planner_of(module: Module) -> Planner:
    return module._planner


def sizes_of(module: Module, shapes: Mapping[str, Any]) -> tuple[list[Array], Bindings]:
    """Stand-ins for its inputs and params, and the lengths that they give."""
    arrays = module._planner.stand_ins(shapes)
    return arrays, module._preview_bindings(arrays)


def preview_of(module: Module, shapes: Mapping[str, Any]) -> Preview:
    return module._preview(shapes)

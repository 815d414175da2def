"""A compiled module."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from resample_ir.backends.llvm.jit import find_target, runnable_architectures
from resample_ir.frontend.saved import Saved, write_saved
from resample_ir.ir.caching import cached_property
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph, Node, Stage
from resample_ir.ir.names import quote
from resample_ir.ir.nest import Strides
from resample_ir.ir.ops.extern import refuse_externs
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.target import Target
from resample_ir.ir.types import Array
from resample_ir.ir.verifier import verify
from resample_ir.passes import pipeline
from resample_ir.passes.outline import is_prelude
from resample_ir.runtime import dumps
from resample_ir.runtime.arguments import Signature, note_written, returned
from resample_ir.runtime.executable import Executable
from resample_ir.runtime.files import write_atomically
from resample_ir.runtime.plan import Plan
from resample_ir.runtime.recent import Recent
from resample_ir.runtime.results import check_result, given_results, memory_order
from resample_ir.runtime.threads import default_threads

if TYPE_CHECKING:
    from resample_ir.runtime.autograd import Gradients

_MOST_PLANS = 128
OUT_HAS_NO_GRADIENT = "a result that is written to out has none"


class Module:
    """A graph as native code. Call it with NumPy arrays or torch tensors, by position or by name.

    The first call with new sizes or strides makes a plan, and compiles any code that the plan is the
    first to need. `out=` takes the array, or the tuple of arrays, to write the results to. Results take
    part in torch's autograd when an input or a parameter requires grad.
    """

    _TARGET = "cpu"
    _CODE_STAGES = ("llvm", "asm")
    _RUNS_EXTERNS = False

    def __init__(self, graph: Graph, arch: str | None, threads: int | None, strict: bool = False) -> None:
        self._prepare(graph)
        self._arch, self._target, self._strict = arch, find_target(arch), strict
        self._given_threads, self._threads = threads, threads or default_threads()

    def _prepare(self, graph: Graph) -> None:
        """What does not depend on the target."""
        verify(graph)
        if not self._RUNS_EXTERNS:
            refuse_externs(graph, "only for target cpu can the model's framework run that part")
        self._graph, self._graphs = graph, pipeline.stages(graph)
        *_, self._fused = self._graphs.values()
        self._signature = Signature(graph)
        self._elements = shape_elements(self._fused)
        self._shape_inputs = sorted(
            {self._signature.names.index(element.input) for element in self._elements}
        )
        self._plans: Recent[Any] = Recent(_MOST_PLANS)

    @property
    def graph(self) -> Graph:
        """The graph that was compiled."""
        return self._graph

    @property
    def kernels(self) -> tuple[Node, ...]:
        """One entry for each pass over memory. Preparing small tensors, such as matrices, is not one."""
        kernels = (node for node in self._fused.nodes if isinstance(node.op, Kernel))
        return tuple(node for node in kernels if node.result in self._fused.outputs or not is_prelude(node))

    @property
    def stages(self) -> tuple[str, ...]:
        """What `dump` can show, in order."""
        return (*map(str, dict.fromkeys([*self._graphs, Stage.TILE])), *self._CODE_STAGES)

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        arrays, torch = self._signature.arrays(inputs, named_inputs)
        if out is None:
            if (torch or named_inputs) and (values := self._signature.tracked(inputs, named_inputs)):
                return returned(self._tracked(values), torch=False)
            executable = self._executable(arrays, ())
            results = [new() for new in executable.new_results]
            executable.run(arrays, results, executable.new_workspace())
            return returned(results, torch)
        self._signature.warn_if_tracked(inputs, named_inputs, OUT_HAS_NO_GRADIENT)
        outs = out if isinstance(out, tuple | list) else [out]
        results = given_results(outs, len(self._graph.outputs), arrays)
        executable = self._executable(arrays, results)
        executable.run(arrays, results, executable.new_workspace())
        note_written(outs)
        return returned(outs, torch=False)

    def _tracked(self, values: Sequence[Any]) -> Sequence[Any]:
        """The results for each input and param, as tensors that autograd follows."""
        return self._gradients.tracked(self, values)

    @cached_property
    def _gradients(self) -> "Gradients":
        from resample_ir.runtime.autograd import Gradients

        kind, (_, *options) = self.__reduce__()
        return Gradients(self._graph, lambda graph: kind(graph, *options))

    def __str__(self) -> str:
        count = len(self.kernels)
        return f"{quote(self._graph.name)}: {count} kernel{'s' * (count != 1)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._graph, self._arch, self._given_threads, self._strict)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.rirm` file for `load_module`: the graph, its weights as they are now, and the options."""
        with located(str(path)):
            data = write_saved(
                Saved(self._graph, self._TARGET, self._arch, self._given_threads, self._strict)
            )
        write_atomically({Path(path): data})

    def dump(self, stage: str, shapes: Mapping[str, Any] | None = None) -> str:
        """The text of one of `stages`.

        Those from `tile` on depend on the inputs. `shapes` gives, by name, a shape or an array for each
        that differs from the example. An input whose values set shapes needs an array.
        """
        if stage not in self.stages:
            raise ResampleError(f'this module has no stage "{stage}"; use {", ".join(self.stages)}')
        if not isinstance(shapes, Mapping | None):
            raise ResampleError(f"shapes must be a dict by input name, not a {type(shapes).__name__}")
        if stage not in (Stage.TILE, *self._CODE_STAGES):
            return str(self._graphs[Stage(stage)])
        arrays = dumps.stand_ins(self._graph.inputs, self._elements, shapes or {})
        arrays += [param.evaluate() for param in self._signature.params.values()]
        target = self._dump_target()
        graph, bindings = self._tiled(arrays, (), target)
        if stage == Stage.TILE:
            return str(dumps.pinned(graph, bindings))
        return dumps.listing(Plan(graph, self._strides(arrays), target), stage)

    def _dump_target(self) -> Target:
        return self._target

    def _executable(self, arrays: Sequence[Array], outs: Sequence[Array]) -> Executable:
        parts: list[Hashable] = []
        for array in (*arrays, *outs):
            parts += array.dtype, array.shape, array.strides
        for number in self._shape_inputs:
            parts.append(arrays[number].tobytes())
        key = tuple(parts)
        executable: Executable | None = self._plans.get(key)
        if executable:
            return executable
        if self._arch is not None and self._arch not in runnable_architectures():
            raise ResampleError(f"this processor cannot run {self._arch} code; the module can only be dumped")
        executable = Executable(self._plan(arrays, outs, self._target), self._threads)
        self._plans.add(key, executable)
        return executable

    def _plan(
        self, arrays: Sequence[Array], outs: Sequence[Array], target: Target, offsets: Sequence[int] = ()
    ) -> Plan:
        try:
            return Plan(self._tiled(arrays, outs, target)[0], self._strides(arrays), target, offsets)
        except MemoryError:
            raise ResampleError("there is not enough memory for the tap tables at these sizes") from None

    def _strides(self, arrays: Sequence[Array]) -> dict[str, Strides]:
        return {name: array.strides for name, array in zip(self._signature.names, arrays, strict=True)}

    def _tiled(
        self, arrays: Sequence[Array], outs: Sequence[Array], target: Target
    ) -> tuple[Graph, Bindings]:
        bindings = bind(self._signature.inputs, self._elements, arrays)
        graph = specialize(self._fused, bindings)
        if outs:
            for array, output in zip(outs, graph.outputs, strict=True):
                check_result(array, output.type)
            layouts = dict(zip(graph.outputs, map(memory_order, outs), strict=True))
            nodes = (
                replace(node, op=replace(node.op, layout=layouts[node.result]))
                if isinstance(node.op, Kernel) and node.result in layouts
                else node
                for node in graph.nodes
            )
            graph = replace(graph, nodes=tuple(nodes))
        return pipeline.tiled(graph, self._strides(arrays), target, self._threads), bindings

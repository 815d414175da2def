"""A compiled module."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from resample_ir.backends.llvm.jit import find_target, is_foreign
from resample_ir.frontend.saved import Saved, write_saved
from resample_ir.ir.caching import cached_property
from resample_ir.ir.errors import ResampleError, located
from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph, Node, Stage
from resample_ir.ir.names import quote
from resample_ir.ir.ops.extern import refuse_externs
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.target import Target
from resample_ir.ir.types import Array
from resample_ir.passes.outline import is_prelude
from resample_ir.runtime import dumps
from resample_ir.runtime.arguments import note_written, returned
from resample_ir.runtime.executable import Executable
from resample_ir.runtime.files import write_atomically
from resample_ir.runtime.planner import Planner, Preview
from resample_ir.runtime.recent import Recent
from resample_ir.runtime.results import given_results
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
        self._prepare(graph, arch, threads, strict)
        self._target = find_target(arch)
        # A module of this kind, with these options, for any graph.
        self._make: Callable[[Graph], Module] = partial(Module, arch=arch, threads=threads, strict=strict)

    def _prepare(self, graph: Graph, arch: str | None, threads: int | None, strict: bool) -> None:
        """What does not depend on the target."""
        if not self._RUNS_EXTERNS:
            refuse_externs(graph, "only for target cpu can the model's framework run that part")
        self._graph, self._arch, self._given_threads, self._strict = graph, arch, threads, strict
        self._planner = Planner(graph, threads or default_threads())
        self._signature, self._shape_inputs = self._planner.signature, self._planner.shape_inputs
        self._plans: Recent[Any] = Recent(_MOST_PLANS)

    @property
    def graph(self) -> Graph:
        """The graph that was compiled."""
        return self._graph

    @property
    def kernels(self) -> tuple[Node, ...]:
        """One entry for each pass over memory. Preparing small tensors, such as matrices, is not one."""
        fused = self._planner.fused
        kernels = (node for node in fused.nodes if isinstance(node.op, Kernel))
        return tuple(node for node in kernels if node.result in fused.outputs or not is_prelude(node))

    @property
    def stages(self) -> tuple[str, ...]:
        """What `dump` can show, in order."""
        return (*map(str, dict.fromkeys([*self._planner.stages, Stage.TILE])), *self._CODE_STAGES)

    def __call__(self, /, *inputs: Any, out: Any = None, **named_inputs: Any) -> Any:
        signature = self._signature
        if out is not None:
            signature.warn_if_tracked(inputs, named_inputs, OUT_HAS_NO_GRADIENT)
            return self._call_into(out, inputs, named_inputs)
        if not named_inputs and (arrays := signature.plain_tensors(inputs)):
            torch = True
        else:
            arrays, torch = signature.arrays(inputs, named_inputs)
            if (torch or named_inputs) and (values := signature.tracked(inputs, named_inputs)):
                return returned(self._tracked(values), torch=False)
        executable = self._executable(arrays, ())
        results = [new() for new in executable.new_results]
        executable.run(arrays, results, executable.new_workspace())
        return returned(results, torch)

    def _call_into(self, out: Any, inputs: Sequence[Any], named_inputs: Mapping[str, Any]) -> Any:
        arrays, _ = self._signature.arrays(inputs, named_inputs)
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

        return Gradients(self._graph, self._make)

    def __str__(self) -> str:
        count = len(self.kernels)
        return f"{quote(self._graph.name)}: {count} kernel{'s' * (count != 1)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, (self._graph,)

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
        if stage not in (Stage.TILE, *self._CODE_STAGES):
            return str(self._planner.stages[Stage(stage)])
        preview = self._preview(shapes or {})
        return str(preview.graph) if stage == Stage.TILE else dumps.listing(preview.plan(), stage)

    def _preview(self, shapes: Mapping[str, Any]) -> Preview:
        arrays = self._planner.stand_ins(shapes)
        return self._planner.preview(arrays, self._preview_bindings(arrays), self._preview_target())

    def _preview_bindings(self, stand_ins: Sequence[Array]) -> Bindings:
        return self._planner.bindings(stand_ins)

    def _preview_target(self) -> Target:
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
        if is_foreign(self._arch):
            raise ResampleError(f"this processor cannot run {self._arch} code; the module can only be dumped")
        executable = Executable(self._planner.plan(arrays, outs, self._target), self._planner.threads)
        self._plans.add(key, executable)
        return executable


# For the report and the profiler. As methods they would be public.


def planner_of(module: Module) -> Planner:
    return module._planner


def preview_of(module: Module, shapes: Mapping[str, Any]) -> Preview:
    return module._preview(shapes)


def executable_of(module: Module, arrays: Sequence[Array]) -> Executable:
    return module._executable(arrays, ())

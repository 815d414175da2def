"""Running a graph that holds externs: each region in turn, here or in its framework."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from resample_ir.ir.expr import Bindings, Symbol
from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.ops.extern import NO_CONVERTER, NOT_SUPPORTED, Extern, found_lengths
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import Detach
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array, fixed
from resample_ir.passes.partition.split import Region, checks, split
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.partitioned.frameworks import FRAMEWORKS, Host, RegionCall, host_for
from resample_ir.support.caching import cached_property
from resample_ir.support.hosts import host_view, is_torch
from resample_ir.support.recent import Recent

_MOST_SIZES = 128
_LAYER = re.compile("conv|linear|matmul|(add|b)?mm", re.IGNORECASE)  # nobody expects these to be compiled


Native = Callable[[Graph], Callable[..., Any]]


class _Step:
    """A region, and what runs it."""

    def __init__(self, region: Region, native: Native, host: Callable[[str, Graph], Host]) -> None:
        self.region, self._new_host = region, host
        self._function = None if region.dialect else native(region.graph)
        self.dying: list[Value] = []  # what no later region reads
        self.finds: dict[Symbol, tuple[Value, int]] = {}  # lengths, by the result and axis that have them

    @cached_property
    def _host(self) -> Host:
        return self._new_host(str(self.region.dialect), self.region.graph)

    def prepare(self, bindings: Bindings) -> RegionCall:
        if (function := self._function) is None:
            return self._host.prepare(bindings)
        keys = {node.op.key for node in self.region.graph.nodes if isinstance(node.op, Param)}
        lengths = [np.empty((0, fixed(bindings[symbol])), bool) for symbol in self.region.lengths]

        def call(arrays: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
            return as_tuple(function(*arrays, *lengths, **{k: x for k, x in params.items() if k in keys}))

        return call


@dataclass(frozen=True, eq=False)
class _Sizes:
    """The lengths that are known at some point of a run, and the calls that have been prepared for them."""

    bindings: Bindings
    calls: dict[_Step, RegionCall] = field(default_factory=dict)


class Regions:
    """`native` makes the callable for one of our regions: a module, or the interpreter."""

    def __init__(self, graph: Graph, native: Native, threads: int = 1) -> None:
        self._graph, self._elements, self._checks = graph, shape_elements(graph), checks(graph)
        sizing = {element.input for element in self._elements}
        self._shape_inputs = [n for n, x in enumerate(graph.inputs) if x.name in sizing]
        self._tensor_inputs = [n for n, x in enumerate(graph.inputs) if not x.is_opaque]
        self.regions, self._threads = [x for x in split(graph) if x.results or _asserts(x)], threads
        self._steps = [_Step(region, native, self._host) for region in self.regions]
        # `torch.compile` passes every weight as an input, and making arrays of hundreds would take long.
        needed = {x for region in self.regions if region.dialect != "aten" for x in region.operands}
        needed.update(graph.outputs, (graph.inputs[n] for n in self._shape_inputs))
        self.read_only_by_pytorch = {
            n for n, x in enumerate(graph.inputs) if x not in needed and not x.is_opaque
        }
        last_use = {x: step for step in self._steps for x in (*step.region.results, *step.region.operands)}
        for value, step in last_use.items():
            if value not in graph.outputs:
                step.dying.append(value)
        unbound = set(found_lengths(graph))
        for step in self._steps:
            axes = ((dim, x, axis) for x in step.region.results for axis, dim in enumerate(x.shape))
            step.finds = {
                dim: (x, axis) for dim, x, axis in axes if isinstance(dim, Symbol) and dim in unbound
            }
            unbound -= step.finds.keys()
        self._sizes: Recent[_Sizes] = Recent(_MOST_SIZES * (1 + sum(bool(x.finds) for x in self._steps)))

    def _host(self, dialect: str, region: Graph) -> Host:
        return host_for(dialect, region, self._threads)

    def run(self, arrays: Sequence[Any], params: Mapping[str, Array]) -> list[Any]:
        """The graph's outputs, which share memory with nothing. An opaque one may be no array."""
        values, _ = self._run(arrays, arrays, params)
        others, results = [x for x in (*arrays, *params.values()) if isinstance(x, np.ndarray)], []
        for result in (values[x] for x in self._graph.outputs):
            if isinstance(result, np.ndarray):  # a framework's may be a view of anything
                if not result.flags.writeable or any(np.may_share_memory(result, x) for x in others):
                    result = result.copy(order="K")
                others.append(result)
            results.append(result)
        return results

    def bindings(self, arrays: Sequence[Array]) -> Bindings:
        """Those of a run on `arrays`, with the lengths that its regions find."""
        return self._run(arrays, arrays, {})[1]

    def _run(
        self, inputs: Sequence[Any], arrays: Sequence[Array], params: Mapping[str, Any]
    ) -> tuple[dict[Value, Any], Bindings]:
        """The regions get `inputs`, whose shapes and values are those of `arrays`."""
        key: Hashable = (
            *((arrays[number].dtype, arrays[number].shape) for number in self._tensor_inputs),
            *(arrays[number].tobytes() for number in self._shape_inputs),
        )
        if (sizes := self._sizes.get(key)) is None:
            arrays = [host_view(x) if is_torch(x) else x for x in arrays]
            sizes = self._checked(key, bind(self._graph.inputs, self._elements, arrays))
        values: dict[Value, Any] = dict(zip(self._graph.inputs, inputs, strict=True))
        for step in self._steps:
            call = sizes.calls.get(step) or sizes.calls.setdefault(step, step.prepare(sizes.bindings))
            operands = [values[x] for x in step.region.operands]
            values.update(zip(step.region.results, call(operands, params), strict=True))
            if step.finds:
                found: Bindings = {symbol: values[x].shape[axis] for symbol, (x, axis) in step.finds.items()}
                key = (sizes, *found.values())
                sizes = self._sizes.get(key) or self._checked(key, {**sizes.bindings, **found})
            for value in step.dying:
                del values[value]
        return values, sizes.bindings

    def _checked(self, key: Hashable, bindings: Bindings) -> _Sizes:
        specialize(self._checks, bindings)
        return self._sizes.add(key, _Sizes(bindings))


def _asserts(region: Region) -> bool:
    return any(isinstance(node.op, Extern) and not node.results for node in region.graph.nodes)


def trains_by_regions(graph: Graph) -> bool:
    ops = [node.op for node in graph.nodes]
    refused = any(isinstance(op, Detach) and op.refusal for op in ops)
    return not refused and all(op.dialect == "aten" for op in ops if isinstance(op, Extern))


def summary(regions: Sequence[Region]) -> list[str]:
    """A line for each region, with the causes that a reader could not guess."""
    lines = []
    for region in regions:
        ops = [x.op for x in region.graph.walk() if x.operands or isinstance(x.op, Extern)]
        names = (op.operator if isinstance(op, Extern) else op.name for op in ops if not hasattr(op, "body"))
        counts = (name if n == 1 else f"{n} {name}" for name, n in Counter(names).most_common())
        runner = FRAMEWORKS.get(region.dialect, region.dialect) if region.dialect else "compiled"
        causes = dict.fromkeys(
            f" [{op.operator}: {op.cause.splitlines()[0]}]"
            for op in ops
            if isinstance(op, Extern)
            and op.cause not in ("", NO_CONVERTER, NOT_SUPPORTED)
            and not _LAYER.match(op.operator)
        )
        lines.append(f"{runner}: {', '.join(counts)}{''.join(causes)}")
    return lines

"""Running a graph that holds externs: each region in turn, here or in its framework."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.specialize import bind, shape_elements, specialize
from resample_ir.ir.types import Array
from resample_ir.passes.split import Region, checks, split
from resample_ir.runtime.frameworks import FRAMEWORKS, Host, RegionCall, host_for

_MOST_SIZES = 128


class Regions:
    """`native` makes the callable for one of our regions: a module, or the interpreter."""

    def __init__(self, graph: Graph, native: Callable[[Graph], Callable[..., Any]]) -> None:
        self._graph, self._elements = graph, shape_elements(graph)
        self._shape_inputs = [x for x in graph.inputs if any(e.input == x.name for e in self._elements)]
        self.regions = [region for region in split(graph) if region.results]
        self._natives = {
            x.graph.outputs: _native_call(x, native(x.graph)) for x in self.regions if not x.dialect
        }
        self._hosts: dict[tuple[Value, ...], Host] = {}
        self._calls: OrderedDict[Hashable, list[RegionCall]] = OrderedDict()
        self._lock = threading.Lock()
        last_use = {x: region for region in self.regions for x in region.operands if x not in graph.outputs}
        self._dying = [[x for x in region.operands if last_use.get(x) is region] for region in self.regions]

    def run(self, arrays: Sequence[Array], params: Mapping[str, Array]) -> list[Array]:
        """The graph's outputs, which share memory with nothing."""
        values: dict[Value, Array] = dict(zip(self._graph.inputs, arrays, strict=True))
        for region, call, dying in zip(self.regions, self._prepared(values), self._dying, strict=True):
            values.update(
                zip(region.results, call([values[x] for x in region.operands], params), strict=True)
            )
            for value in dying:
                del values[value]
        results: list[Array] = []
        for output in self._graph.outputs:
            result = values[output]  # a framework's may be a view of anything
            shared = not result.flags.writeable or any(
                np.may_share_memory(result, x) for x in (*arrays, *results)
            )
            results.append(result.copy(order="K") if shared else result)
        return results

    def _prepared(self, values: Mapping[Value, Array]) -> list[RegionCall]:
        key = (
            *((x.dtype, x.shape) for x in values.values()),
            *(values[x].tobytes() for x in self._shape_inputs),
        )
        with self._lock:
            if key not in self._calls:
                bindings = bind(self._graph.inputs, self._elements, list(values.values()))
                specialize(checks(self._graph), bindings)
                self._calls[key] = [
                    self._host(x.dialect, x.graph).prepare(bindings)
                    if x.dialect
                    else self._natives[x.graph.outputs]
                    for x in self.regions
                ]
                if len(self._calls) > _MOST_SIZES:
                    self._calls.popitem(last=False)
            self._calls.move_to_end(key)
            return self._calls[key]

    def _host(self, dialect: str, region: Graph) -> Host:
        if region.outputs not in self._hosts:
            self._hosts[region.outputs] = host_for(dialect, region)
        return self._hosts[region.outputs]


def _native_call(region: Region, function: Callable[..., Any]) -> RegionCall:
    keys = {node.op.key for node in region.graph.nodes if isinstance(node.op, Param)}

    def call(arrays: Sequence[Array], params: Mapping[str, Array]) -> Sequence[Array]:
        results = function(*arrays, **{key: value for key, value in params.items() if key in keys})
        return results if isinstance(results, tuple) else [results]

    return call


def summary(regions: Sequence[Region]) -> list[str]:
    """A line for each region."""
    lines = []
    for region in regions:
        ops = (node.op for node in region.graph.walk() if node.operands and not hasattr(node.op, "body"))
        counts = Counter(op.operator if isinstance(op, Extern) else op.name for op in ops)
        runner = FRAMEWORKS.get(region.dialect, region.dialect) if region.dialect else "compiled"
        lines.append(
            f"{runner}: {', '.join(name if n == 1 else f'{n} {name}' for name, n in counts.most_common())}"
        )
    return lines

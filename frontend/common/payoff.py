"""Whether compiling a part of a network gains more than its borders cost.

The estimate follows from the graph alone, so a model is split the same way on every machine. Times are
nanoseconds on one core, from timing each kind of op between two convolutions, there and here.
"""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress

from resample_ir.ir.expr import Dim, Expr, substitute, variables
from resample_ir.ir.graph import Graph, Node, Op, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.pool import Pool
from resample_ir.ir.ops.sample import Gather, Sampler
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.views import Transpose, View
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

_USUAL_LENGTH = 256  # stands for a length that is not fixed


@record()
class Rates:
    """What a framework loses at a border, and how much slower than a kernel it is."""

    call: float  # to leave it and come back, with the caches full of a convolution's data
    pool: float  # for each tap of each result
    resize: float  # for each result, or when it shrinks with every pixel, each source pixel
    shuffle: float  # for each element that resampling only moves
    sample: float = 4  # for each result
    glue: float = 0.3  # for each element of an intermediate that fusion does not store
    relayout: float = 0  # for each element that must leave the layout of its convolutions, or enter it


PYTORCH = Rates(call=100_000, pool=2, resize=1.5, shuffle=1.5)
PYTORCH_CHANNELS_LAST = Rates(call=100_000, pool=0.25, resize=0.15, shuffle=0)
ONNXRUNTIME = Rates(call=150_000, pool=0.25, resize=1, shuffle=1.5, relayout=1.2)


class Payoff:
    def __init__(self, graph: Graph, rates: Rates) -> None:
        self._rates = rates
        self._batches = {x.shape[0] for x in graph.inputs if not x.is_opaque and x.rank > 2}
        self._blocked = _in_blocked_layout(graph) if rates.relayout else set()

    def pays(self, parts: Sequence[tuple[Sequence[Node], bool]], crossing: Collection[Value]) -> bool:
        """Each of `parts` has the nodes for one of the model's, and says whether that resamples.

        The `crossing` values pass between them and the framework.
        """
        gain = sum(self._gain(nodes, resamples, crossing) for nodes, resamples in parts)
        cost = self._rates.call
        # The framework leaves its layout anyway around an op that it has no blocked kernel for.
        if all(any(map(self._stays_blocked, nodes)) for nodes, resamples in parts if resamples):
            cost += self._rates.relayout * sum(self._count(x) for x in crossing if x in self._blocked)
        return gain > cost

    def _gain(self, nodes: Sequence[Node], resamples: bool, crossing: Collection[Value]) -> float:
        made = {x for node in nodes for x in node.results}
        gain = sum(self._resampling_gain(node) for node in nodes if is_resampling(node.op))
        if resamples and not any(is_resampling(node.op) for node in nodes):
            gain = self._rates.shuffle * max(map(self._count, made))
        read = {x for node in nodes if not isinstance(node.op, View) for x in node.operands}
        return gain + self._rates.glue * max(map(self._count, read.difference(made, crossing)), default=0)

    def _resampling_gain(self, node: Node) -> float:
        op, rates, results = node.op, self._rates, self._count(node.result)
        if isinstance(op, Sampler):
            return rates.sample * results
        assert isinstance(op, Separable)
        sources = self._count(node.operands[0])
        if all(node.result.shape[x.axis] == 1 for x in op.axes):  # a reduction, which any framework does well
            return 0
        if isinstance(op, Pool):
            taps = math.prod(self._length(x.taps or 1) for x in op.axes)
            return 0 if self._stays_blocked(node) else rates.pool * max(taps * results, sources)
        skips_pixels = isinstance(op, Interpolate) and not op.antialias and op.filter != "area"
        return rates.resize * (results if skips_pixels else max(results, sources))

    def _stays_blocked(self, node: Node) -> bool:
        """onnxruntime pools in that layout, and enlarges by whole factors."""
        if not (node.operands and node.operands[0] in self._blocked):
            return False
        if isinstance(node.op, Interpolate):
            return all(not isinstance(x.scale, Expr) and x.scale % 1 == 0 for x in node.op.axes)
        return isinstance(node.op, Pool)

    def _count(self, value: Value) -> int:
        return 0 if value.is_opaque else math.prod(map(self._length, value.shape))

    def _length(self, length: Dim) -> int:
        with suppress(ResampleError):
            usual = {x: 1 if x in self._batches else _USUAL_LENGTH for x in variables(length)}
            return max(int(substitute(length, usual)), 1)
        return _USUAL_LENGTH


def is_resampling(op: Op) -> bool:
    """Indexing by data is glue. An unpooling is told from other scatters by its operator's name."""
    return isinstance(op, Separable | Sampler) and not isinstance(op, Gather)


def _in_blocked_layout(graph: Graph) -> set[Value]:
    """The images that follow from a convolution with their axes in place."""
    blocked: set[Value] = set()
    for node in graph.nodes:
        operator = node.op.operator if isinstance(node.op, Extern) else ""
        moves_axes = operator == "Transpose" or isinstance(node.op, Transpose)
        if operator in ("Conv", "QLinearConv") or not (moves_axes or blocked.isdisjoint(node.operands)):
            blocked.update(x for x in node.results if not x.is_opaque and x.rank == 4)
    return blocked

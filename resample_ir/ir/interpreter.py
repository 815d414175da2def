"""The reference interpreter: each op's NumPy meaning, one node after another."""

from collections.abc import Sequence

import numpy as np

from resample_ir.ir.graph import Graph, Op, Value
from resample_ir.ir.types import Array
from resample_ir.support.errors import located, within_memory


def run_op(op: Op, operands: Sequence[Array]) -> tuple[Array, ...]:
    # Overflow and NaN are results like any other.
    with np.errstate(all="ignore"), within_memory("to evaluate it"):
        return op.results(*operands)


def run(graph: Graph, arguments: Sequence[Array]) -> list[Array]:
    """Evaluate a graph that has been specialized to the sizes of `arguments`."""
    arrays: dict[Value, Array] = dict(zip(graph.inputs, arguments, strict=True))
    uses = graph.use_counts()
    for node in graph.nodes:
        with located(node.place):
            results = run_op(node.op, [arrays[operand] for operand in node.operands])
        arrays.update(zip(node.results, results, strict=True))
        for operand in node.operands:
            uses[operand] -= 1
            if not uses[operand]:
                del arrays[operand]
    return [arrays[output] for output in graph.outputs]

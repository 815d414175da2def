"""A group of nodes that runs as one pass over memory."""

from dataclasses import dataclass

from resample_ir.ir.graph import Graph, TensorOp
from resample_ir.ir.interpreter import run
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.ops.views import check_permutation
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.errors import ResampleError


@dataclass(frozen=True)
class Kernel(TensorOp):
    """Computes `body`, whose intermediate values are never stored.

    Its loop axes are its result's or, if it ends in a reshape or a scatter, those of that node's operand.
    Its reductions all run along loop axis `reduces`, which may be one more.
    """

    name = "kernel"
    arity = None

    body: Graph
    reduces: int | None = None
    # From the tile stage on:
    layout: tuple[int, ...] | None = None  # the result's axes in memory, outermost first
    slot: int | None = None  # the workspace buffer that holds a result which is not an output
    schedules: tuple[Schedule, ...] = ()  # one for each piece that pads and concats cut the result into

    def infer(self, *operands: TensorType) -> TensorType:
        if operands != tuple(value.type for value in self.body.inputs):
            raise ResampleError("its operands are not the inputs of its body")
        if len(self.body.outputs) != 1:
            raise ResampleError("its body must return one value")
        result = self.body.outputs[0].type
        if self.layout is not None:
            check_permutation(self.layout, result.rank)
        return result

    def evaluate(self, *operands: Array) -> Array:
        return run(self.body, operands)[0]

"""A group of nodes that runs as one pass over memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from resample_ir.ir.graph import Graph, Node, Op
from resample_ir.ir.interpreter import run
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.ops.views import check_permutation
from resample_ir.ir.types import Array, TensorType
from resample_ir.support.errors import ResampleError
from resample_ir.support.records import record

Layout: TypeAlias = tuple[int, ...]  # a result's axes in memory, outermost first


@record()
class Kernel(Op):
    """Computes `body`, whose intermediate values are never stored. Its results have one shape.

    Its loop axes are its results' or, if each ends in a reshape or a scatter, those of that node's operand.
    Its reductions all run along loop axis `reduces`, which may be one more.
    """

    name = "kernel"
    arity = None

    body: Graph
    reduces: int | None = None
    # From the tile stage on. With several results, `layout` and `slot` are lists with an entry for each.
    layout: tuple[int | Layout | None, ...] | None = None
    slot: int | tuple[int | None, ...] | None = None  # the workspace buffer of a result that is no output
    schedules: tuple[Schedule, ...] = ()  # one for each piece that pads and concats cut the results into

    @property
    def layouts(self) -> tuple[Layout | None, ...]:
        return self._for_each_result(self.layout)

    @property
    def slots(self) -> tuple[int | None, ...]:
        return self._for_each_result(self.slot)

    def with_layouts(self, layouts: Sequence[Layout | None]) -> "Kernel":
        return replace(self, layout=_as_attribute(layouts))

    def with_slots(self, slots: Sequence[int | None]) -> "Kernel":
        return replace(self, slot=_as_attribute(slots))

    def _for_each_result(self, attribute: Any) -> tuple[Any, ...]:
        count = len(self.body.outputs)
        return (attribute,) * count if count == 1 or attribute is None else attribute

    def result_types(self, *operands: TensorType) -> tuple[TensorType, ...]:
        if operands != tuple(value.type for value in self.body.inputs):
            raise ResampleError("its operands are not the inputs of its body")
        results = tuple(value.type for value in self.body.outputs)
        if not results or any(result.shape != results[0].shape for result in results[1:]):
            raise ResampleError("its body must return one value, or several of one shape")
        for name, entries in ("layout", self.layouts), ("slot", self.slots):
            if not isinstance(entries, tuple) or len(entries) != len(results):
                raise ResampleError(f"{name} must be a list with an entry for each of its results")
        for layout, slot in zip(self.layouts, self.slots, strict=True):
            if not isinstance(slot, int | None):
                raise ResampleError("the slot of a result must be a whole number")
            if layout is not None:
                if not (isinstance(layout, tuple) and all(isinstance(axis, int) for axis in layout)):
                    raise ResampleError("the layout of a result must be a list of its axes")
                check_permutation(layout, results[0].rank)
        return results

    def results(self, *operands: Array) -> tuple[Array, ...]:
        return tuple(run(self.body, operands))


def body_of(kernel: Node) -> Graph:
    assert isinstance(kernel.op, Kernel)
    return kernel.op.body


def _as_attribute(entries: Sequence[Any]) -> Any:
    return entries[0] if len(entries) == 1 or all(x is None for x in entries) else tuple(entries)

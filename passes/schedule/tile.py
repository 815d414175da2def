"""Choosing each kernel's memory layout and schedules, for one set of sizes and strides."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from resample_ir.ir.graph import Builder, Graph, Node, Value, rewrite
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.memo import LastPerBody
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sources import Param
from resample_ir.passes.lower.layout import result_layout
from resample_ir.passes.lower.nests import as_view, lower
from resample_ir.passes.schedule.cpu import check_schedule, choose_schedule
from resample_ir.support.errors import ResampleError, located

_Choice = tuple[tuple[int, ...] | None, tuple[Schedule, ...]]
_choices = LastPerBody[_Choice]()


def tile(graph: Graph, given: Mapping[str, Strides], target: Target, threads: int) -> Graph:
    """Fill in the `layout` and `schedules` that a kernel lacks, and check those that it has.

    `given` holds the strides of the inputs and params, by name. A kernel that only reshapes memory
    which can be read in the new shape is left without either, and does not run.
    """
    outputs = set(graph.handed_over())
    strides: dict[Value, Strides] = {value: given[value.name] for value in graph.inputs}

    def schedule(builder: Builder, node: Node, operands: list[Value]) -> Sequence[Value] | None:
        op = node.op
        if isinstance(op, Param):
            strides[node.result] = given[op.key]
        elif not isinstance(op, Kernel):
            strides.update({x: dense_strides(x.type.sizes, None, x.dtype.itemsize) for x in node.results})
        else:
            operand_strides = [strides[operand] for operand in node.operands]
            with located(node.place):
                undecided = op.layout is None and not op.schedules and node.result not in outputs
                if undecided and (view := as_view(op, operand_strides)):
                    strides[node.result] = view[1]
                    return None
                op = _scheduled(op, operand_strides, target, threads)
            strides[node.result] = dense_strides(
                node.result.type.sizes, op.layout, node.result.dtype.itemsize
            )
            return [builder.add(op, *operands)]
        return None

    return rewrite(graph, schedule)


def _scheduled(kernel: Kernel, operand_strides: list[Strides], target: Target, threads: int) -> Kernel:
    if not kernel.schedules:
        key = kernel.reduces, kernel.layout, operand_strides, target, threads
        layout, schedules = _choices.get(
            kernel.body, key, lambda: _chosen(kernel, operand_strides, target, threads)
        )
        return replace(kernel, layout=layout, schedules=schedules)
    kernel = _laid_out(kernel, operand_strides)
    nests = lower(kernel, operand_strides)
    if len(kernel.schedules) != len(nests):
        raise ResampleError(f"it has {len(nests)} pieces, but {len(kernel.schedules)} schedules")
    for number, (nest, schedule) in enumerate(zip(nests, kernel.schedules, strict=True), 1):
        with located(f"schedule {number}, for these inputs' strides"):
            check_schedule(nest, schedule, target)
    return kernel


def _laid_out(kernel: Kernel, operand_strides: list[Strides]) -> Kernel:
    return replace(kernel, layout=result_layout(kernel, operand_strides)) if kernel.layout is None else kernel


def _chosen(kernel: Kernel, operand_strides: list[Strides], target: Target, threads: int) -> _Choice:
    kernel = _laid_out(kernel, operand_strides)
    return kernel.layout, tuple(
        choose_schedule(nest, target, threads) for nest in lower(kernel, operand_strides)
    )

"""A plan: the launches, tables and buffers for one signature of input sizes and strides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from resample_ir.backends.llvm.cpu import launch as cpu_launch
from resample_ir.backends.llvm.cpu.launch import Launch
from resample_ir.backends.llvm.plan.packing import Place, aligned
from resample_ir.backends.ptx import launch as gpu_launch
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.pointwise import Bounded
from resample_ir.ir.ops.sources import Constant, Linspace, Param, Symbolic
from resample_ir.ir.types import Array, TensorType
from resample_ir.passes.lower.nests import as_view, lower


class Result(NamedTuple):
    type: TensorType
    strides: Strides


@dataclass(frozen=True)
class Piece:
    """One launch of one kernel."""

    node: Node
    launch: Launch
    parallel: bool


class Plan:
    """What a tiled graph needs in order to run, on any target.

    Kernels find memory by buffer number: the arguments, the results, the workspace, and then constants.
    `offsets` says how many bytes into their buffers the arguments and the results start, if not 0.
    """

    def __init__(
        self, graph: Graph, strides: dict[str, Strides], target: Target, offsets: Sequence[int] = ()
    ) -> None:
        self.target, starts = target, defaultdict(int, enumerate(offsets))
        describe_launch = (gpu_launch if target.is_gpu else cpu_launch).describe_launch
        self.pieces: list[Piece] = []
        self.constants: list[Array] = []
        numbers = {name: number for number, name in enumerate(strides)}
        results = {output: len(numbers) + number for number, output in enumerate(graph.handed_over())}
        self.workspace = workspace = len(numbers) + len(results)
        slots, self.workspace_bytes = _slot_offsets(graph)
        self.has_intermediates = bool(slots)

        def whole(buffer: int) -> Place:
            return buffer, starts[buffer]

        memory: dict[Value, tuple[Place, Strides]] = {
            value: (whole(numbers[value.name]), strides[value.name]) for value in graph.inputs
        }
        for node in graph.nodes:
            match op := node.op:
                case Param():
                    memory[node.result] = whole(numbers[op.key]), strides[op.key]
                case Constant() | Symbolic() | Linspace():
                    self.constants.append(op.evaluate())
                    memory[node.result] = (workspace + len(self.constants), 0), _stored(node.result, None)
                case Extern():  # for a dump. A call plans each region for the strides that it gets
                    memory.update({x: (whole(0), _stored(x, None)) for x in node.results})
                case Kernel():
                    places = [memory[operand][0] for operand in node.operands]
                    operand_strides = [memory[operand][1] for operand in node.operands]
                    if op.layout is None and (view := as_view(op, operand_strides)):
                        memory[node.result] = (places[0][0], places[0][1] + view[0]), view[1]
                        continue
                    place = whole(results[node.result]) if op.slot is None else (workspace, slots[op.slot])
                    memory[node.result] = place, _stored(node.result, op.layout)
                    for nest, schedule in zip(lower(op, operand_strides), op.schedules, strict=True):
                        launch = describe_launch(nest, schedule, [*places, (workspace, 0), place], target)
                        self.pieces.append(Piece(node, launch, schedule.parallel))
        self.results = [Result(output.type, memory[output][1]) for output in graph.outputs]


def refusal(kernel: Node) -> str | None:
    """What it means if this kernel sets the byte that refuses a call. None if it never does."""
    assert isinstance(kernel.op, Kernel)
    checks = (f"{x.place}: {x.op.message}" for x in kernel.op.body.nodes if isinstance(x.op, Bounded))
    return ", or ".join(dict.fromkeys(checks)) or None


def _stored(value: Value, layout: Sequence[int] | None) -> Strides:
    return dense_strides(value.type.sizes, layout, value.dtype.itemsize)


def _slot_offsets(graph: Graph) -> tuple[dict[int, int], int]:
    """Where each slot starts in the workspace, and the workspace's size."""
    sizes: dict[int, int] = {}
    for node in graph.nodes:
        if isinstance(node.op, Kernel) and node.op.slot is not None:
            sizes[node.op.slot] = max(sizes.get(node.op.slot, 0), aligned(node.result.type.nbytes))
    offsets, total = {}, aligned(1)  # the first byte is the one that refuses a call
    for slot, size in sizes.items():
        offsets[slot], total = total, total + size
    return offsets, total

"""The planner itself: from a fused graph and a call's sizes, which may be late, to the launches of a plan.

specialize, lay out                         one scope for the graph,
  lower a box, weigh its schedules          one for each box of each kernel,
    take the cheapest, pack its arguments   and one for each launch
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from resample_ir.backends.llvm.kernel.arguments import Key
from resample_ir.backends.llvm.plan.constants import constant_address
from resample_ir.backends.llvm.plan.frame import LAUNCH, Launch, Word
from resample_ir.backends.llvm.plan.packing import Description, Place, aligned
from resample_ir.backends.llvm.plan.tables import native_tables
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.late.maths import Int, least, most, pick
from resample_ir.ir.late.numbers import LateAddress, peeked
from resample_ir.ir.late.recorder import Recorder
from resample_ir.ir.loops.grid import BLOCK_THREADS
from resample_ir.ir.loops.nest import Nest, Strides
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.loops.strides import dense_strides
from resample_ir.ir.loops.target import Target
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel, Layout, body_of
from resample_ir.ir.ops.pointwise import Bounded
from resample_ir.ir.ops.sources import Constant, Linspace, Param, Symbolic
from resample_ir.passes.lower.nests import Lowering, as_view, lower
from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record


class KernelCode(Protocol):
    @property
    def address(self) -> int: ...

    @property
    def keys(self) -> Sequence[Key]:
        """The arguments that it reads, in order."""


@record(eq=False)
class Backend:
    """What planning needs of a target."""

    target: Target
    threads: int
    choose: Callable[[Nest, Target, int], Callable[[], Schedule]]
    check_schedule: Callable[[Nest, Schedule, Target], None]
    describe_launch: Callable[[Recorder, Nest, Schedule, Sequence[Place], Target], Description]
    code_of: Callable[[Any], KernelCode] | None = (
        None  # without it, a launch has all its arguments and no code
    )


@record(eq=False)
class LaunchOrigin:
    """Where a launch comes from. A step of a plan has the address of one."""

    node: Node  # at stage `tile`, but without its schedules
    variant: Any
    schedule: Schedule  # of the call that was recorded
    keys: Sequence[Key]
    tables: frozenset[Key]  # the arguments that are addresses
    nest: Nest | None  # only in a plan that is to be read

    @property
    def address(self) -> int:
        return id(self)

    @cached_property
    def refusal(self) -> str | None:
        return refusal(self.node)


def refusal(kernel: Node) -> str | None:
    """What it means if this kernel sets the byte that refuses a call. None if it never does."""
    checks = (f"{x.place}: {x.op.message}" for x in body_of(kernel).nodes if isinstance(x.op, Bounded))
    return ", or ".join(dict.fromkeys(checks)) or None


@record()
class PlanWriter:
    """Kernels find memory by buffer number: the arguments, the results, the workspace, and then constants."""

    recorder: Recorder
    backend: Backend

    def write(
        self, graph: Graph, strides: Mapping[str, Strides], offsets: Sequence[int], first_result: int
    ) -> None:
        """`graph` is laid out. `offsets` says how far into their buffers the arguments and results start."""
        recorder, frame, starts = self.recorder, self.recorder.frame(), defaultdict(int, enumerate(offsets))
        layouts = {x: layout for x, layout, _ in _kernel_results(graph.nodes)}
        results = (n for x in graph.outputs for n in (*x.type.sizes, *_stored(x, layouts.get(x))))
        for word, number in enumerate(results, first_result):
            recorder.store(frame, word, number)
        recorder.shapes_known()

        numbers = {name: number for number, name in enumerate(strides)}
        handed_over = {x: len(numbers) + number for number, x in enumerate(graph.handed_over())}
        workspace, (slots, workspace_bytes) = len(numbers) + len(handed_over), _slot_offsets(graph)
        constants: list[tuple[Any, Int]] = []

        def whole(buffer: int) -> Place:
            return buffer, starts[buffer]

        memory: dict[Value, tuple[Place, Strides]] = {
            x: (whole(numbers[x.name]), strides[x.name]) for x in graph.inputs
        }
        for node in graph.nodes:
            match op := node.op:
                case Param():
                    memory[node.result] = whole(numbers[op.key]), strides[op.key]
                case Constant() | Symbolic() | Linspace():
                    constants.append((constant_address(recorder, op), node.result.type.nbytes))
                    memory[node.result] = (workspace + len(constants), 0), _stored(node.result, None)
                case Extern():  # for a dump. A call plans each region for the strides that it gets
                    memory.update({x: (whole(0), _stored(x, None)) for x in node.results if x.type.is_fixed})
                case Kernel():
                    places = [memory[operand][0] for operand in node.operands]
                    operand_strides = [memory[operand][1] for operand in node.operands]
                    if op.layout is None and (view := as_view(op, operand_strides)):
                        memory[node.result] = (places[0][0], places[0][1] + view[0]), view[1]
                        continue
                    for x, layout, slot in _kernel_results([node]):
                        place = whole(handed_over[x]) if slot is None else (workspace, slots[slot])
                        memory[x] = place, _stored(x, layout)
                    places += [(workspace, 0), *(memory[x][0] for x in node.results)]
                    with located(node.place):
                        self._kernel(node, op, operand_strides, places)
        table = recorder.keep(16 * len(constants)) if constants else 0
        for word, number in enumerate(x for column in zip(*constants, strict=True) for x in column):
            recorder.store(table, word, number)
        facts = {
            Word.RESULTS: first_result,
            Word.WORKSPACE: workspace,
            Word.WORKSPACE_BYTES: workspace_bytes,
            Word.CONSTANTS: table,
            Word.CONSTANT_COUNT: len(constants),
        }
        for word, number in facts.items():
            recorder.store(frame, word, number)

    def _kernel(
        self, node: Node, op: Kernel, operand_strides: Sequence[Strides], places: Sequence[Place]
    ) -> None:
        backend, tables = self.backend, partial(native_tables, self.recorder)
        if not op.schedules:
            visit = partial(self._schedule, node, places)
            Lowering(op, operand_strides, tables, visit, self.recorder.scope, backend.target.is_gpu).run()
            return
        nests = lower(op, operand_strides, tables, backend.target.is_gpu)
        if len(op.schedules) != len(nests):
            raise ResampleError(f"it has {len(nests)} pieces, but {len(op.schedules)} schedules")
        for number, (nest, schedule) in enumerate(zip(nests, op.schedules, strict=True), 1):
            with located(f"schedule {number}, for these inputs' strides"):
                backend.check_schedule(nest, schedule, backend.target)
            self._launch(node, places, nest, schedule)

    def _schedule(self, node: Node, places: Sequence[Place], nest: Nest) -> None:
        chosen = self.backend.choose(nest, self.backend.target, self.backend.threads)
        self.recorder.scope(lambda: self._launch(node, places, nest, chosen()))

    def _launch(self, node: Node, places: Sequence[Place], nest: Nest, schedule: Schedule) -> None:
        recorder, backend = self.recorder, self.backend
        variant, arguments, tasks, scratch_bytes = backend.describe_launch(
            recorder, nest, schedule, places, backend.target
        )
        code = backend.code_of(variant) if backend.code_of else None
        keys = code.keys if code else list(arguments)
        tables = frozenset(key for key in keys if isinstance(arguments[key], LateAddress))
        if backend.target.is_gpu:
            schedule = schedule.but(blocks=tasks, threads=BLOCK_THREADS)
        shown = schedule.but(**{name: peeked(value) for name, value in vars(schedule).items()})
        launch = Launch(
            next=0,
            origin=recorder.link(LaunchOrigin(node, variant, shown, keys, tables, None if code else nest)),
            kernel=recorder.link(code) if code else 0,
            tasks=tasks,
            scratch_bytes=scratch_bytes,
            threads=pick(schedule.parallel, least(tasks, backend.threads), 1),
        )
        step, frame = recorder.keep(8 * (len(launch) + len(keys))), recorder.frame()
        for word, value in enumerate([*launch, *(arguments[key] for key in keys)]):
            recorder.store(step, word, value)
        recorder.store(recorder.load(frame, Word.LAST_STEP), LAUNCH.next, step)
        recorder.store(frame, Word.LAST_STEP, step)


def _stored(value: Value, layout: Sequence[int] | None) -> Strides:
    return dense_strides(value.type.sizes, layout, value.dtype.itemsize)


def _kernel_results(nodes: Sequence[Node]) -> Iterator[tuple[Value, Layout | None, int | None]]:
    """Each with its layout and its slot."""
    for node in nodes:
        if isinstance(node.op, Kernel):
            yield from zip(node.results, node.op.layouts, node.op.slots, strict=True)


def _slot_offsets(graph: Graph) -> tuple[dict[int, Int], Int]:
    """Where each slot starts in the workspace, and the workspace's size."""
    sizes: dict[int, Int] = {}
    for result, _, slot in _kernel_results(graph.nodes):
        if slot is not None:
            size = aligned(result.type.nbytes)
            sizes[slot] = most(sizes.get(slot, size), size)
    offsets, total = {}, aligned(1)  # the first byte is the one that refuses a call
    for slot, size in sizes.items():
        offsets[slot], total = total, total + size
    return offsets, total

"""Teams: the threads that share one long sum or maximum, and merge their shares in a fixed order.

    for term in range(rank, terms, count):          each member takes every `count`th term
        own += term
    for distance in 1, 2, 4, ...:                   a butterfly leaves the total with every member
        own += own of (member ^ distance)

A team may span blocks. The kernel is then launched once for each of its sums, and once more. In phase `n`
the blocks leave their parts of sum `n` in memory and stop there, and in later phases they merge those.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val, Variable, assign
from resample_ir.backends.llvm.kernel.arguments import Arguments
from resample_ir.backends.llvm.kernel.rows import Position, RowLoops, Running
from resample_ir.backends.ptx.threads import barrier, divided_out, shared_memory, special
from resample_ir.backends.ptx.variant import TeamForm
from resample_ir.ir.loops.grid import BLOCK_THREADS, TAP_GROUP, TEAM_ACROSS_WARPS, WARP
from resample_ir.support.records import record

SLOT_BYTES = 8  # for each number of a running state, whatever its type


class Team:
    """The teams beyond the last item repeat it, because all threads must reach the barriers."""

    def __init__(self, b: Builder, args: Arguments, form: TeamForm, block: Val) -> None:
        self._b, self._args, self.form, self._thread = b, args, form, special(b, "tid.x")
        if form.size == TEAM_ACROSS_WARPS:
            self._spacing, self._member, slot = WARP, self._thread >> _log(WARP), self._thread & WARP - 1
        else:
            self._spacing, self._member, slot = (
                1,
                self._thread & form.size - 1,
                self._thread >> _log(form.size),
            )
        self.rank, self.count = self._member, b.integer(form.size)
        if form.spans_blocks:
            block, self.part = divided_out(args, block, ["group", "part"])
            self.rank, self.count = self.part * form.size + self._member, args("count", "part") * form.size
        self.item = (block * (BLOCK_THREADS // form.size) + slot).at_most(args("items") - 1)
        self._sums = self._exchanges = 0

    def combine(self, running: Running, take_share: Callable[[], None]) -> None:
        """`take_share` emits the loop over this member's terms. Afterwards `running` has seen all."""
        if not self.form.spans_blocks:
            take_share()
            self._butterfly(running)
            return
        b, is_its_phase = self._b, self._args("phase").eq(self._sums)
        with b.branch(is_its_phase) as (now, earlier):
            with now:
                take_share()
            with earlier, b.loop(self._member, self._args("count", "part"), self.form.size, "part") as part:
                running.merge(_loaded(running, self._partial(running, part), SLOT_BYTES))
        self._butterfly(running)
        with b.when(is_its_phase):
            with b.when(self._member.eq(0)):
                _store(running, self._partial(running, self.part), SLOT_BYTES)
            b.finish()
        self._sums += 1

    def _partial(self, running: Running, part: Val) -> Pointer:
        args = self._args
        entry = (args("items") * self._sums + self.item) * args("count", "part") + part
        return args.table("partials", written=True) + entry * args("partial_bytes")

    def _butterfly(self, running: Running) -> None:
        for bit in range(_log(self.form.size)):
            running.merge(self._state_of(self._thread ^ self._spacing << bit, running))
        # The maximum of two zeros depends on their order, so all take the first member's.
        assign(running.state, self._state_of(self._thread - self._member * self._spacing, running))

    def _state_of(self, thread: Val, running: Running) -> list[Val]:
        """Two areas of shared memory take turns, so that each exchange needs only one barrier."""
        area_bytes = BLOCK_THREADS * SLOT_BYTES
        area = shared_memory(self._b) + self._exchanges % 2 * area_bytes
        self._exchanges += 1
        _store(running, area + self._thread * SLOT_BYTES, 2 * area_bytes)
        barrier(self._b)
        return _loaded(running, area + thread * SLOT_BYTES, 2 * area_bytes)


def exchange_bytes(numbers: int) -> int:
    """The shared memory for a running state of that many numbers."""
    return numbers * 2 * BLOCK_THREADS * SLOT_BYTES


def _log(power: int) -> int:
    return power.bit_length() - 1


def _store(running: Running, first: Pointer, spacing: int) -> None:
    for number, variable in enumerate(running.state):
        (first + number * spacing).store(variable.value)


def _loaded(running: Running, first: Pointer, spacing: int) -> list[Val]:
    return [(first + number * spacing).load(x.value.dtype, 1) for number, x in enumerate(running.state)]


@record(kw_only=True)
class TeamLoops(RowLoops):
    """A team shares the loop over the channels, which is the one that reductions run along."""

    team: Team
    unrolls: bool  # whether a term is so little code that several may be in flight

    @contextmanager
    def channels(self) -> Iterator[Position]:
        assert self.depth
        with self.b.loop(self.team.rank, self.depth, self.team.count, "c") as c:
            yield Position(c, c)

    def reduce(self, running: Running, add: Callable[[Position], None]) -> None:
        def take_share() -> None:
            assert self.depth
            next_term, step = Variable(self.team.rank), self.team.count
            for group in (TAP_GROUP, 1) if self.unrolls else (1,):
                with self.b.loop(
                    next_term.value, self.depth - step * (group - 1), step * group, "c"
                ) as first:
                    for c in (first + step * k for k in range(group)):
                        add(Position(c, c))
                    next_term.value = first + step * group

        self.team.combine(running, take_share)

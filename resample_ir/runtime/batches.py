"""`map`: a call for each item of a batch. One module's are one native call, or share their launches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, format_shape
from resample_ir.runtime.arguments import as_outs, note_written, returned, tracked_out_error
from resample_ir.runtime.cpu.executable import Executable
from resample_ir.runtime.results import check_count, check_writable, given_results
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import is_differentiated
from resample_ir.support.records import record

_LARGE_ITEM_BYTES = 4 << 20  # enough to keep several threads busy


@record(eq=False)
class BatchRunner:
    new_results: Executable
    with_outs: Executable
    threads: int

    def _suits(self, calls: Sequence[Sequence[Array]]) -> bool:
        """A few large items do better one after another, each on all the threads."""
        is_few = 2 * len(calls) <= self.threads
        return not (is_few and sum(x.nbytes for call in calls for x in call) > len(calls) * _LARGE_ITEM_BYTES)

    def __call__(self, items: Mapping[int, "Item"], batches: Sequence[Any] | None) -> dict[int, Any]:
        return (
            _run_together(self, items, batches) if self._suits([x.arguments for x in items.values()]) else {}
        )


# From items by their numbers, and the arrays of `out`, to the results of those that it has run.
Runner: TypeAlias = Callable[[Mapping[int, "Item"], Sequence[Any] | None], dict[int, Any]]


class Item(NamedTuple):
    """Without a `runner`, it takes an ordinary call."""

    ranks: tuple[int, ...]  # of its results
    runner: Runner | None = None
    arguments: tuple[Any, ...] = ()  # as its runner wants them
    torch: bool = False  # whether its caller works in torch
    finish: Callable[[Any], Any] | None = None  # what an ordinary call would still do to the module's results


def mapped(
    columns: Mapping[str, Any], out: Any, item_of: Callable[[Sequence[Any]], Item], call: Callable[..., Any]
) -> Any:
    """`columns` has each argument's values, by name. `call(*arguments, out=)` is the ordinary call."""
    rows, items = _rows(columns), list[Item]()
    batches = None if out is None else _batches(out, len(rows))
    groups = defaultdict[Runner | None, list[int]](list)
    try:
        for number, row in enumerate(rows):
            items.append(item := item_of(row))
            groups[item.runner].append(number)
    except Exception:
        with _naming(len(items)):
            raise
    done: dict[int, Any] = {}
    for runner, numbers in groups.items():
        if runner:
            done |= runner({n: items[n] for n in numbers}, batches)
    for number in sorted(set(range(len(rows))) - done.keys()):  # an ordinary call also words a refusal
        with _naming(number):
            outs = batches and places(batches, items[number].ranks, number)
            done[number] = call(*rows[number], out=outs)
    return [done[number] for number in range(len(rows))] if out is None else out


@contextmanager
def _naming(number: int) -> Iterator[None]:
    """An error of the user's own function keeps its type."""
    try:
        with located(f"item {number}"):
            yield
    except Exception as error:
        if not isinstance(error, ResampleError):
            error.add_note(f"raised for item {number} of the batch")
        raise


def _rows(columns: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    if not columns:
        raise ResampleError("map needs an argument, to tell it how many items there are")
    for name, column in columns.items():
        if (
            not isinstance(column, Iterable)
            or isinstance(column, str | Mapping)
            or getattr(column, "ndim", 1) == 0
        ):
            raise ResampleError(
                f"{quote(name)} needs a list with an entry for each item, not {type(column).__name__}"
            )
    lists = {name: list(column) for name, column in columns.items()}
    if len(set(map(len, lists.values()))) > 1:
        counts = ", ".join(f"{quote(name)} has {len(column)}" for name, column in lists.items())
        raise ResampleError(f"each argument needs an entry for each item, but {counts}")
    return list(zip(*lists.values(), strict=True))


def _batches(out: Any, count: int) -> Sequence[Any]:
    batches = as_outs(out)
    with located("out"):
        for batch in batches:
            if not hasattr(batch, "shape"):
                raise ResampleError(f"expected an array, not {type(batch).__name__}")
            if tuple(batch.shape[:1]) != (count,):
                raise ResampleError(f"there are {count} items, but it has shape {format_shape(batch.shape)}")
    if any(map(is_differentiated, batches)):
        raise tracked_out_error("out")
    return batches


def places(batches: Sequence[Any], ranks: Sequence[int], number: int) -> list[Any]:
    """A result that has the batch's rank is itself a batch of one."""
    with located("out"):
        check_count(batches, len(ranks))
    pairs = zip(batches, ranks, strict=True)
    return [x[number : number + 1] if x.ndim == rank else x[number, ...] for x, rank in pairs]


def _run_together(
    runner: BatchRunner, items: Mapping[int, Item], batches: Sequence[Any] | None
) -> dict[int, Any]:
    """The results of those that succeed."""
    if batches is None:
        results = runner.new_results.run_many([item.arguments for item in items.values()], runner.threads)
        pairs = zip(items.items(), results, strict=True)
        return {n: _finished(item, made) for (n, item), made in pairs if made is not None}
    ranks = next(iter(items.values())).ranks
    arrays = given_results(batches, len(ranks), ())
    given_results(places(arrays, ranks, 0), len(ranks), ())
    for number, item in items.items():
        if any(np.may_share_memory(array, x) for array in arrays for x in item.arguments):
            with located(f"item {number}"), located("out"):
                check_writable(writeable=True, dense=True, overlaps=True)
    parts = [x[:, None] if x.ndim == rank else x for x, rank in zip(arrays, ranks, strict=True)]
    calls = [(*item.arguments, *[x[n, ...] for x in parts]) for n, item in items.items()]
    results = runner.with_outs.run_many(calls, runner.threads)
    note_written(batches)
    return {n: made for n, made in zip(items, results, strict=True) if made is not None}


def _finished(item: Item, results: Sequence[Array]) -> Any:
    given = returned(results, item.torch)
    return item.finish(given) if item.finish else given

"""Taking the in-place operators out of a saved program, which torch has not done for it.

A write becomes its out-of-place form. Its result is carried back to the tensor that owns the memory, and
each other view of that is taken again when it is next read:

    row = select(y, 0, 1)              row = select(y, 0, 1)
    fill_(row, 0)              =>      new_y = select_scatter(y, fill(row, 0), 0, 1)
    return y, column                   return new_y, select(new_y, 1, 2)
"""

import json
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from resample_ir.frontend.torch.aten import converters, table  # noqa: F401  # they fill the table
from resample_ir.frontend.torch.aten.promotion import result_dtype
from resample_ir.frontend.torch.description import (
    DROPOUTS,
    DTYPES,
    GETITEM,
    WRITE_MEETS_NO_GRAD,
    Call,
    Example,
    Option,
    Program,
    Ref,
    Source,
    references,
)
from resample_ir.frontend.torch.pt2.aliases import VIEWS, Alias, aten_call, aten_name
from resample_ir.ir.graph import Value
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import TensorType
from resample_ir.ir.verifier import check_node_count
from resample_ir.support.errors import ResampleError

_READS_NO_VALUES = re.compile(r"sym_\w+|_assert_tensor_metadata|new_\w+|\w+_like")
# Any other tensor that is passed by keyword is an `out=`.
READ_KEYWORDS = {
    *("atol", "attn_mask", "aweights", "bias", "fweights", "indices", "lengths", "offsets", "rtol"),
    *("sorter", "spacing", "weight"),
}
# Where dropping the underscore does not give the out-of-place operator. None: there is no such thing.
_OUT_OF_PLACE = {
    "floor_divide_.Tensor": "floor_divide.default",
    "ldexp_.default": "ldexp.Tensor",
    "pow_.Scalar": "pow.Tensor_Scalar",
    "pow_.Tensor": "pow.Tensor_Tensor",
    "transpose_.default": "transpose.int",
}
_ONLY_IN_PLACE = re.compile(
    r"_.*|(bernoulli|fill_diagonal|float_power|normal|polygamma|resize\w*|set|shallow_copy_data)_"
)
# The name of one of these does not tell which overload takes the same arguments.
_OUT_IS_OTHER_FORM = re.compile(r"(all|any|max|mean|min|\w+_like)\.out|arange\.start_out")
_GIVES_BOOLS = re.compile(r"eq|ne|[lg][te]|not_equal|(less|greater)(_equal)?|logical_\w+")
_UPDATES_STATISTICS = re.compile(r"\w+_with_update|batch_norm_(update|gather)_stats\w*")
_KEEPS_ITS_TYPE = re.compile(r"copy|fill|put|(index|masked|scatter)\w*")


def out_of_place(target: str) -> str | None:
    """The operator that returns what `target` stores in its first argument, or else in its `out`."""
    _, name, overload = target.split(".")
    if not _is_in_place(name):
        forms = ["Tensor", "default"] if overload == "out" else [overload.removesuffix("_out")]
        targets = (
            f"aten.{name}.{form}" for form in forms if not _OUT_IS_OTHER_FORM.fullmatch(f"{name}.{overload}")
        )
        return next((x for x in targets if x != target and table.is_supported(x)), None)
    if found := re.fullmatch(r"__i(and|or|xor|lshift|rshift)__", name):
        return f"aten.__{found[1]}__.{overload}"
    if _ONLY_IN_PLACE.fullmatch(name):
        return None
    return "aten." + _OUT_OF_PLACE.get(f"{name}.{overload}", f"{name[:-1]}.{overload}")


def _is_in_place(name: str) -> bool:
    return name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))


def writes_outside(calls: Sequence[Call]) -> bool:
    """Whether one of `calls` writes to memory that none of them has made."""
    own: set[str] = set()
    for call in calls:
        name = aten_name(call)
        is_own = own.issuperset(references(call.positional[:1]))
        if _is_in_place(name) and not (is_own or _is_idle(call)):
            return True
        if is_own or not (name in VIEWS or call.target == GETITEM):
            own.add(call.name)
    return False


def _is_idle(call: Call) -> bool:
    """An in-place operator that changes no value and no shape."""
    name = aten_name(call)
    is_dropout = name.endswith("_") and name[:-1] in DROPOUTS
    return name in ("detach_", "requires_grad_") or (is_dropout and not all(call.positional[1:3]))


def _destinations(call: Call, examples: Mapping[str, Any]) -> list[str]:
    name, arguments = aten_name(call), call.by_key
    if not name or _is_idle(call):
        return []
    written = [x for key, x in call.named.items() if key not in READ_KEYWORDS]
    if _is_in_place(name):
        written.append(call.positional[0])
    # The schemas of the norms do not all admit that they update their statistics.
    if arguments.get("training") or arguments.get("use_input_stats") or _UPDATES_STATISTICS.fullmatch(name):
        written += [arguments.get(key) for key in ("running_mean", "running_var", "noise")]
    return [x for x in references(written) if isinstance(examples[x], Example)]


class _Obstacle(NamedTuple):
    call: Call
    cause: str
    torch_removes_it: bool = True


class _Rewriter:
    """Follows the program's values through the writes to the memory that they share."""

    def __init__(self, program: Program) -> None:
        self.calls: list[Call] = []
        self.written = {source.name: source for source in program.written}
        self.obstacles: list[_Obstacle] = []
        self.obstacles_if_read: dict[str, _Obstacle] = {}  # by the new name of a value that is not known
        self.through_detach: set[str] = set()  # the new values that a write to a detached view has made
        self._sources = {source.name: source for source in program.sources}
        self._originals = {call.name: call for call in program.calls}
        self._examples = {x.name: x.example for x in program.sources}
        self._examples |= {x.name: x.example for x in program.calls}
        self._aliases: dict[str, Alias] = {}
        self._same: dict[str, str] = {}  # for the result of a write, the tensor that it wrote to
        self._owners: dict[str, str] = {}  # for a view, the value that first had its memory
        self._last_writes: dict[str, Call] = {}  # by owner
        self._latest: dict[str, tuple[Ref, Call | None]] = {}  # each value, and the write that it has seen
        self._origin, self._made = "", Counter[str]()
        for call in program.calls:
            self._origin = call.name
            self._rewrite(call)
        self.outputs = self._current(list(program.outputs))

    def _rewrite(self, call: Call) -> None:
        if call.target == "higher_order.wrap_with_autocast":
            self.obstacles.append(_Obstacle(call, "the casts of an autocast block are not in the file"))
        destinations = _destinations(call, self._examples)
        owners = [self._owner(name) for name in destinations]
        self.written |= {name: self._sources[name] for name in owners if name in self._sources}
        if _is_idle(call):
            view = "detach.default" if aten_name(call) == "detach_" else "alias.default"
            call = replace(aten_call(view, call.example, self=call.positional[0]), name=call.name)
        elif destinations:
            is_only_operand = _is_in_place(aten_name(call)) or call.named.get("out") == Ref(destinations[0])
            if len(destinations) > 1 or not (is_only_operand and (target := out_of_place(call.target))):
                self.obstacles.append(_Obstacle(call, "it writes in place, and has no other form"))
            elif aten_name(call)[:-1] in VIEWS - DROPOUTS:  # such as unsqueeze_, which changes no value
                call = replace(call, target=target)
            else:
                self._write(call, destinations[0], target)
                return
        self._keep(call)

    def _keep(self, call: Call) -> None:
        self.calls.append(call if _READS_NO_VALUES.fullmatch(aten_name(call)) else self._up_to_date(call))
        if alias := Alias.of(call, self._originals, self._examples):
            self._aliases[call.name], self._owners[call.name] = alias, self._owner(alias.base)
            # A piece of a split is as old as the split.
            seen = (
                self._latest[alias.call.name][1] if alias.piece is not None else self._last_write(call.name)
            )
            self._latest[call.name] = Ref(call.name), seen
        elif aten_name(call) in VIEWS and isinstance(call.example, list):
            is_of_one = not isinstance(call.positional[0], list)
            self._latest[call.name] = (
                Ref(call.name),
                self._last_write(call.operands[0]) if is_of_one else None,
            )

    def _write(self, call: Call, destination: str, target: str) -> None:
        self.calls += _without_write(self._up_to_date(call), target, self._examples)
        name = self._same[call.name] = self._same.get(destination, destination)
        value, updated = Ref(call.name), {}
        while alias := self._aliases.get(name):
            updated[name], name = value, self._same.get(alias.base, alias.base)
            if alias.is_obscure:
                value = self._unknown(name, call)
            else:
                value = alias.written(self._add, self._value(name), value)
                self.through_detach.update(
                    [value.name] if aten_name(alias.call) in ("detach", "data") else []
                )
        self._last_writes[name] = call
        self._latest |= {key: (x, call) for key, x in (updated | {name: value}).items()}

    def _value(self, name: str) -> Ref:
        """As it is after the writes so far."""
        name = self._same.get(name, name)
        (value, seen), write = self._latest.get(name, (Ref(name), None)), self._last_write(name)
        if write is not None and seen is not write:
            alias = self._aliases[name]
            if alias.is_obscure:
                value = self._unknown(name, write)
            else:
                value = alias.taken(self._add, self._value(alias.base), alias.example.dtype)
            self._latest[name] = value, write
        return value

    def _unknown(self, name: str, write: Call) -> Ref:
        value = self._add(aten_call("alias.default", self._examples[name], self=Ref(name)))
        cause = f"it may write to {quote(name)}, which is read later; clone the tensor before the write"
        self.obstacles_if_read[value.name] = _Obstacle(write, cause, torch_removes_it=False)
        return value

    def _owner(self, name: str) -> str:
        name = self._same.get(name, name)
        return self._owners.get(name, name)

    def _last_write(self, name: str) -> Call | None:
        return self._last_writes.get(self._owner(name))

    def _current(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(self._current, argument))
        return self._value(argument.name) if isinstance(argument, Ref) else argument

    def _up_to_date(self, call: Call) -> Call:
        named = {key: self._current(x) for key, x in call.named.items()}
        return replace(call, positional=self._current(list(call.positional)), named=named)

    def _add(self, call: Call) -> Ref:
        check_node_count(len(self.calls))
        self._made[self._origin] += 1
        name = f"{self._origin} step {self._made[self._origin]}"
        self.calls.append(replace(call, name=name))
        self._examples[name] = call.example
        return Ref(name)


def written_sources(program: Program) -> list[Source]:
    return list(_Rewriter(program).written.values())


def functional(program: Program, path: Path) -> Program:
    """`program`, which is from the file at `path`, with no write and no call whose result is unused."""
    rewriter = _Rewriter(program)
    if rewriter.written:  # exporting again would not help, and the importer says what would
        return replace(program, calls=[], written=list(rewriter.written.values()))
    calls = _needed(rewriter.calls, rewriter.outputs)
    names = [call.name for call in calls]
    if obstacles := [*rewriter.obstacles, *filter(None, map(rewriter.obstacles_if_read.get, names))]:
        lines = [f"{call.place}: {cause}" for call, cause, _ in obstacles]
        if all(obstacle.torch_removes_it for obstacle in obstacles):
            lines.append(
                "save program.run_decompositions({}) instead; if you trust the file, this line does:"
            )
            lines.append(f"  {_export_command(path, bool(program.guards))}")
        raise ResampleError("\n".join(lines))
    refusal = program.gradient_refusal if rewriter.through_detach.isdisjoint(names) else WRITE_MEETS_NO_GRAD
    return replace(program, calls=calls, outputs=rewriter.outputs, gradient_refusal=refusal)


def _export_command(path: Path, has_guards: bool) -> str:
    """An empty table removes the writes, but does not break resampling into index arithmetic."""
    old, new = (json.dumps(str(x), ensure_ascii=False) for x in (path, path.with_suffix(".functional.pt2")))
    steps = [
        f"import torch; p = torch.export.load({old}); q = p.run_decompositions({{}})",
        *(["q._guards_code = p._guards_code"] if has_guards else []),  # which the new program would forget
        f"torch.export.save(q, {new})",
    ]
    return shlex.join(["python", "-c", "; ".join(steps)])


def _without_write(call: Call, target: str, examples: Mapping[str, Any]) -> list[Call]:
    keys = ["input", *call.keys[1:]] if aten_name(call)[:-1] in DROPOUTS else call.keys
    call = replace(call, target=target, keys=keys, named={k: x for k, x in call.named.items() if k != "out"})
    if (dtype := _natural_dtype(call, examples)) == call.example.dtype:
        return [call]
    wide = replace(call, name=f"{call.name} before its cast", example=replace(call.example, dtype=dtype))
    cast = [Ref(wide.name), Option("dtype", call.example.dtype)]
    return [wide, Call(call.name, "aten.to.dtype", cast, {}, call.example, ["self", "dtype"], line=call.line)]


def _natural_dtype(call: Call, examples: Mapping[str, Any]) -> str:
    """Of the out-of-place result. A write keeps the type of its destination: `half += single` is half."""
    if _GIVES_BOOLS.fullmatch(aten_name(call)):
        return "bool"
    tensors = [x for name in call.operands if isinstance(x := examples[name], Example)]
    if _KEEPS_ITS_TYPE.fullmatch(aten_name(call)) or not all(x.dtype in DTYPES for x in tensors):
        return str(call.example.dtype)
    return result_dtype(*(Value(TensorType(DTYPES[x.dtype], (1,) * len(x.shape))) for x in tensors)).long_name


def _needed(calls: Sequence[Call], outputs: Sequence[Any]) -> list[Call]:
    """A call without a result is an assertion, and one from outside torch might do anything."""
    used, kept = set(references(outputs)), []
    for call in reversed(calls):
        is_pure = call.example is not None and call.target.startswith(("aten.", "_operator."))
        if call.name in used or not is_pure:
            used.update(call.operands)
            kept.append(call)
    return kept[::-1]

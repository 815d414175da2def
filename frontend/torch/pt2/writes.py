"""Taking the in-place operators out of a saved program, which torch has not done for it.

A write becomes its out-of-place form where no one can tell: its tensor is an intermediate, and neither that
nor any view of it is read again but through the write's result.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from resample_ir.frontend.torch.aten.promotion import result_dtype
from resample_ir.frontend.torch.description import (
    DROPOUTS,
    DTYPES,
    Call,
    Example,
    Option,
    Program,
    Ref,
    Source,
    references,
)
from resample_ir.ir.graph import Value
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import TensorType
from resample_ir.support.errors import ResampleError

# The operators whose results may share memory with an operand. The schemas of the first kind do not say so.
_COVERT_VIEWS = DROPOUTS | {
    *("_unsafe_view", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "cartesian_prod"),
    *("conj_physical", "data", "einsum", "meshgrid", "sum_to_size", "type_as", "unsafe_chunk"),
    *("unsafe_split", "unsafe_split_with_sizes"),
}
VIEWS = _COVERT_VIEWS | {
    *(
        "_autocast_to_full_precision",
        "_autocast_to_reduced_precision",
        "_conj",
        "_neg_view",
        "_reshape_alias",
    ),
    *("adjoint", "alias", "as_strided", "broadcast_to", "chunk", "conj", "contiguous", "detach", "diagonal"),
    *("dsplit", "expand", "expand_as", "flatten", "hsplit", "imag", "lift_fresh", "linalg_diagonal", "mH"),
    *("mT", "matrix_H", "moveaxis", "movedim", "narrow", "numpy_T", "permute", "pin_memory", "positive"),
    *("ravel", "real", "reshape", "reshape_as", "resolve_conj", "resolve_neg", "select", "slice"),
    *("slice_inverse", "split", "split_with_sizes", "squeeze", "swapaxes", "swapdims", "t", "tensor_split"),
    *("to", "transpose", "unbind", "unflatten", "unfold", "unsqueeze", "view", "view_as", "view_as_complex"),
    *("view_as_real", "vsplit"),
}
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
_GIVES_BOOLS = re.compile(r"eq|ne|[lg][te]|not_equal|(less|greater)(_equal)?|logical_\w+")
_KEEPS_ITS_TYPE = re.compile(r"copy|fill|put|(index|masked|scatter)\w*")


def _name(call: Call) -> str:
    return call.target.split(".")[1] if call.target.startswith("aten.") else ""


def out_of_place(target: str) -> str | None:
    """The operator that returns what the in-place `target` stores in its first argument."""
    _, name, overload = target.split(".")
    if found := re.fullmatch(r"__i(and|or|xor|lshift|rshift)__", name):
        return f"aten.__{found[1]}__.{overload}"
    if _ONLY_IN_PLACE.fullmatch(name):
        return None
    return "aten." + _OUT_OF_PLACE.get(f"{name}.{overload}", f"{name[:-1]}.{overload}")


def _examples(program: Program) -> dict[str, Any]:
    return {x.name: x.example for x in program.sources} | {x.name: x.example for x in program.calls}


def _is_in_place(name: str) -> bool:
    return name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))


def writes_outside(calls: Sequence[Call]) -> bool:
    """Whether one of `calls` writes to memory that none of them has made."""
    own: set[str] = set()
    for call in calls:
        name = _name(call)
        is_own = own.issuperset(references(call.positional[:1]))
        if _is_in_place(name) and not (is_own or _is_idle(call)):
            return True
        if is_own or not (name in VIEWS or call.target == "_operator.getitem"):
            own.add(call.name)
    return False


def _is_idle(call: Call) -> bool:
    """An in-place operator that changes no value and no shape."""
    name = _name(call)
    is_dropout = name.endswith("_") and name[:-1] in DROPOUTS
    return name in ("detach_", "requires_grad_") or (is_dropout and not all(call.positional[1:3]))


class _Memory:
    """Follows which values may share memory, and until when each piece of memory is read."""

    def __init__(self, program: Program) -> None:
        self.calls = {call.name: call for call in program.calls}
        self.examples = _examples(program)
        self.last_read = {
            operand: position
            for position, call in enumerate(program.calls)
            if not _READS_NO_VALUES.fullmatch(_name(call))
            for operand in call.operands
        } | dict.fromkeys(references(program.outputs), len(program.calls))
        self.owners: dict[str, str] = {}  # for a view, the value that first had its memory
        self.read_until: dict[str, int] = {}  # by owner, through the values that are defined so far
        self.covertly_read_until: dict[str, int] = {}  # through those from before its last covert view

    def owner(self, name: str) -> str:
        return self.owners.get(name, name)

    def define(self, call: Call) -> None:
        viewed = self._viewed(call)
        owner = self.owners[call.name] = call.name if viewed is None else self.owner(viewed)
        maker = self.calls[call.positional[0].name] if call.target == "_operator.getitem" else call
        if _name(maker) in _COVERT_VIEWS:
            self.covertly_read_until[owner] = self.read_until.get(owner, 0)
        self.read_until[owner] = max(self.read_until.get(owner, 0), self.last_read.get(call.name, 0))

    def _viewed(self, call: Call) -> str | None:
        match call.target, call.positional:
            case "_operator.getitem", [Ref(whole), int(index)]:
                match _name(self.calls[whole]), self.calls[whole].positional:
                    case name, [[*operands], *_] if name in VIEWS:  # such as meshgrid: a view of each
                        return next(references(operands[index]))
                    case name, _:
                        return whole if name in VIEWS else None
        name, first = _name(call), next(iter(call.operands), None)
        if name == "einsum" and len(call.operands) > 1:
            return None
        if name in ("to", "type_as", "contiguous") and first is not None:
            before, after = self.examples[first], call.example
            if call.by_key.get("copy") or (before.dtype, before.strides) != (after.dtype, after.strides):
                return None
        return first if name in VIEWS or _is_in_place(name) else None

    def destinations(self, call: Call) -> list[str]:
        name, arguments = _name(call), call.by_key
        if not name or _is_idle(call):
            return []
        written = [x for key, x in call.named.items() if key not in READ_KEYWORDS]
        if _is_in_place(name):
            written.append(call.positional[0])
        # The schemas of the norms do not all admit that they update their statistics.
        if arguments.get("training") or arguments.get("use_input_stats") or name.endswith("_with_update"):
            written += [arguments.get(key) for key in ("running_mean", "running_var", "noise")]
        return [x for x in references(written) if isinstance(self.examples[x], Example)]


class _Obstacle(NamedTuple):
    call: Call
    cause: str
    torch_removes_it: bool = True


def _audit(program: Program) -> tuple[list[Source], list[_Obstacle]]:
    """The sources that are written, and the other writes that cannot be replaced."""
    memory, sources = _Memory(program), {source.name: source for source in program.sources}
    written, obstacles = {source.name: source for source in program.written}, []
    for position, call in enumerate(program.calls):
        owners = dict.fromkeys(map(memory.owner, memory.destinations(call)))
        for owner in owners:
            shared = f"it writes to the memory of {quote(owner)}, which is read later"
            if owner in sources:
                written[owner] = sources[owner]
            elif memory.covertly_read_until.get(owner, 0) > position:
                obstacles.append(_Obstacle(call, f"{shared}; clone the tensor before the write", False))
            elif len(owners) > 1 or not (_is_in_place(_name(call)) and out_of_place(call.target)):
                obstacles.append(_Obstacle(call, "it writes in place, and has no other form"))
            elif memory.read_until[owner] > position:
                obstacles.append(_Obstacle(call, shared))
        if call.target == "higher_order.wrap_with_autocast":
            obstacles.append(_Obstacle(call, "the casts of an autocast block are not in the file"))
        memory.define(call)
    return list(written.values()), obstacles


def written_sources(program: Program) -> list[Source]:
    return _audit(program)[0]


def functional(program: Program, path: Path) -> Program:
    """`program`, which is from the file at `path`, with no write and no call whose result is unused."""
    written, obstacles = _audit(program)
    if written:  # exporting again would not help, and the importer says what would
        return replace(program, calls=[], written=written)
    if obstacles:
        lines = [f"node {quote(call.name)} ({call.target}): {cause}" for call, cause, _ in obstacles]
        if all(obstacle.torch_removes_it for obstacle in obstacles):
            lines.append(
                "save program.run_decompositions({}) instead; if you trust the file, this line does:"
            )
            lines.append(f"  {_export_command(path, bool(program.guards))}")
        raise ResampleError("\n".join(lines))
    examples = _examples(program)
    calls = [step for call in program.calls for step in _without_write(call, examples)]
    return replace(program, calls=_needed(calls, program.outputs))


def _export_command(path: Path, has_guards: bool) -> str:
    """An empty table removes the writes, but does not break resampling into index arithmetic."""
    old, new = (json.dumps(str(x), ensure_ascii=False) for x in (path, path.with_suffix(".functional.pt2")))
    steps = [
        f"import torch; p = torch.export.load({old}); q = p.run_decompositions({{}})",
        *(["q._guards_code = p._guards_code"] if has_guards else []),  # which the new program would forget
        f"torch.export.save(q, {new})",
    ]
    return shlex.join(["python", "-c", "; ".join(steps)])


def _without_write(call: Call, examples: Mapping[str, Any]) -> list[Call]:
    if _is_idle(call):
        view = "aten.detach.default" if _name(call) == "detach_" else "aten.alias.default"
        return [Call(call.name, view, call.positional[:1], {}, call.example, ["self"])]
    if not _is_in_place(_name(call)) or (target := out_of_place(call.target)) is None:
        return [call]
    keys = ["input", *call.keys[1:]] if _name(call)[:-1] in DROPOUTS else call.keys
    call = replace(call, target=target, keys=keys)
    if (dtype := _natural_dtype(call, examples)) == call.example.dtype:
        return [call]
    wide = replace(call, name=f"{call.name} before its cast", example=replace(call.example, dtype=dtype))
    cast = [Ref(wide.name), Option("dtype", call.example.dtype)]
    return [wide, Call(call.name, "aten.to.dtype", cast, {}, call.example, ["self", "dtype"])]


def _natural_dtype(call: Call, examples: Mapping[str, Any]) -> str:
    """Of the out-of-place result. A write keeps the type of its destination: `half += single` is half."""
    if _GIVES_BOOLS.fullmatch(_name(call)):
        return "bool"
    tensors = [x for name in call.operands if isinstance(x := examples[name], Example)]
    if _KEEPS_ITS_TYPE.fullmatch(_name(call)) or not all(x.dtype in DTYPES for x in tensors):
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

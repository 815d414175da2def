"""Running a `.pt2` file's own graph in PyTorch, one operator after another, as a reference and a rival.

Only operators that are known to be pure are looked up, so the file still cannot run code.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from resample_ir.frontend.files import read_model_bytes
from resample_ir.frontend.torch.description import (
    GETITEM,
    Call,
    Example,
    Opaque,
    Option,
    Program,
    Ref,
    Role,
    Source,
    references,
    refusing_malformed,
)
from resample_ir.frontend.torch.pt2.archive import Archive
from resample_ir.frontend.torch.pt2.program import describe
from resample_ir.frontend.torch.pt2.writes import written_sources
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import as_tensor, host_view

try:
    import torch

    from resample_ir.frontend.torch.lookup import pure_operator
except ImportError:
    raise ResampleError("running a .pt2 file in PyTorch needs it; install the torch extra") from None


@dataclass(frozen=True)
class Replayed:
    outputs: list[Array]
    nodes: dict[str, Array]  # each node that gives one tensor, by the name that is its IR nodes' `origin`


class _Step(NamedTuple):
    name: str
    place: str
    function: Callable[..., Any]
    positional: list[Any]
    named: dict[str, Any]
    dying: list[str]


def replay(path: Path, keep_nodes: bool = False) -> Callable[[Mapping[str, Array]], Replayed]:
    """A function of the inputs, by the names that the imported graph gives them."""
    with located(str(path)), refusing_malformed("its program"):
        return _Replay(describe(Archive(read_model_bytes(path)), path.stem), keep_nodes)


class _Replay:
    def __init__(self, program: Program, keep_nodes: bool) -> None:
        self.outputs, self.keep_nodes = [x for x in program.outputs if x is not None], keep_nodes
        last_use = {name: call.name for call in program.calls for name in call.operands}
        last_use |= dict.fromkeys(references(program.outputs), "")
        self.steps = [_step(call, last_use) for call in program.calls]
        self.inputs = [x for x in program.sources if x.role is Role.INPUT and isinstance(x.example, Example)]
        self.stored = {x.name: _stored(x) for x in program.sources if x.name in last_use and x.read}
        self.written = [x.name for x in written_sources(program) if x.name in last_use]

    def __call__(self, inputs: Mapping[str, Array]) -> Replayed:
        values, nodes = self.stored.copy(), {}
        for source in self.inputs:
            if source.key not in inputs:
                raise ResampleError(f"input {quote(source.key)} is missing")
            values[source.name] = as_tensor(inputs[source.key])
        values.update({name: values[name].clone() for name in self.written})
        with torch.no_grad():
            for step in self.steps:
                result = values[step.name] = _run(step, values)
                if self.keep_nodes and isinstance(result, torch.Tensor):
                    nodes[step.name] = host_view(result.clone())  # a later node may write to it
                for name in step.dying:
                    del values[name]
        results = _filled(self.outputs, values)
        return Replayed([host_view(x) if torch.is_tensor(x) else np.asarray(x) for x in results], nodes)


def _stored(source: Source) -> Any:
    assert source.read is not None
    with located(f"{source.role} {quote(source.key)}"):
        return as_tensor(source.read())


def _step(call: Call, last_use: Mapping[str, str]) -> _Step:
    dying = [name for name in dict.fromkeys(call.operands) if last_use[name] == call.name]
    with located(call.place):
        function = operator.getitem if call.target == GETITEM else pure_operator(call.target)
        named = {key: _decoded(x) for key, x in call.named.items()}
        return _Step(call.name, call.place, function, _decoded(call.positional), named, dying)


def _decoded(argument: Any) -> Any:
    match argument:
        case list():
            return [_decoded(item) for item in argument]
        case Option(kind, name):
            return torch.device("cpu") if kind == "device" else getattr(torch, name)
        case Opaque(what):
            raise ResampleError(f"{what} is not supported as an argument")
    return argument


def _filled(argument: Any, values: Mapping[str, Any]) -> Any:
    if type(argument) is list:
        return [_filled(item, values) for item in argument]
    return values[argument.name] if type(argument) is Ref else argument


def _run(step: _Step, values: Mapping[str, Any]) -> Any:
    try:
        named = {key: _filled(x, values) for key, x in step.named.items()}
        return step.function(*_filled(step.positional, values), **named)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise ResampleError(f"{step.place}: it failed in PyTorch: {error}") from error

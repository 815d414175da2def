"""Every kind of model becomes one thing: an exported program without in-place operators."""

import contextlib
import inspect
import io
import logging
import operator
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from resample_ir.frontend.torch.capture.decisions import Decisions
from resample_ir.frontend.torch.capture.failures import cause_of
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.patches import (
    models_frames_recorded,
    only_relevant_composites,
    symbolic_shape_rules,
    upsampling_kept,
)
from resample_ir.frontend.torch.capture.stopped_gradients import (
    no_grad_results_detached,
    writes_depend_on_layout,
    writes_without_grad,
)
from resample_ir.frontend.torch.capture.tracing import (
    Watcher,
    idle_dropouts_as_aliases,
    with_plain_mappings,
    writes,
)
from resample_ir.frontend.torch.description import WRITE_MEETS_NO_GRAD
from resample_ir.support.errors import ResampleError

_CUSTOM_FUNCTION = (
    "the model calls a torch.autograd.Function or enters inference mode, which tracing cannot follow"
)
_HOOKED_TENSOR = "the model puts a hook on a gradient, or retains one, which tracing cannot follow"

# It makes the traced call, and is given the function and then its arguments.
Caller: TypeAlias = Callable[..., Any]


class LiveTensor(NamedTuple):
    """One that the graph reads from the model in each call."""

    key: str
    tensor: torch.Tensor
    read: Callable[[], Any]
    is_own: bool = True  # a parameter or a buffer, under the name that the model gives it


@dataclass(frozen=True)
class Exported:
    name: str
    program: ExportedProgram
    live: Mapping[str, LiveTensor]  # by the program's name for each
    gradient_refusal: str  # why the program's gradient would not be the model's, if so
    depends_on_layout: bool = False
    decisions: Decisions = field(default_factory=Decisions)
    has_plain_numbers: bool = False  # whether each `int(size)` was fixed, so that a way may serve one size


_tracing = threading.RLock()


def _unlock_in_child() -> None:
    global _tracing
    _tracing = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def one_at_a_time() -> contextlib.AbstractContextManager[Any]:
    """Export changes torch's global state, and so do our shape rules."""
    return _tracing


def export_program(program: ExportedProgram) -> Exported:
    live = {}
    for spec in program.graph_signature.input_specs:
        if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            key = str(spec.target)
            # A buffer that is not persistent is kept among the constants.
            tensors: Any = program.state_dict if key in program.state_dict else program.constants
            live[key] = LiveTensor(key, tensors[key], partial(tensors.__getitem__, key))
    with one_at_a_time(), _quietly(), symbolic_shape_rules(), Modes.current().set_aside():
        refusal = WRITE_MEETS_NO_GRAD if writes_without_grad(program) else ""
        return Exported("program", _functional(program), live, refusal)


def export_function(
    function: Callable[..., Any],
    arguments: tuple[tuple[Any, ...], dict[str, Any]],
    dynamic_shapes: Any,
    modes: Modes,
    live: Sequence[LiveTensor] = (),
    caller: Caller = operator.call,
) -> Exported:
    """`function` may be a module. Export never sees it, and so never swaps its tensors for fake ones."""
    by_name = {f"live_{number}": x for number, x in enumerate(live)}
    dynamic_shapes = _grouped(dynamic_shapes, function, arguments[0])

    def export(watcher: Watcher) -> ExportedProgram:
        root = _root(function, by_name, watcher, modes, caller)
        with modes.autograd(), models_frames_recorded():
            return torch.export.export(root, *arguments, dynamic_shapes=dynamic_shapes, strict=False)

    with one_at_a_time(), _quietly(), symbolic_shape_rules(), modes.set_aside():
        program = export(watcher := Watcher(records_contiguous=True))
        if watcher.recorded and any(map(writes, program.graph.nodes)):
            # A write can tell the clone from the alias that it stands for.
            program = export(Watcher())
        refusal = _gradient_refusal(program, watcher)
        depends_on_layout = watcher.saw_layout or writes_depend_on_layout(program)
        program._guards_code = []  # `describe` reads the guards themselves, and this text may not parse
        program = _functional(program)
    # What TorchScript reads does not pass the watcher, so export has made constants of it.
    constants = [(key, x) for key, x in program.constants.items() if isinstance(x, torch.Tensor)]
    by_name |= {key: x for key, constant in constants for x in live if _is_same(constant, x.tensor)}
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return Exported(name, program, by_name, refusal, depends_on_layout)


def _grouped(shapes: Any, function: Callable[..., Any], positional: Sequence[Any]) -> Any:
    """Export wants one entry for all that `*inputs` takes, where a caller may give one for each argument."""
    kinds = []
    with contextlib.suppress(ValueError):  # a builtin has no signature
        kinds = [x.kind for x in signature_of(function).parameters.values()]
    if not isinstance(shapes, tuple | list) or inspect.Parameter.VAR_POSITIONAL not in kinds:
        return shapes
    start, end = kinds.index(inspect.Parameter.VAR_POSITIONAL), len(positional)
    if not start < end <= len(shapes) or _mirrors(shapes[start], tuple(positional[start:])):
        return shapes
    return (*shapes[:start], tuple(shapes[start:end]), *shapes[end:])


def _mirrors(shapes: Any, argument: Any) -> bool:
    """Whether `shapes` can be the entry of `dynamic_shapes` for `argument`."""
    if isinstance(argument, tuple | list):
        is_as_long = isinstance(shapes, tuple | list) and len(shapes) == len(argument)
        return is_as_long and all(map(_mirrors, shapes, argument))
    if isinstance(shapes, tuple | list):
        return not any(isinstance(axis, tuple | list | dict) for axis in shapes)
    return shapes is None or isinstance(shapes, dict) or not isinstance(argument, torch.Tensor)


def _is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
    return (
        a.dtype is b.dtype
        and a.layout is b.layout is torch.strided
        and a.device == b.device
        and a.is_set_to(b)
    )


def _root(
    function: Callable[..., Any],
    live: Mapping[str, LiveTensor],
    watcher: Watcher,
    modes: Modes,
    caller: Caller,
) -> torch.nn.Module:
    """A module that has the `live` tensors as parameters, and the function's own argument names."""
    root = torch.nn.Module()
    for name, x in live.items():
        root.register_parameter(name, torch.nn.Parameter(x.tensor.detach(), x.tensor.requires_grad))

    def watched(*inputs: Any, **named: Any) -> Any:
        with modes.autocasting(), watcher:
            return watcher.replaced(with_plain_mappings(function(*inputs, **named)))

    def forward(*inputs: Any, **named: Any) -> Any:
        watcher.stand_ins = {id(x.tensor): getattr(root, name) for name, x in live.items()}
        return caller(watched, *inputs, **named)

    with contextlib.suppress(ValueError):  # a builtin has no signature
        vars(forward)["__signature__"] = signature_of(function)
    root.forward = forward
    return root


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function.forward if isinstance(function, torch.nn.Module) else function)


def _gradient_refusal(program: ExportedProgram, watcher: Watcher) -> str:
    if watcher.saw_custom_function or watcher.saw_hook:
        return _CUSTOM_FUNCTION if watcher.saw_custom_function else _HOOKED_TENSOR
    return WRITE_MEETS_NO_GRAD if writes_without_grad(program) else ""


def _functional(program: ExportedProgram) -> ExportedProgram:
    """An empty table removes in-place operators, but does not break resampling into index arithmetic."""
    with (
        upsampling_kept(),
        only_relevant_composites(program),
        idle_dropouts_as_aliases(program),
        no_grad_results_detached(program),
    ):
        functional: ExportedProgram = program.run_decompositions({})
    functional._guards_code = program._guards_code  # which the new program would forget
    return functional


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence export's warnings, logs and partial graphs, and report its failure in a few lines."""
    try:
        with (
            logs_silenced(),
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),
        ):
            yield
    except Exception as error:
        raise ResampleError(f"torch.export cannot trace the model: {cause_of(error)}") from error


@contextlib.contextmanager
def logs_silenced() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(disabled)

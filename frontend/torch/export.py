"""Every kind of model becomes one thing: an exported program without in-place operators."""

import contextlib
import inspect
import io
import logging
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_map

from resample_ir.frontend.torch.description import WRITE_MEETS_NO_GRAD
from resample_ir.frontend.torch.shape_rules import symbolic_shape_rules
from resample_ir.frontend.torch.stopped_gradients import no_grad_results_detached, writes_without_grad
from resample_ir.frontend.torch.tracing import idle_dropouts_as_aliases, traced
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.hosts import requires_grad, to_torch
from resample_ir.ir.names import quote


@dataclass(frozen=True)
class Exported:
    name: str
    program: ExportedProgram
    reader: Callable[[str], Callable[[], Any]]  # for a parameter's or buffer's name, what fetches it
    gradient_refusal: str  # why the program's gradient would not be the model's, if so


_tracing = threading.RLock()


def _unlock_in_child() -> None:
    global _tracing
    _tracing = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def export_model(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Exported:
    with _tracing:  # export changes torch's global state, and so do our shape rules
        return _exported(model, example_inputs, dynamic_shapes)


def _exported(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Exported:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise ResampleError("an exported program has its shapes; give dynamic_shapes to torch.export")
        with _quietly(), symbolic_shape_rules():
            return Exported(
                "program",
                _functional(model),
                lambda key: _program_reader(model, key),
                _gradient_refusal(model),
            )
    if not callable(model):
        raise ResampleError(
            f"expected an nn.Module, a function or an ExportedProgram, not {type(model).__name__}"
        )
    with torch.inference_mode(False):
        arguments, named = _examples(example_inputs)
    module = model if isinstance(model, torch.nn.Module) else _as_module(model)
    # With autograd on, whatever the caller's mode, so that the model's own `no_grad` blocks show.
    with _quietly(), symbolic_shape_rules(), _attributes_restored(module), torch.inference_mode(False):
        program, assigned, has_custom_function, trained = traced(
            lambda: torch.export.export(module, arguments, named, dynamic_shapes=dynamic_shapes, strict=False)
        )
        refusal = _gradient_refusal(program, has_custom_function)
        program = _functional(program)
    if assigned:
        warnings.warn(f"the model assigns self.{assigned[0]}; the graph repeats its first call", stacklevel=5)
    closed_over = trained.keys() - set(map(id, (*module.parameters(), *module.buffers())))
    attributes = (x for part in module.modules() for x in vars(part).values())
    if torch.is_grad_enabled() and (closed_over or any(map(requires_grad, attributes))):
        warnings.warn(
            "a tensor that requires grad is neither an input nor a parameter, so it becomes a constant and "
            "gets no gradient; import the nn.Module that owns it, or import under torch.no_grad()",
            stacklevel=5,
        )
    name = getattr(model, "__name__", type(model).__name__).strip("<>")
    return Exported(name, program, lambda key: _module_reader(module, key), refusal)


def _gradient_refusal(program: ExportedProgram, has_custom_function: bool = False) -> str:
    if has_custom_function:
        return (
            "the model calls a torch.autograd.Function or enters inference mode, which tracing cannot follow"
        )
    return WRITE_MEETS_NO_GRAD if writes_without_grad(program) else ""


def _functional(program: ExportedProgram) -> ExportedProgram:
    """An empty table removes in-place operators, but does not break resampling into index arithmetic."""
    with _upsampling_kept(), idle_dropouts_as_aliases(program), no_grad_results_detached(program):
        functional: ExportedProgram = program.run_decompositions({})
    functional._guards_code = program._guards_code  # which the new program would forget
    return functional


@contextlib.contextmanager
def _upsampling_kept() -> Iterator[None]:
    """Set aside the Python kernels that break up the default overloads, whatever the table says."""
    keys = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)
    names = (name for name in dir(torch._C._nn) if "upsample_" in name)
    saved = {op: dict(op.py_kernels) for op in (getattr(torch.ops.aten, name).default for name in names)}
    # torch lists the ops that have such kernels once for the whole process, and trusts that list.
    composite = torch._export.utils._collect_all_valid_cia_ops_for_aten_namespace()
    listed = composite & saved.keys()
    composite -= listed
    for op in saved:
        for key in keys:
            op.py_kernels.pop(key, None)
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        composite |= listed
        for op, kernels in saved.items():
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()


def _module_reader(module: torch.nn.Module, key: str) -> Callable[[], Any]:
    fetch = attrgetter(key)

    def read() -> Any:
        try:
            return fetch(module)
        except AttributeError:
            raise ResampleError(f"the model no longer has {quote(key)}; import it again") from None

    return read


def _program_reader(program: ExportedProgram, key: str) -> Callable[[], Any]:
    # A buffer that is not persistent is kept among the constants.
    tensors = program.state_dict if key in program.state_dict else program.constants
    return lambda: tensors[key]


def _examples(example_inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional and named arguments."""
    if example_inputs is None:
        raise ResampleError("give example inputs; only an ExportedProgram needs none")
    if isinstance(example_inputs, Mapping):
        return (), tree_map(_example, dict(example_inputs))
    arguments = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    return tree_map(_example, arguments), {}


def _example(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return to_torch(value.copy(order="K"))
    # A new object each time: export takes one tensor that is given twice for a single input.
    if not isinstance(value, torch.Tensor):
        return value
    return value.clone() if value.is_inference() else value.detach()


def _as_module(function: Callable[..., Any]) -> torch.nn.Module:
    """A module whose `forward` has the function's own argument names."""
    module = torch.nn.Module()
    owner = getattr(function, "__self__", None)
    if isinstance(owner, torch.nn.Module):  # a method, which reads its owner's parameters
        for table in ("_parameters", "_buffers", "_non_persistent_buffers_set", "_modules"):
            vars(module)[table] = vars(owner)[table]

    def forward(*inputs: Any, **named: Any) -> Any:
        return function(*inputs, **named)

    with contextlib.suppress(ValueError):  # a builtin has no signature
        vars(forward)["__signature__"] = inspect.signature(function)
    module.forward = forward
    return module


@contextlib.contextmanager
def _attributes_restored(model: torch.nn.Module) -> Iterator[None]:
    """Export runs `forward`, and leaves behind new attributes and writes to plain tensor attributes."""
    saved = [(vars(module), dict(vars(module))) for module in model.modules()]
    for attributes, original in saved:
        # A library may hook the model on its first call, and remember that in an attribute.
        attributes.update(
            {k: x.copy() for k, x in original.items() if k.startswith("_forward_") and isinstance(x, dict)}
        )
        attributes.update({k: x.detach().clone() for k, x in original.items() if type(x) is torch.Tensor})
    try:
        yield
    finally:
        for attributes, original in saved:
            attributes.clear()
            attributes.update(original)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silence export's warnings, logs and partial graphs, and report its failure in a few lines."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    except Exception as error:
        raise ResampleError(f"torch.export cannot trace the model: {_cause(error)}") from error
    finally:
        logging.disable(disabled)


def _cause(error: Exception) -> str:
    """The first line of the message, and the list of violated constraints that may follow it."""
    if type(error).__name__ == "GuardOnDataDependentSymNode":
        return "its control flow or a shape depends on the values in a tensor; use torch.where"
    first, *rest = str(error).strip().splitlines() or [type(error).__name__]
    first = re.sub(r"\s*For more information, run with .*", "", first)
    return "\n".join([first, *(line for line in rest if line.startswith("  - "))])

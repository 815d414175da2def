"""Exporting a model as it is written: with `int(h * scale)`, branches on sizes, and subclasses of tensors."""

import contextlib
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from resample_ir.frontend.torch.capture.decisions import Decisions
from resample_ir.frontend.torch.capture.example import Example, copied, plain, subclass_of
from resample_ir.frontend.torch.capture.export import Caller, Exported, export_function
from resample_ir.frontend.torch.capture.failures import needs_tensor_values, violates_ranges
from resample_ir.frontend.torch.capture.modes import Modes
from resample_ir.frontend.torch.capture.numbers import STAND_INS
from resample_ir.frontend.torch.capture.patches import transforms_as_in_eager
from resample_ir.frontend.torch.capture.picks import Picks
from resample_ir.frontend.torch.capture.rewrites import Rewrites
from resample_ir.frontend.torch.capture.roundings import roundings_as_symbols
from resample_ir.frontend.torch.capture.subclasses import Shells
from resample_ir.frontend.tracing.authors import Author, author_of, calls_seen_by
from resample_ir.frontend.tracing.stand_ins import StandIns
from resample_ir.support.errors import ResampleError


class NarrowedByBranch(ResampleError):  # noqa: N818 (the other ways may cover the rest)
    """The example's way through the model does not serve all that `dynamic_shapes` asks for."""


def export_symbolically(
    export: Callable[[Any, Caller], Exported], example: Example, heeds_grad: bool, modules: Container[str]
) -> Exported:
    """Python's numbers stay symbolic in `modules`, unless the model needs real ones, as a dict's key does."""

    def attempt(modules: Container[str]) -> Exported:
        call = _SymbolicCall(example, modules)
        try:
            with roundings_as_symbols() if modules else contextlib.nullcontext():
                exported = export(_plain_arguments(example, heeds_grad), call)
        except ResampleError as error:
            narrowed = call.decisions.made and violates_ranges(error.__cause__)
            kind = NarrowedByBranch if narrowed else ResampleError
            raise kind(f"{error} (traced at {example.shapes})") from error.__cause__
        return replace(exported, decisions=call.decisions)

    try:
        return attempt(modules)
    except ResampleError as error:
        if modules and not (violates_ranges(error.__cause__) or needs_tensor_values(error.__cause__)):
            with contextlib.suppress(ResampleError):
                return replace(attempt(()), has_plain_numbers=True)
        raise


def export_interface(function: Callable[..., Any], example: Example, dynamic_shapes: Any) -> Exported:
    """The function's inputs, with the names and ranges of `dynamic_shapes` and nothing that narrows them."""
    arguments = _plain_arguments(example, heeds_grad=False)
    return export_function(function, arguments, dynamic_shapes, Modes.current(), (), lambda *_, **__: 0)


def _plain_arguments(example: Example, heeds_grad: bool) -> Any:
    def bare(x: torch.Tensor) -> torch.Tensor:
        return copied(plain(x).detach()).requires_grad_(heeds_grad and x.requires_grad)

    return example.mapped(bare).arguments


class _SymbolicCall:
    def __init__(self, example: Example, modules: Container[str]) -> None:
        self._example, self._modules = example, modules
        self.decisions = Decisions()

    def __call__(self, function: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        self.decisions, shells = Decisions(), Shells()
        with contextlib.ExitStack() as blocks:
            blocks.enter_context(self.decisions.noted())
            blocks.enter_context(transforms_as_in_eager())
            blocks.enter_context(Rewrites())
            picks = blocks.enter_context(Picks())
            if any(map(subclass_of, self._example.leaves)):
                leaves, structure = pytree.tree_flatten((positional, named))
                dressed = map(shells.dressed_as, leaves, self._example.leaves)
                positional, named = pytree.tree_unflatten(dressed, structure)
            blocks.enter_context(shells.in_use())  # the model may make one itself, as `v2.ToImage` does
            if self._modules:
                names = blocks.enter_context(StandIns(STAND_INS, self._is_models))
                blocks.enter_context(calls_seen_by(names.enter))
            results = shells.opened(function(*positional, **named))
        return picks.opened(results)

    def _is_models(self, module: str) -> bool:
        return module in self._modules and author_of(module) in (Author.USER, Author.LIBRARY)

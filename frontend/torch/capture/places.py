"""Where in a model's source something happened."""

import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import FrameType

from resample_ir.frontend.tracing.authors import Author, author_of

_Stack = Sequence[tuple[FrameType, int]]  # each frame with its line, innermost first


def _author(frame: FrameType) -> Author:
    name = str(frame.f_globals.get("__name__"))
    return Author.MACHINERY if name.startswith(("sympy.", "mpmath.")) else author_of(name)


def is_models(frame: FrameType) -> bool:
    return _author(frame) in (Author.USER, Author.LIBRARY)


def torch_function_in(frame: FrameType) -> str:
    """The name of the call into PyTorch that the frame intercepts, if it is a mode's."""
    function = frame.f_locals.get("func") if frame.f_code.co_name == "__torch_function__" else None
    return str(getattr(function, "__name__", ""))


def stack_from(frame: FrameType) -> _Stack:
    """Up to export, beyond which lie the frames of whoever imports the model."""
    stack = []
    for caller, line in traceback.walk_stack(frame):
        if str(caller.f_globals.get("__name__")).startswith("torch.export."):
            break
        stack.append((caller, line))
    return stack


def stack_of(error: BaseException) -> _Stack:
    return list(traceback.walk_tb(error.__traceback__))[::-1]


def place_of(stack: Iterable[tuple[FrameType, int]]) -> str:
    """The user's innermost line, and a library's if that lies further in. Empty if there is neither.

    It may be stored in a graph's messages, so it holds none of the user's folders.
    """
    places: list[str] = []
    for frame, line in stack:
        if _author(frame) is Author.USER:
            return ", in ".join([f"{Path(frame.f_code.co_filename).name}:{line}", *places])
        if not places and is_models(frame):
            places.append(f"{frame.f_code.co_filename.rpartition('-packages/')[2]}:{line}")
    return "".join(places)

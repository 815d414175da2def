"""Why export has failed, in a few lines and in the user's terms."""

import re

from resample_ir.frontend.torch.capture.places import place_of, stack_of, torch_function_in

# By the function that wanted a value, as it is named in the stack.
_WANTED = {
    "__bool__": "it branches on the values in a tensor; use torch.where",
    "__int__ __index__ __float__": (
        "it makes a Python number of a tensor's value; keep it a tensor, or work it out from sizes in Python"
    ),
}
_SHAPE = "a shape depends on the values in a tensor, as after a mask, nonzero or item; use a fixed shape"


def needs_tensor_values(error: BaseException | None) -> bool:
    return type(error).__name__ == "GuardOnDataDependentSymNode"


def violates_ranges(error: BaseException | None) -> bool:
    return str(error).startswith("Constraints violated")


def cause_of(error: Exception) -> str:
    place = place_of(stack_of(error))
    return f"{place}: {_cause(error)}" if place else _cause(error)


def _cause(error: Exception) -> str:
    """The first line of the message, and the list of violated constraints that may follow it."""
    if needs_tensor_values(error):
        names = {torch_function_in(frame) for frame, _ in stack_of(error)}
        return next((cause for keys, cause in _WANTED.items() if names & set(keys.split())), _SHAPE)
    first, *rest = str(error).strip().splitlines() or [type(error).__name__]
    first = re.sub(r"\s*For more information, run with .*", "", first)
    return "\n".join([first, *(line for line in rest if line.startswith("  - "))])

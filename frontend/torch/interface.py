"""What a caller sees of an exported program: the names of its inputs and outputs, and their layout."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from resample_ir.frontend.torch.description import Example, Size

# Where a leaf lies in a nested structure: at each step a position, or else a key or an attribute's name.
Place: TypeAlias = tuple[int | str, ...]


def input_names(
    placeholders: Sequence[str],
    places: Sequence[Place],
    arguments: Sequence[str] | None,
    param_keys: Iterable[str],
) -> dict[str, str]:
    """The user's name for each placeholder, from its place in `(args, kwargs)`.

    `batch["image"]` is `batch_image`.
    """
    names, taken = {}, set(param_keys)
    for placeholder, (group, *steps) in zip(placeholders, places, strict=True):
        if group == 0:  # positional, so the first step is a position
            steps = [arguments[int(steps[0])], *steps[1:]] if arguments else [placeholder]
        name = "_".join(map(str, steps))
        while name in taken:
            name += "_"
        taken.add(name)
        names[placeholder] = name
    return names


def output_names(places: Sequence[Place]) -> list[str] | None:
    """A name for each flattened result, if the model gives keys to any."""
    if all(isinstance(step, int) for place in places for step in place):
        return None
    return [".".join(map(str, place)) for place in places]


def example_sizes(sizes: Sequence[int | Size]) -> tuple[int, ...] | None:
    """Lengths or strides as they were in the example, if the program remembers."""
    hints = [size.hint if isinstance(size, Size) else size for size in sizes]
    known = tuple(hint for hint in hints if hint is not None)
    return known if len(known) == len(hints) else None


def memory_order(example: Example) -> tuple[int, ...] | None:
    """The axes from outermost to innermost, unless that is C order."""
    shape, strides = example_sizes(example.shape), example_sizes(example.strides)
    if shape is None or strides is None:
        return None
    # The stride of a broadcast axis, or of one with a single element, says nothing: it stays in place.
    telling = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis] > 0]
    moved = dict(zip(telling, sorted(telling, key=lambda axis: -strides[axis]), strict=True))
    order = tuple(moved.get(axis, axis) for axis in range(len(shape)))
    return None if order == tuple(range(len(shape))) else order

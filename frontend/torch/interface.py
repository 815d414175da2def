"""What a caller sees of an exported program: the names of its inputs and outputs, and their layout."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree


def _paths(spec: Any) -> list[tuple[Any, ...]]:
    """Where each leaf of a flattened structure lies in it."""
    structure = pytree.tree_unflatten(range(spec.num_leaves), spec)
    return [path for path, _ in pytree.tree_leaves_with_path(structure)]


def _words(path: Sequence[Any]) -> list[str]:
    """The index, key or attribute name at each step."""
    return [str(getattr(step, fields(step)[0].name)) for step in path]


def input_names(program: ExportedProgram) -> dict[str, str]:
    """The user's name for each placeholder that is an argument. `batch["image"]` is `batch_image`."""
    specs = program.graph_signature.input_specs
    placeholders = [spec.arg.name for spec in specs if spec.kind is InputKind.USER_INPUT]
    signature = program.module_call_graph[0].signature
    arguments = signature.forward_arg_names if signature else None
    taken = {spec.target for spec in specs if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER)}
    names = {}
    for placeholder, (group, *path) in zip(placeholders, _paths(program.call_spec.in_spec), strict=True):
        words = _words(path)
        if group.idx == 0:  # positional, so the first word is a position
            words = [arguments[int(words[0])], *words[1:]] if arguments else [placeholder]
        name = "_".join(words)
        while name in taken:
            name += "_"
        taken.add(name)
        names[placeholder] = name
    return names


def output_names(program: ExportedProgram) -> list[str] | None:
    """A name for each flattened result, if the model gives keys to any."""
    paths = _paths(program.call_spec.out_spec)
    if all(isinstance(step, pytree.SequenceKey) for path in paths for step in path):
        return None
    return [".".join(_words(path)) for path in paths]


def example_sizes(sizes: Sequence[Any]) -> tuple[int, ...] | None:
    """Lengths or strides as they were in the example, if the program remembers."""
    hints = tuple(size.node.hint if isinstance(size, torch.SymInt) else size for size in sizes)
    return None if None in hints else tuple(map(int, hints))


def memory_order(example: torch.Tensor) -> tuple[int, ...] | None:
    """The axes from outermost to innermost, unless that is C order."""
    shape, strides = example_sizes(example.shape), example_sizes(example.stride())
    if shape is None or strides is None:
        return None
    # The stride of a broadcast axis, or of one with a single element, says nothing: it stays in place.
    telling = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis] > 0]
    moved = dict(zip(telling, sorted(telling, key=lambda axis: -strides[axis]), strict=True))
    order = tuple(moved.get(axis, axis) for axis in range(len(shape)))
    return None if order == tuple(range(len(shape))) else order

"""Random data for the inputs that a benchmark is not given."""

from collections.abc import Mapping, Sequence

import numpy as np

from resample_ir.ir.expr import Bindings, Symbol, substitute
from resample_ir.ir.graph import Graph, Input, Value
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Bounded, Pointwise
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.views import View
from resample_ir.ir.specialize import shape_elements
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.support.errors import ResampleError, located

_SEED = 0


def random_inputs(
    graph: Graph, given: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, Array]:
    """An array for each input that is not in `given`. It is the same on every run."""
    for name in shapes.keys() & given.keys():
        raise ResampleError(f"--shape: input {quote(name)} has data already, and that sets its shape")
    known = {**shapes, **{name: array.shape for name, array in given.items()}}
    bindings: Bindings = {
        dim: length
        for value in graph.inputs
        for dim, length in zip(value.shape, known.get(value.name, ()), strict=False)
        if isinstance(dim, Symbol)
    }
    shape_setters, positions = {x.input for x in shape_elements(graph)}, position_inputs(graph)
    generator, arrays = np.random.default_rng(_SEED), {}
    for value in (value for value in graph.inputs if value.name not in given):
        with located(f"input {quote(value.name)}"):
            if value.is_opaque:
                raise ResampleError(f"it is {value.type}, so it cannot be random; give a file")
            if value.name in shape_setters:
                raise ResampleError("its values set shapes, so they cannot be random; give --value or a file")
            if value.name in positions and value.dtype.numpy.kind in "iu":
                raise ResampleError("it holds indices, so it cannot be random; give a file or --value")
            shape = shapes[value.name] if value.name in shapes else _default_shape(value, bindings)
            arrays[value.name] = _random_array(generator, value, shape)
    return arrays


def position_inputs(graph: Graph) -> set[str]:
    """The inputs that say where other data is read or written: indices, grids, flows and matrices."""
    found: set[str] = set()
    _trace(graph, [{value.name} for value in graph.inputs], found)
    return found


def _trace(graph: Graph, inputs: Sequence[set[str]], found: set[str]) -> list[set[str]]:
    """Add the inputs that reach a position to `found`, and return those that reach each output."""
    sources: dict[Value, set[str]] = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands, carried = [sources[operand] for operand in node.operands], set[str]()
        match node.op:
            case Kernel(body):
                sources.update(zip(node.results, _trace(body, operands, found), strict=True))
                continue
            case Bounded():
                found.update(operands[0])
            case Sampler() | Scatter():
                found.update(*operands[1:])
            case Pointwise() | View() | Pad() | Concat():
                carried.update(*operands)
            # Positions that an argmax finds are valid whatever the data is.
            case Separable() if node.result.dtype is not DType.I64:
                carried.update(*operands)
        sources.update(dict.fromkeys(node.results, carried))
    return [sources[output] for output in graph.outputs]


def _default_shape(value: Input, bindings: Bindings) -> tuple[int, ...]:
    """Lengths that are fixed, or shared with a known input, come before the example's."""
    shape = []
    for axis, dim in enumerate(value.usual or value.shape):
        if isinstance(length := substitute(dim, bindings), int):
            shape.append(length)
        elif value.example is not None:
            shape.append(value.example[axis])
        else:
            raise ResampleError(f"the model leaves its sizes open, as {value.type}; give --shape or a file")
    return tuple(shape)


def _random_array(generator: np.random.Generator, value: Input, shape: tuple[int, ...]) -> Array:
    """Numbers are positive, so that a division, root or logarithm meets nothing unusual."""
    dtype = value.dtype
    order = value.order if value.order and len(shape) == value.rank else tuple(range(len(shape)))
    stored = [shape[axis] for axis in order]
    data: Array
    try:
        if dtype.is_float:
            data = generator.uniform(2**-8, 1, stored)
        else:
            low, high = (0, 1) if dtype is DType.BOOL else (1, min(int(dtype.limits[1]), 255))
            data = generator.integers(low, high, stored, np.uint8, endpoint=True)
        return np.asarray(data, dtype.numpy).transpose(np.argsort(order))
    except (ValueError, OverflowError, MemoryError):
        raise ResampleError(f"there is not enough memory for shape {format_shape(shape)}") from None

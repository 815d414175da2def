"""Reading and writing through tensors of indices."""

import math

from resample_ir.frontend.common import gathers, scatters
from resample_ir.frontend.common.elements import MOST_ELEMENTS, Elements
from resample_ir.frontend.onnx.node import Converter, OnnxNode, require_shape
from resample_ir.ir.emitter import Emitter, normalize_axis
from resample_ir.ir.graph import Value
from resample_ir.support.errors import ResampleError


def _gather(emit: Emitter, node: OnnxNode) -> Value:
    x, indices = node.operand(0), node.operand("indices")
    axis = normalize_axis(node.attribute("axis"), x.rank)
    # Shape arithmetic sees through slices, but not through a table or a gather.
    may_be_sizes = (x.rank == 1 or emit.known(indices) is not None) and _are_numbers(emit, x, MOST_ELEMENTS)
    most = MOST_ELEMENTS if may_be_sizes else gathers.MOST_COMPONENTS
    if not (indices.dtype.is_float or _are_numbers(emit, indices, most)):
        return gathers.index(emit, x, {axis: indices}, axis)
    taken = gathers.take_by_slices(emit, x, axis, node.integers("indices"))
    return emit.reshape(taken, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def _are_numbers(emit: Emitter, x: Value, most: int) -> bool:
    """Whether a plan knows them all. A trial of its own, since the importer's would fix the params it met."""
    return x.type.is_fixed and math.prod(x.type.sizes) <= most and Elements(emit).of(x) is not None


def _gather_elements(emit: Emitter, node: OnnxNode) -> Value:
    x, indices = node.operands()
    return gathers.gather_elements(
        emit, x, normalize_axis(node.attribute("axis"), x.rank), indices, wraps=True
    )


def _components(emit: Emitter, x: Value, indices: Value, first_axis: int) -> dict[int, Value]:
    """The index for each axis, from a tensor that holds them along its last."""
    count = indices.shape[-1] if indices.rank > first_axis >= 0 else 0
    if not (isinstance(count, int) and 1 <= count <= x.rank - first_axis):
        raise ResampleError(f"the last axis of {indices.type} must have a fixed length that fits {x.type}")
    return {first_axis + k: emit.select(indices, -1, k) for k in range(count)}


def _gather_nd(emit: Emitter, node: OnnxNode) -> Value:
    batch_axes, (x, indices) = node.attribute("batch_dims", 0), node.operands()
    components = _components(emit, x, indices, batch_axes)
    require_shape(emit, "indices", indices, [*x.shape[:batch_axes], *[None] * (indices.rank - batch_axes)])
    batch = {n: emit.counting(x.shape[n], indices.rank - n - 2) for n in range(batch_axes)}
    return gathers.index(emit, x, batch | components, 0)


def _check_overwrites(node: OnnxNode) -> None:
    if (reduction := node.attribute("reduction", "none")) != "none":
        raise ResampleError(f'only reduction "none" is compiled, not "{reduction}"')


def _scatter_elements(emit: Emitter, node: OnnxNode) -> Value:
    _check_overwrites(node)
    x, indices, updates = node.operands()
    require_shape(emit, "updates", updates, indices.shape)
    axis = normalize_axis(node.attribute("axis"), x.rank)
    return scatters.scatter_elements(emit, x, axis, indices, updates, wraps=True)


def _scatter_nd(emit: Emitter, node: OnnxNode) -> Value:
    _check_overwrites(node)
    x, indices, updates = node.operands()
    components = _components(emit, x, indices, 0)
    require_shape(emit, "updates", updates, [*indices.shape[:-1], *x.shape[len(components) :]])
    return scatters.put(emit, x, components, 0, updates)


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
}

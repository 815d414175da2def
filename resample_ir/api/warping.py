"""`warp`, and its cache of compiled modules."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np

from resample_ir.api.arrays import (
    Runner,
    check_place_of_out,
    is_plain_cuda_tensor,
    new_module,
    outline,
    threads_for,
    traced_runner,
    with_leading_axes,
)
from resample_ir.api.familiar_warps import FamiliarCudaWarp, FamiliarWarp
from resample_ir.api.fills import Fill, checked_fill, colour_axis, plain_fill
from resample_ir.api.spelling import are_plain, spelled
from resample_ir.api.stand_ins import Retyped, has_foreign_type, is_pil_image
from resample_ir.api.warp_arguments import (
    added_axes,
    check_field,
    checked_axes,
    checked_filter,
    checked_sampling,
    checked_size,
    matrix_kind,
    matrix_reaches,
    missing_axes,
    only_one,
    plain_matrix,
    transform_numbers,
    unread_reach,
)
from resample_ir.frontend.common.channels_last import axes_needed, looks_channels_last
from resample_ir.frontend.numpy.traced import tracer_of
from resample_ir.frontend.presets.warp import (
    Transform,
    Warp,
    colour_dtype,
    coordinate_dtype,
    fill_dtype,
    has_infinite_fill,
    warp_graph,
)
from resample_ir.ir.indexing import Border
from resample_ir.ir.tables.recipes import Filter
from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.runtime.arguments import tracked_out_error
from resample_ir.runtime.module import Module
from resample_ir.runtime.torch_types import to_torch_dtype
from resample_ir.runtime.tracers import one_step_for_dynamo, refuse_traced_out
from resample_ir.runtime.tracers.arguments import Lengths, constant, for_checking
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import (
    is_being_traced,
    is_dask_array,
    is_differentiated,
    is_on_device,
    is_torch,
)
from resample_ir.support.recent import Recent

_MOST_MODULES = 64
_familiar: Recent[FamiliarWarp] = Recent(_MOST_MODULES)


@one_step_for_dynamo
def warp(
    x: Any,
    matrix: Any = None,
    *,
    flow: Any = None,
    grid: Any = None,
    size: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    mode: str = "linear",
    padding: str = "constant",
    fill: float | Sequence[float] = 0,
    out: Any = None,
    threads: int | None = None,
) -> Any:
    """Sample `x`, an array, a tensor or a PIL image, where exactly one of `matrix`, `flow` and `grid` says.

    Each maps output positions to input positions, in pixels with centres at integers, ordered (x, y[, z]).
    `axes` are the ([z,] y, x) axes of `x`, and `size` is the result's lengths on them. They default
    to the last two, but an array that looks channels-last needs them, such as (0, 1) for HWC.

    A matrix is affine (2x3, or 3x4 on three axes) or perspective (3x3, 4x4). A grid holds positions, and
    a flow displacements, with shape [*size, len(axes)]. Any further axes in front are a batch: they pair
    with the first axes of `x`, where length 1 serves all. A grid may also have fewer axes, as a list of
    points or a slice through a volume has. The result then lacks the first of `axes`.

    `mode` is nearest, linear, cubic or spline, which is scipy's order 3. `padding` is constant (`fill`),
    border, reflect (about the centres of the end pixels), symmetric (about their outer edges) or wrap.
    `fill` is one number, or a colour with one for each channel, which are on the last axis not warped.

    `out` takes a dense array to write the result to, and is returned. `threads` defaults to the cores that
    the process may use.

    A CUDA tensor or a CuPy array is warped on its GPU, by a transform that is there or on the host.
    A Dask array takes a matrix and gives a lazy one, whose tasks default to one thread.
    """
    key: Hashable = None
    if type(x) is type(matrix) is np.ndarray and flow is grid is out is None:
        key, given = (
            (x.ndim, x.dtype, matrix.dtype, matrix.shape, spelled(axes, mode, padding, fill, threads)),
            matrix,
        )
    elif out is None and is_plain_cuda_tensor(x):
        key, given = _cuda_form(x, (matrix, flow, grid), spelled(size, axes, mode, padding, fill, threads))
    if key and (familiar := _familiar.get(key)) and (result := familiar.run(x, given, size)) is not None:
        return result
    with located("warp"):
        name, given = only_one(matrix=matrix, flow=flow, grid=grid)
        if tracer := tracer_of(x, given, size, axes, fill, out):
            from resample_ir.api.jit_warps import traced_warp

            return traced_warp(tracer, x, name, given, size, axes, mode, padding, fill, out, threads)
        if is_dask_array(x):
            from resample_ir.api.chunked.warping import chunked_warp

            return chunked_warp(x, name, given, size, axes, mode, padding, fill, out, threads)
        with located("x"):
            needs_stand_in = is_pil_image(x) or has_foreign_type(x)
    if needs_stand_in:
        others = {name: given, "size": size, "padding": padding, "threads": threads}
        return _through_stand_in(x, axes, mode, fill, out, others)
    with located("warp"):
        if isinstance(fill, list | tuple) and any(map(is_differentiated, fill)):
            raise ResampleError("fill: autograd follows a tensor in it; give one tensor for the whole colour")
        is_traced = is_being_traced() and any(map(is_torch, (x, given, fill)))
        if not is_torch(x):
            _refuse_followed({name: given, "fill": fill}, is_traced, "x is not a tensor; make it one")
        if is_torch(fill) and (is_traced or is_differentiated(fill)):
            options = {"size": size, "axes": axes, "mode": mode, "padding": padding, "threads": threads}
            return _with_fill_as_data(x, fill, {name: given, **options}, out, is_traced)
        module, added, inputs = prepared(x, name, given, size, axes, mode, padding, fill, threads, is_traced)
        check_place_of_out(out, x)
        if key and not added and are_plain(axes, mode, padding, fill, threads, size if is_torch(x) else None):
            familiar = (FamiliarCudaWarp if is_torch(x) else FamiliarWarp)(cast(Module, module), axes, inputs)
            if is_torch(given) or (given.ndim == 2 and familiar.lengths(x, given, size)):
                _familiar.add(key, familiar)
        return module(with_leading_axes(x, added), *inputs, out=out)


def _cuda_form(x: Any, transforms: tuple[Any, Any, Any], options: bytes | None) -> tuple[Any, Any]:
    """All that decides which module a call gets, if its transform is a usual one. And that transform."""
    match [(number, given) for number, given in enumerate(transforms) if given is not None]:
        case [(number, given)] if (number == 0 and type(given) is np.ndarray) or is_plain_cuda_tensor(given):
            return (x.shape, x.dtype, number, type(given), given.dtype, given.shape, options), given
    return None, None


def _through_stand_in(x: Any, axes: Any, mode: Any, fill: Any, out: Any, others: dict[str, Any]) -> Any:
    stand_in: Pixels | Retyped
    with located("warp"):
        _refuse_followed({"fill": fill}, False, "x has no gradients; detach it")
        blends = mode != "nearest"
        if is_pil_image(x):
            from resample_ir.api.pil_images import PLANE, Pixels

            stand_in = Pixels(x, out, premultiplies=blends)
            with located("axes"):
                stand_in.check_axes(
                    axes := PLANE if axes is None else checked_axes(axes, stand_in.array.ndim)
                )
            with located("mode"):
                checked_filter(mode, DType.U8, 2)
            mode = mode if stand_in.may_blend else "nearest"
        else:
            stand_in = Retyped(x, blends, out)
            axes = (-2, -1) if axes is None and is_torch(x) else axes  # only arrays can look channels-last
        with located("fill"):
            fill = stand_in.fill(plain_fill(fill))
    result = warp(stand_in.array, axes=axes, mode=mode, fill=fill, **others)
    with located("warp"):
        return stand_in.restored(result)


def prepared(
    x: Any,
    name: str,
    given: Any,
    size: Any,
    axes: Any,
    mode: Any,
    padding: Any,
    fill: Any,
    threads: Any,
    is_traced: bool,
) -> tuple[Runner, int, Sequence[Any]]:
    """What does this warp, how many axes `x` gains in front, and the inputs after `x`."""
    with located("x"):
        image = outline(x, is_traced)
        dtype, on_device = DType.of(image.dtype), is_on_device(x)
    if axes is None and not is_torch(x) and looks_channels_last(image.shape):
        raise axes_needed(image.shape, 2)
    axes, filter, border = checked_sampling(axes, mode, padding, dtype, image.ndim)
    with located("size"):
        given_size = None if size is None else checked_size(size, len(axes), is_traced)
    with located("fill"):
        fill = checked_fill(constant(fill) if is_traced else fill, dtype, border)
        channels = colour_axis(len(fill), image.shape, axes) if isinstance(fill, tuple) else None
    with located(name):
        values, source = (
            transform_numbers(given, on_device, is_traced),
            tuple(image.shape[axis] for axis in axes),
        )
        lengths = given_size or source
        if name == "matrix":
            transform, batch = matrix_kind(values, len(axes)), values.shape[:-2]
            reaches = matrix_reaches(values, lengths, border)
        else:
            transform, batch = Transform(name), values.shape[: -1 - len(axes)]
            check_field(transform, values, len(axes), lengths if transform is Transform.FLOW else given_size)
            reaches = [unread_reach(values, border)]
        precision = coordinate_dtype(dtype, filter, (*reaches, *source, *lengths))
        values = plain_matrix(values, precision) if name == "matrix" else values
        added = added_axes(image.shape[: min(axes)], batch)
    paired, transform_dtype = tuple(axis + added for axis in axes), DType.of(values.dtype)
    recipe = Warp(
        dtype,
        image.ndim + added,
        paired,
        transform,
        transform_dtype,
        precision,
        len(batch),
        filter,
        border,
        None,
        None if channels is None else channels + added,
        missing_axes(transform, values.ndim, len(axes)),
    )
    has_gradients = is_differentiated(x) or is_differentiated(given)
    recipe = recipe._replace(fill=_constant_fill(recipe, fill, is_traced, has_gradients))
    threads = threads_for(threads, on_device, is_traced)
    if is_torch(given) and (is_traced or has_gradients):
        # The tensor itself, in the type of the array that was checked.
        values = given.to(to_torch_dtype(transform_dtype))
    if is_traced:
        module = traced_runner(warp_graph(recipe), threads)
        sizes: Any = Lengths([x.shape[axis] for axis in axes] if size is None else size)
    else:
        module, sizes = compiled_warp(recipe, on_device, threads), np.array(lengths)
    inputs = [values, sizes] if transform.is_matrix else [values]
    return module, added, inputs if recipe.fill is not None else [*inputs, _fill_input(fill, recipe)]


def _constant_fill(recipe: Warp, fill: Fill, is_traced: bool, has_gradients: bool) -> float | None:
    """The fill, if it is to be compiled in. A constant of zero spares the backward pass the fill's share."""
    if isinstance(fill, tuple):
        return None
    is_constant = is_traced or recipe.border is not Border.CONSTANT or (fill == 0 and has_gradients)
    return fill if is_constant or has_infinite_fill(recipe.filter, recipe.coordinate_dtype, fill) else None


def _fill_input(fill: Fill, recipe: Warp) -> Array:
    if isinstance(fill, tuple):
        return np.stack([colour_dtype(recipe).scalar(number) for number in fill])
    number = recipe.dtype.scalar(fill) if recipe.filter is Filter.NEAREST else fill
    return np.array([number], fill_dtype(recipe.dtype).numpy)


def _with_fill_as_data(x: Any, fill: Any, arguments: dict[str, Any], out: Any, is_traced: bool) -> Any:
    """A fill that autograd or a tracer follows is added by its share of each pixel."""
    if is_traced:
        refuse_traced_out(out)
    elif out is not None:
        raise tracked_out_error("fill")
    with located("fill"):
        if not x.is_floating_point():
            _refuse_followed({"it": fill}, True, "x holds integers; give a Python number")
        if fill.ndim > 1:
            shape = format_shape(fill.shape)
            raise ResampleError(f"expected one number, or one for each channel, not shape {shape}")
    share = warp(x.new_zeros(()).expand(x.shape), fill=1, **arguments)
    if fill.ndim and (count := for_checking(fill.shape[0])) != 1:
        with located("fill"):
            axes = checked_axes(arguments["axes"], x.ndim)
            axis = colour_axis(count, outline(x, is_traced).shape, axes)
        missing = axes[: max(x.ndim - share.ndim, 0)]
        fill = fill.reshape(-1, *[1 for later in range(axis + 1, x.ndim) if later not in missing])
    # An infinite fill must not reach the pixels that have no share of it.
    return warp(x, **arguments) + sys.modules["torch"].where(share != 0, fill.to(x), 0) * share


def _refuse_followed(arguments: Mapping[str, Any], is_traced: bool, cause: str) -> None:
    for name, value in arguments.items():
        if is_differentiated(value) or (is_traced and is_torch(value)):
            raise ResampleError(f"{name} is a tensor that autograd or a tracer follows, but {cause}")


@lru_cache(maxsize=_MOST_MODULES)
def compiled_warp(recipe: Warp, on_device: bool, threads: int | None) -> Module:
    return new_module(warp_graph(recipe), on_device, threads)

"""PyTorch's preset. Its rules are read off the nodes that the PyTorch importer makes."""

from collections.abc import Sequence
from dataclasses import replace

from resample_ir.frontend.presets.library import EITHER, Extent, Flags, Library, Sampling
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import floor
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Arith, Axis, Coord, Edge, Filter
from resample_ir.ir.types import DType, TensorType

_NEAREST_OPERATORS = {"nearest": "upsample_nearest", "nearest-exact": "_upsample_nearest_exact"}
# By mode and antialias.
_FILTER_OPERATORS = {
    ("linear", False): "upsample_bilinear2d",
    ("linear", True): "_upsample_bilinear2d_aa",
    ("cubic", False): "upsample_bicubic2d",
    ("cubic", True): "_upsample_bicubic2d_aa",
    ("lanczos", True): "_upsample_lanczos2d_aa",
}
_ONE_ROW = Extent(axis=-1, length=1, size=1)


def _node(sampling: Sampling, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    if sampling.mode in _NEAREST_OPERATORS:
        return _nearest(_NEAREST_OPERATORS[sampling.mode], dtype, extents)
    if sampling.mode == "area":
        axes = tuple(Axis(e.axis, e.size, e.ratio, Coord.HALF_PIXEL) for e in extents)
        return Interpolate(Filter.AREA, axes=axes)
    if sampling.mode in ("box", "hamming"):  # Pillow's filters, placed as PyTorch places its others
        axes = tuple(
            Axis(e.axis, e.size, e.scale, Coord.HALF_PIXEL, Arith.F64, copy=e.keeps_length) for e in extents
        )
        return Interpolate(Filter(sampling.mode), antialias=True, edge=Edge.RENORMALIZE, axes=axes)
    operator = _FILTER_OPERATORS[sampling.mode, sampling.antialias]
    wide = DType.F64 if dtype.itemsize > 2 and dtype is not DType.F32 else DType.F32
    if len(extents) == 2:
        return _imported(operator, dtype if dtype is DType.U8 else wide, extents, sampling.align_corners)
    # A float axis is filtered alike whatever the others do, so the 2-D rules serve any number.
    return _joined([_imported(operator, wide, [_ONE_ROW, e], sampling.align_corners) for e in extents])


def _nearest(operator: str, dtype: DType, extents: Sequence[Extent]) -> Interpolate:
    indexed_as = DType.F64 if dtype is DType.F64 else DType.F32
    if len(extents) == 2:
        return _imported(f"{operator}2d", indexed_as, extents)
    return _joined([_imported(f"{operator}1d", indexed_as, [extent]) for extent in extents])


def _imported(operator: str, dtype: DType, extents: Sequence[Extent], *flags: bool) -> Interpolate:
    """The node that `operator` becomes on a stand-in tensor, moved to the axes of `extents`."""
    from resample_ir.frontend.torch.aten import resize, table  # noqa: F401  # it fills the table

    emit = Emitter()
    x = emit.input("x", TensorType(dtype, (1, 1, *(e.length for e in extents))))
    sizes, factors = [e.size for e in extents], [e.factor for e in extents]
    y = table.convert(emit, f"aten.{operator}.vec", [x, sizes, *flags, factors], {})
    if y is x:
        return Interpolate(Filter.NEAREST, axes=())
    op = emit.producers[y].op
    assert isinstance(op, Interpolate)
    return replace(op, axes=tuple(replace(axis, axis=extents[axis.axis - 2].axis) for axis in op.axes))


def _joined(nodes: Sequence[Interpolate]) -> Interpolate:
    recipe = next((node for node in nodes if node.axes), nodes[0])
    return replace(recipe, axes=tuple(axis for node in nodes for axis in node.axes))


TORCH = Library(
    modes={
        "nearest": Flags(),
        "nearest-exact": Flags(),
        "linear": Flags(antialias=EITHER, align_corners=EITHER),
        "cubic": Flags(antialias=EITHER, align_corners=EITHER),
        "lanczos": Flags(antialias=(True,)),
        "area": Flags(),
        "box": Flags(antialias=(True,)),
        "hamming": Flags(antialias=(True,)),
    },
    scaled_length=lambda length, factor: floor(length * factor),
    node=_node,
)

"""torchvision's `roi_align` and `roi_pool`."""

from resample_ir.frontend.common import rois
from resample_ir.frontend.torch.aten.creation import detach
from resample_ir.frontend.torch.aten.table import registers
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.views import Contiguous
from resample_ir.ir.tables.recipes import Combine
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


@registers("torchvision.roi_align.default")
def roi_align(
    emit: Emitter, x: Value, boxes: Value, scale: float, height: Dim, width: Dim, samples: int, aligned: bool
) -> Value:
    regions = _regions(emit, x, boxes, scale)
    y = rois.roi_align(emit, regions, (height, width), max(samples, 0), aligned, Combine.SUM)
    return _stored(emit, y, x.dtype)


@registers("torchvision.roi_pool.default")
def roi_pool(emit: Emitter, x: Value, boxes: Value, scale: float, height: Dim, width: Dim) -> list[Value]:
    if x.dtype.computed_as is not x.dtype:
        raise ResampleError(f"torchvision rounds the borders of its bins to {x.dtype}")
    regions = _regions(emit, x, boxes, scale)
    return [
        _stored(emit, rois.roi_pool(emit, regions, (height, width), combine), dtype)
        for combine, dtype in ((Combine.MAX, x.dtype), (Combine.ARGMAX, DType.I32))
    ]


def _regions(emit: Emitter, x: Value, boxes: Value, scale: float) -> rois.Rois:
    """Each box starts with the number of its image. torchvision gives the boxes no gradient."""
    if x.rank != 4 or boxes.rank != 2:
        raise ResampleError(f"it takes a batch of images and a list of boxes, not {x.type} and {boxes.type}")
    emit.require(equal(boxes.shape[1], 5), "a box must have the number of its image and four coordinates")
    boxes = detach(emit, boxes)
    return rois.Rois.of(emit, x, emit.select(boxes, 1, 0), emit.slice(boxes, 1, 1, 5), scale)


def _stored(emit: Emitter, y: Value, dtype: DType) -> Value:
    return emit.add(Contiguous(), emit.cast(y, dtype))

"""`resize` of a Dask array. Its axes are independent, so each is planned by itself."""

from functools import cache
from typing import Any

import numpy as np

from resample_ir.api.chunked.sizes import Footprint, chunk_shape, covered
from resample_ir.api.chunked.sources import Source, check_chunks
from resample_ir.api.chunked.tasks import ChunkedCall, Placed, refuse_out, stand_in_for
from resample_ir.api.chunked.windows import Run, Windows
from resample_ir.api.resizing import numbers_as_inputs, resize_graph, suited_to
from resample_ir.frontend.presets.resize import Request, sampling_of
from resample_ir.ir.types import DType


def chunked_resize(x: Any, request: Request, out: Any, threads: Any) -> Any:
    refuse_out(out)
    check_chunks(x)
    blends = sampling_of(request).blends
    dtype = DType.of(stand_in_for(x, blends).array.dtype)
    request, numbers = numbers_as_inputs(suited_to(request, dtype, x.shape, is_tensor=False), x.ndim)
    call = ChunkedCall(Source(x), resize_graph(request, dtype, x.ndim), numbers, blends, threads)
    if 0 in call.shape:
        return call.empty()
    footprint, place, axes = _footprint(call.windows), cache(call.windows.place), range(x.ndim)
    # The result's chunks start out as the images of the source's, so that an exact factor keeps them aligned.
    shape = chunk_shape(call, footprint, covered(call, footprint) / footprint.slopes.diagonal())
    return call.lazy(shape, lambda chunks: [Placed(list(map(place, axes, chunk))) for chunk in chunks])


def _footprint(windows: Windows) -> Footprint:
    slopes, reach = [], []
    for axis, size in enumerate(windows.result_shape):
        one, every = (windows.place(axis, run).window.size for run in (Run(size // 2, 1), Run(0, size)))
        slopes.append(every / size)
        reach.append(one)
    return Footprint(np.diag(slopes), np.array(reach))

"""Element types as torch names them. It is in use already, so it is not imported here."""

import sys
from functools import cache
from typing import Any

import numpy as np

from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError


@cache
def to_torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.long_name)


@cache
def from_torch_dtype(given: Any) -> np.dtype[Any]:
    for dtype in DType:
        if to_torch_dtype(dtype) is given:
            return dtype.numpy
    raise ResampleError(f"type {given} is not supported; use {', '.join(x.long_name for x in DType)}")

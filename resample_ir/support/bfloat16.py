"""NumPy's bfloat16, which comes from ml_dtypes. That is slow to import, so only a bf16 array may cause it."""

import sys
from functools import cache
from typing import Any

import numpy as np


@cache
def bfloat16() -> np.dtype[Any]:
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """No array can have that type before ml_dtypes has been imported."""
    return dtype.type is getattr(sys.modules.get("ml_dtypes"), "bfloat16", None)

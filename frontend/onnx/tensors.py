"""ONNX's element types and stored tensors."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from resample_ir.ir.types import Array, DType, format_shape
from resample_ir.support.errors import ResampleError

TYPE_CODES: dict[DType, int] = {dtype: helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType}
_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}


def type_name(code: int) -> str:
    """ONNX's name for an element type, as its textual syntax spells it."""
    known = code in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(code)).lower() if known else str(code)


def element_type(code: int) -> DType:
    if code not in _DTYPES:
        raise ResampleError(
            f"type {type_name(code)} is not supported; use {', '.join(map(type_name, _DTYPES))}"
        )
    return _DTYPES[code]


def to_array(tensor: TensorProto) -> Array:
    dtype = element_type(tensor.data_type)
    if tensor.data_location == TensorProto.EXTERNAL:
        raise ResampleError("its external data has not been read; open the model by its path, with load")
    if min(tensor.dims, default=0) < 0:
        raise ResampleError(f"its shape {format_shape(tensor.dims)} has a negative length")
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise ResampleError(f"its data is not that of {dtype}{format_shape(tensor.dims)}: {error}") from None


def converted(array: Array, dtype: DType) -> Array:
    """`array` as `dtype`. A float type rounds the numbers; any other type must hold them."""
    with np.errstate(all="ignore"):
        result = array.astype(dtype.numpy)
    if not dtype.is_float and (changed := array[result != array]).size:
        raise ResampleError(f"{changed.item(0)} is not a value of type {dtype}")
    return result

"""Typing the bare numbers of a hand-written graph, each time that one is used."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import defs

from resample_ir.frontend.onnx.tensors import TYPE_CODES, converted, type_name
from resample_ir.ir.graph import Value
from resample_ir.ir.types import Array, DType


def default_type(literal: Array) -> DType:
    """The type where no use decides. It is the same for 2 and 2.0, since JSON does not tell them apart."""
    if literal.dtype == np.bool_:
        return DType.BOOL
    too_long = literal.dtype.kind == "i" and (converted(literal, DType.F32).astype(object) != literal).any()
    return DType.I64 if too_long else DType.F32


def operand_type(schema: defs.OpSchema, position: int, literal: Array, typed: Mapping[int, Value]) -> DType:
    """The type of the `typed` operands that the one at `position` must match, or else one that fits."""
    formals: Sequence[defs.OpSchema.FormalParameter] = schema.inputs
    last = len(formals) - 1  # a variadic input takes all the positions that are left
    formal = formals[min(position, last)]
    for other, value in typed.items():
        if formals[min(other, last)].type_str == formal.type_str:
            return value.dtype
    candidates = (default_type(literal), DType.F32, DType.I64, DType.BOOL, DType.F64)
    return next(dtype for dtype in candidates if f"tensor({type_name(TYPE_CODES[dtype])})" in formal.types)

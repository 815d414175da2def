"""Python's and NumPy's objects, as generated code sees them while it holds the GIL.

C extensions compile the same offsets in, through macros such as `PyTuple_GET_ITEM` and `PyArray_DATA`.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from resample_ir.backends.llvm.core.builder import Builder, Pointer, Val
from resample_ir.ir.types import DType

BODY = object.__basicsize__  # where an object's own fields start
DESCRIPTOR_CODES = (
    BODY + 8
)  # a dtype's kind, letter and byte order, a byte that is not in use, and its number
CODES_IN_USE = ~(0xFF << 24)


def python(name: str, *arguments: Val | Pointer) -> Val:
    """Call a function of the C API, whose result is an object's address or another 64-bit number."""
    return arguments[0].builder.call_function(name, DType.I64, *arguments)


def release(reference: Val) -> None:
    """It may be null."""
    reference.builder.call_function("Py_DecRef", None, reference)


def acquired(reference: Val) -> Val:
    reference.builder.call_function("Py_IncRef", None, reference)
    return reference


@contextmanager
def without_gil(b: Builder) -> Iterator[None]:
    thread = b.call_function("PyEval_SaveThread", DType.I64)
    yield
    b.call_function("PyEval_RestoreThread", None, thread)


def type_of(reference: Val) -> Val:
    return (reference.as_pointer() + (BODY - 8)).word(0)


def float_bits(reference: Val) -> Val:
    return (reference.as_pointer() + BODY).word(0)


def tuple_length(reference: Val) -> Val:
    return (reference.as_pointer() + BODY).word(0)


def tuple_items(reference: Val) -> Pointer:
    return reference.as_pointer() + tuple.__basicsize__


class NumpyArray:
    def __init__(self, reference: Val) -> None:
        fields = reference.as_pointer() + BODY
        self.data, self.rank = fields.word(0), (fields + 8).load(DType.I32).to(DType.I64)
        self.shape, self.strides = fields.word(2).as_pointer(), fields.word(3).as_pointer()
        self.type_codes = (fields.word(5).as_pointer() + DESCRIPTOR_CODES).word(0) & CODES_IN_USE

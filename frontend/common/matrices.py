"""Small matrices, spelled element by element so that they fuse like any other arithmetic."""

from functools import cache, partial, reduce

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import equal
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.pointwise import (
    FLOATS,
    NUMBERS,
    Add,
    Bounded,
    Div,
    Equal,
    Mul,
    Neg,
    Sub,
    check_dtypes,
)
from resample_ir.ir.ops.views import Slice
from resample_ir.ir.types import DType
from resample_ir.support.errors import ResampleError

_LONGEST_SIDE = 4  # of a transform in homogeneous 3-D coordinates
_MOST_TERMS = 9


def _is_short(length: object, most: int) -> bool:
    return isinstance(length, int) and 0 < length <= most


def matmul(emit: Emitter, a: Value, b: Value) -> Value:
    """By NumPy's rules. One side may be as long as a list of points."""
    dtype = check_dtypes(NUMBERS, a.type, b.type)
    if not (a.rank and b.rank):
        raise ResampleError("it takes vectors and matrices, not scalars")
    added = [axis for axis, x in ((-2, a), (-1, b)) if x.rank == 1]
    a, b = emit.unsqueeze(a, [0] * (a.rank == 1)), emit.unsqueeze(b, [1] * (b.rank == 1))
    emit.require(equal(a.shape[-1], b.shape[-2]), f"{a.type} and {b.type} cannot be multiplied")
    terms = a.shape[-1] if isinstance(a.shape[-1], int) else b.shape[-2]
    narrow = any(_is_short(side, _MOST_TERMS) for side in (a.shape[-2], b.shape[-1]))
    if not (isinstance(terms, int) and _is_short(terms, _MOST_TERMS) and narrow):
        raise ResampleError(f"only a product with a matrix of up to {_MOST_TERMS}x{_MOST_TERMS} is compiled")
    a, b = (emit.cast(x, dtype.computed_as) for x in (a, b))
    products = (
        emit.add(Mul(), emit.add(Slice(a.rank - 1, 1, k), a), emit.add(Slice(b.rank - 2, 1, k), b))
        for k in range(terms)
    )
    return emit.squeeze(emit.cast(reduce(partial(emit.add, Add()), products), dtype), added)


class _Minors:
    """Determinants by expansion. They are taken in f64, because nothing pivots."""

    def __init__(self, emit: Emitter, matrix: Value) -> None:
        check_dtypes(FLOATS, matrix.type)
        side = matrix.shape[-1] if matrix.rank > 1 else 0
        if not (isinstance(side, int) and _is_short(side, _LONGEST_SIDE) and matrix.shape[-2] == side):
            raise ResampleError(f"only square matrices of up to {_LONGEST_SIDE} rows are compiled")
        self.emit, self.matrix, self.lines = emit, emit.cast(matrix, DType.F64), frozenset(range(side))
        self.of = cache(self._expanded)

    def _expanded(self, rows: frozenset[int], columns: frozenset[int]) -> Value:
        emit = self.emit
        if not rows:
            return emit.scalar(1, DType.F64)
        top = min(rows)
        if len(rows) == 1:
            return emit.select(emit.select(self.matrix, -2, top), -1, min(columns))
        terms = [
            emit.add(Mul(), self.of(frozenset({top}), frozenset({x})), self.of(rows - {top}, columns - {x}))
            for x in sorted(columns)
        ]
        return reduce(lambda rest, term: emit.add(Sub(), term, rest), reversed(terms))

    def cofactor(self, row: int, column: int) -> Value:
        minor = self.of(self.lines - {row}, self.lines - {column})
        return self.emit.add(Neg(), minor) if (row + column) % 2 else minor


def determinant(emit: Emitter, matrix: Value) -> Value:
    minors = _Minors(emit, matrix)
    return emit.cast(minors.of(minors.lines, minors.lines), matrix.dtype)


def inverse(emit: Emitter, matrix: Value) -> Value:
    """A singular matrix refuses the call."""
    minors = _Minors(emit, matrix)
    divisor, lines = minors.of(minors.lines, minors.lines), sorted(minors.lines)
    singular = emit.cast(emit.add(Equal(), divisor, emit.scalar(0, DType.F64)), DType.I64)
    zero = emit.add(Bounded("the matrix is singular"), singular, emit.scalar(1, DType.I64))
    divisor = emit.add(Add(), divisor, emit.cast(zero, DType.F64))  # so that the check is not dead
    rows = [emit.stack([emit.add(Div(), minors.cofactor(j, i), divisor) for j in lines], -1) for i in lines]
    return emit.cast(emit.stack(rows, -2), matrix.dtype)

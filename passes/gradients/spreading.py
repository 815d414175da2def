"""The transpose of a separable op, with exact zeros at the positions that it skips."""

from dataclasses import replace
from typing import Any

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import Dim, Expr
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.adjoints import Spread
from resample_ir.ir.ops.pointwise import Less
from resample_ir.ir.ops.pool import Window
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Axis, Filter
from resample_ir.passes.gradients.tape import Tape


def spread(t: Tape, op: Separable, g: Value, x: Value) -> Value:
    """A skipped position keeps a tap of weight zero, which would make NaN of an infinite cotangent.

    So on each axis that may have one, a vector counts the readers of each position, and masks the result.
    """
    share = t.add(Spread(op, x.shape), g)
    for record in op.axes:
        axis = record.axis
        shape = tuple(length if k == axis else 1 for k, length in enumerate(x.shape))
        alone = replace(op, axes=(record,))  # type: ignore[call-arg]
        if _may_skip(alone, record, shape):
            ones = t.expand(t.scalar(1, g.dtype), (n if k == axis else 1 for k, n in enumerate(g.shape)))
            share = t.only_where(t.of(Less(), 0, t.add(Spread(alone, shape, unweighted=True), ones)), share)
    return share


def _may_skip(op: Any, record: Any, shape: tuple[Dim, ...]) -> bool:
    if next(expressions((op, shape)), None) is None:
        table = Spread(op, shape).tables(())[record.axis]
        return bool(((table.weights[:, 0] == 0) & ~table.outside).any())
    if isinstance(record, Window):
        return record.taps is not None and not (
            record.dilation == 1 and (record.stride <= record.taps) is True
        )
    if isinstance(record, Axis) and not (record.before or record.after or record.roi or record.span):
        grows = not isinstance(record.scale, Expr) and record.scale >= 2
        return not (grows or op.filter is Filter.AREA)
    return True

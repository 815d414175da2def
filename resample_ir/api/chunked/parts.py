"""From the graph of a whole array, the graph of any one chunk of its result.

Each node keeps its attributes, which speak of the whole array's lengths, so each rule is decided as it is for
the whole and each coordinate rounds alike. Only the positions that are computed and held change:

    %0 = interpolate %x {axes = [{axis = 0, size = m, ...}]}
    =>
    %0 = interpolate %window {axes = [{axis = 0, size = m, ...,
        before = [{size = n, start = -first, border = edge}], after = [{size = count, start = begin}]}]}

The edge makes the window look like the whole axis, and is never read. `first`, `count` and `begin` are
elements of an input, so one module serves every chunk. `x` stays as an input, but only for its lengths.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Condition, Dim, Element, Symbol, equal, maximum, minimum, select
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Pointwise, Sub
from resample_ir.ir.ops.sample import Sample
from resample_ir.ir.ops.taps import Blur, BlurredAxis
from resample_ir.ir.ops.views import Expand, Reshape, Slice
from resample_ir.ir.tables.recipes import Axis
from resample_ir.ir.types import DType, TensorType
from resample_ir.support.errors import ResampleError


class Span(NamedTuple):
    """A run of positions on one axis of a value."""

    start: Any
    size: Any
    axis: int | None = None  # the array's axis that this one stems from, if any
    is_needed: Condition = True  # false where it feeds only a piece that the chunk has none of
    wraps: bool = False  # whether it may run past the end, and go on from the start


class TableRead(NamedTuple):
    """The `rows` of a node's table on its `axis` read `taps`."""

    node: Node
    axis: int
    rows: Span
    taps: Span


class AxisInput:
    """The numbers that place a chunk on one axis. A read comes after those that its rows depend on."""

    def __init__(self, axis: int) -> None:
        self.axis, self.name, self.elements = axis, f"axis{axis}", list[Element]()
        self.chunk, self.window_start = self.new_span(), self.new_element()
        self.sampled, self.origin = self.new_span(), self.new_element()  # of a sample's image and coordinates
        self.table_reads: list[TableRead] = []
        self.source_reads: list[Span] = []

    def new_element(self) -> Element:
        self.elements.append(Element(self.name, len(self.elements)))
        return self.elements[-1]

    def new_span(self) -> Span:
        return Span(self.new_element(), self.new_element(), self.axis)


class ChunkGraph:
    """`graph` takes the inputs of `whole`, then a window of the first of them, and then each of `axes`."""

    def __init__(self, whole: Graph) -> None:
        self.whole, self._x, (result,) = whole, whole.inputs[0], whole.outputs
        self.axes = [AxisInput(axis) for axis in range(result.rank)]
        self._producers = {value: node for node in whole.nodes for value in node.results}
        self._parts: dict[tuple[Value, tuple[Span, ...]], Value] = {}
        self._copies: dict[Value, Value] = {value: value for value in whole.inputs}
        self._emit = emit = Emitter()
        emit.inputs = list(whole.inputs)
        lengths = tuple(Symbol(f"w{axis}") for axis in range(self._x.rank))
        self._window = emit.input("window", TensorType(self._x.dtype, lengths))
        chunk = self._part(result, [axis.chunk for axis in self.axes])
        for axis in self.axes:
            emit.input(axis.name, TensorType(DType.I64, (len(axis.elements),)))
        self.graph = emit.finish(whole.name, [chunk])

    def _part(self, value: Value, spans: Sequence[Span]) -> Value:
        if (key := (value, tuple(spans))) not in self._parts:
            self._parts[key] = self._new_part(value, spans)
        return self._parts[key]

    def _new_part(self, value: Value, spans: Sequence[Span]) -> Value:
        if value is self._x:
            return self._cut_from_window(spans)
        node, emit = self._producers.get(value), self._emit
        if node is None or not node.operands or all(map(_is_whole, spans, value.shape)):
            return self._cut_from_copy(value, spans)
        op, x = node.op, node.operands[0]
        match op:
            case Pointwise():
                return emit.add(op, *(self._broadcast_part(y, value, spans) for y in node.operands))
            case Expand():
                return emit.expand(self._broadcast_part(x, value, spans), (span.size for span in spans))
            case Interpolate() | Blur():
                return self._filtered(node, op, spans)
            case Sample():
                return self._sampled(node, op, spans)
            case Slice(axis, _, start, 1):
                return self._part(
                    x, _with(spans, axis, spans[axis]._replace(start=spans[axis].start + start))
                )
            case Pad(axis, before, _, Border.CONSTANT):
                span, inner = spans[axis], _overlap(spans[axis], before, x.shape[axis])
                before = _clipped(before - span.start, span.size)
                pad = replace(op, before=before, after=span.size - inner.size - before)
                return emit.add(pad, self._part(x, _with(spans, axis, inner)))
            case Concat(axis):
                pieces, offset = [], 0
                for piece in node.operands:
                    inner = _overlap(spans[axis], offset, length := piece.shape[axis])
                    pieces.append(self._part(piece, _with(spans, axis, inner)))
                    offset += length
                return emit.add(op, *pieces)
            case Reshape() if [n for n in x.shape if n != 1] == [n for n in value.shape if n != 1]:
                kept = (span for span, length in zip(spans, value.shape, strict=True) if length != 1)
                part = self._part(x, [Span(0, 1) if length == 1 else next(kept) for length in x.shape])
                return emit.reshape(part, (span.size for span in spans))
        raise ResampleError(f"its {op.name} cannot be done in chunks; compute the array first")

    def _cut_from_window(self, spans: Sequence[Span]) -> Value:
        part: Value = self._window
        for axis, span, length in zip(self.axes, spans, part.shape, strict=True):
            axis.source_reads.append(span)
            start = _clipped(span.start - axis.window_start, length - span.size)  # any will do if not needed
            part = self._emit.add(Slice(axis.axis, span.size, start), part)
        return part

    def _cut_from_copy(self, value: Value, spans: Sequence[Span]) -> Value:
        """For what is small: the matrix, a constant, or the positions along one axis."""
        part = self._copy(value)
        for axis, (span, length) in enumerate(zip(spans, value.shape, strict=True)):
            if not _is_whole(span, length):
                part = self._emit.add(Slice(axis, span.size, span.start), part)
        return part

    def _copy(self, value: Value) -> Value:
        assert value is not self._x, "only its lengths are at hand"
        if value not in self._copies:
            node = self._producers[value]
            self._copies[value] = self._emit.add(node.op, *map(self._copy, node.operands))
        return self._copies[value]

    def _broadcast_part(self, operand: Value, result: Value, spans: Sequence[Span]) -> Value:
        added = result.rank - operand.rank
        return self._part(operand, list(map(_broadcast, spans[added:], result.shape[added:], operand.shape)))

    def _filtered(self, node: Node, op: Interpolate | Blur, spans: Sequence[Span]) -> Value:
        (x,), read, axes = node.operands, list(spans), list[Any]()
        for axis in op.axes:
            rows = spans[axis.axis]
            if rows.axis is None:
                axes.append(axis)
                continue
            given, is_needed = self.axes[rows.axis], rows.is_needed & (rows.size > 0)
            read[axis.axis] = taps = given.new_span()._replace(is_needed=is_needed, wraps=rows.wraps)
            given.table_reads.append(TableRead(node, axis.axis, rows, taps))
            cut = _only_rows(axis, rows)
            axes.append(replace(cut, before=(*_as_whole_axis(taps, x.shape[axis.axis]), *cut.before)))
        return self._emit.add(replace(op, axes=cast(Any, tuple(axes))), self._part(x, read))

    def _sampled(self, node: Node, op: Sample, spans: Sequence[Span]) -> Value:
        """The origin is a whole number, and is taken from a coordinate only after that has been rounded."""
        (image, *coordinates), emit = node.operands, self._emit
        read, shifted = list(map(_broadcast, spans, node.result.shape, image.shape)), []
        for sampled, x in zip(op.axes, coordinates, strict=True):
            axis = self.axes[sampled.axis]
            read[sampled.axis] = axis.sampled._replace(wraps=sampled.border is Border.WRAP)
            part = self._broadcast_part(x, node.result, spans)
            shifted.append(emit.add(Sub(), part, emit.scalar(axis.origin, x.dtype)))
        return emit.add(op, self._part(image, read), *shifted)


def _only_rows(axis: Axis | BlurredAxis, rows: Span) -> Axis | BlurredAxis:
    """A blur is the same everywhere, so its padding is cut in place of its table. That may also wrap."""
    if isinstance(axis, Axis):
        return replace(axis, after=(*axis.after, Remap(rows.size, rows.start)))
    *earlier, padded = axis.before
    assert axis.stride == axis.dilation == padded.step == 1
    size = rows.size + (axis.weights.type.sizes[0] - 1)
    return replace(axis, before=(*earlier, replace(padded, size=size, start=padded.start + rows.start)))


def _as_whole_axis(held: Span, length: Dim) -> list[Remap]:
    """The index maps that put what is `held` back in its place on an axis of `length`."""
    if held.wraps:
        return [Remap(length, border=Border.EDGE), Remap(length, -held.start, border=Border.WRAP)]
    return [Remap(length, -held.start, border=Border.EDGE)]


def _is_whole(span: Span, length: Dim) -> bool:
    return (span.start, span.size) == (0, length)


def _with(spans: Sequence[Span], axis: int, span: Span) -> list[Span]:
    return [*spans[:axis], span, *spans[axis + 1 :]]


def _clipped(position: Any, last: Dim) -> Any:
    return minimum(maximum(position, 0), last)


def _overlap(span: Span, offset: Dim, length: Dim) -> Span:
    """With a piece of `length` that starts at `offset`, and counted from there. It may be empty."""
    start, stop = (_clipped(end - offset, length) for end in (span.start, span.start + span.size))
    return span._replace(start=start, size=stop - start)


def _broadcast(span: Span, length: Dim, operand_length: Dim) -> Span:
    """What `span` of an axis of `length` reads of an operand."""
    repeats = operand_length != length and equal(operand_length, 1)
    return span._replace(start=select(repeats, 0, span.start), size=select(repeats, 1, span.size))

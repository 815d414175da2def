"""The graph as SVG: a box for each op, in its kernel's colour."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from resample_ir.ir.graph import Node, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import body_of
from resample_ir.tools.report.layout import BOX_WIDTH, Place, lay_out
from resample_ir.tools.report.markup import Markup, in_kernel, tag
from resample_ir.tools.report.subject import Subject, op_name

_HEIGHT, _PITCH, _MARGIN, _PADDING = 50, 74, 14, 10
_TITLE_COLUMNS, _COLUMNS = 19, 28
_SMALLEST_ZOOM = 0.62  # a wider graph scrolls


@dataclass(frozen=True)
class _Box:
    kind: str
    title: str
    name: str
    type: str
    operands: Sequence[int] = ()
    kernel: int | None = None
    origin: int | None = None
    remark: str = ""


def drawing(subject: Subject) -> Markup:
    boxes = _boxes(subject)
    places, lanes = lay_out([box.operands for box in boxes])
    everything = [*places, *(lane for passing in lanes for lane in passing)]
    width = max((x.x + x.width / 2 for x in everything), default=0.0)
    height = max(map(_top, places), default=0) + _HEIGHT + _MARGIN
    return tag(
        "svg",
        _edges(boxes, places, lanes),
        map(_drawn, boxes, places),
        viewBox=f"0 0 {width:.0f} {height}",
        style=f"max-width:{width:.0f}px;min-width:{width * _SMALLEST_ZOOM:.0f}px",
    )


def _boxes(subject: Subject) -> list[_Box]:
    """Kernels are opened. Constants and weights are left out: they would outnumber the ops."""
    graph = subject.graph
    boxes = [_Box("port", "input", x.name, str(x.type)) for x in graph.inputs]
    makers: dict[Value, int] = {x: number for number, x in enumerate(graph.inputs)}

    def sources(values: Sequence[Value]) -> list[int]:
        return list(dict.fromkeys(makers[x] for x in values if x in makers))

    def add(node: Node, title: str, kernel: int | None) -> None:
        kind, cause = ("extern", node.op.cause) if isinstance(node.op, Extern) else ("op", "")
        types, origin = ", ".join(str(x.type) for x in node.results), subject.origin_number(node)
        boxes.append(
            _Box(kind, title, str(node.origin), types, sources(node.operands), kernel, origin, cause)
        )
        makers.update(dict.fromkeys(node.results, len(boxes) - 1))

    for node in graph.nodes:
        if number := subject.kernels.get(node):
            inner = body_of(node)
            given = zip(inner.inputs, node.operands, strict=True)
            makers.update({x: makers[operand] for x, operand in given if operand in makers})
            steps = [x for x in inner.nodes if x.operands]
            for step in steps:
                add(step, op_name(step), number)
            if not steps:
                add(node, "copy", number)
            for result, output in zip(node.results, inner.outputs, strict=True):
                makers[result] = makers.get(output, len(boxes) - 1) if steps else len(boxes) - 1
        elif node.operands or isinstance(node.op, Extern):
            add(node, op_name(node), None)
    for x, name in zip(graph.outputs, graph.output_names or [""] * len(graph.outputs), strict=True):
        boxes.append(_Box("port", "output", name, str(x.type), sources([x])))
    return boxes


def _top(place: Place) -> int:
    return _MARGIN + place.layer * _PITCH


def _drawn(box: _Box, place: Place) -> Markup:
    lines = [(box.title, _TITLE_COLUMNS, "title"), (box.name, _COLUMNS, "name"), (box.type, _COLUMNS, "type")]
    lines = [line for line in lines if line[0]]
    first = _HEIGHT / 2 + 4 - 7 * (len(lines) - 1)
    return tag(
        f"g.box.{box.kind}",
        tag("title", "\n".join(filter(None, [box.title, box.name, box.type, box.remark]))),
        tag("rect", width=BOX_WIDTH, height=_HEIGHT, rx=16 if box.kind == "port" else 6),
        (
            tag(f"text.{style}", _fitted(text, columns), x=_PADDING, y=first + 14 * n)
            for n, (text, columns, style) in enumerate(lines)
        ),
        tag("text.number", f"K{box.kernel}", x=BOX_WIDTH - _PADDING, y=first) if box.kernel else None,
        transform=f"translate({place.x - BOX_WIDTH / 2:.1f} {_top(place)})",
        data_origin=box.origin,
        **in_kernel(box.kernel),
    )


def _fitted(text: str, columns: int) -> str:
    """Its start and its end. The tooltip has the whole."""
    widths = [1 + (unicodedata.east_asian_width(c) in "WF") if c.isprintable() else 6 for c in text]
    if sum(widths) <= columns:
        return text
    head, tail = (sum(x < columns / 2 for x in accumulate(side)) for side in (widths, widths[::-1]))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def _edges(boxes: Sequence[_Box], places: Sequence[Place], lanes: Sequence[list[Place]]) -> Iterator[Markup]:
    """An edge within a kernel has its colour. The others pass through memory."""
    paths = [[_bend(lane.above[0], lane, lane.x) + f"v{_HEIGHT}" for lane in passing] for passing in lanes]
    for box, place in zip(boxes, places, strict=True):
        arriving = sorted(zip(box.operands, place.above, strict=True), key=lambda pair: pair[1].x)
        spread = min(24, BOX_WIDTH * 0.8 / max(len(arriving), 1))
        for n, (source, upper) in enumerate(arriving):
            end = place.x + (n - (len(arriving) - 1) / 2) * spread
            paths[source].append(_bend(upper, place, end) + "m-3.5 -5l3.5 5l3.5 -5")
    stored = {x for box in boxes for x in box.operands if not box.kernel or boxes[x].kernel != box.kernel}
    for number, (box, path) in enumerate(zip(boxes, paths, strict=True)):
        if path:
            yield tag("path.edge", d="".join(path), **in_kernel(None if number in stored else box.kernel))


def _bend(upper: Place, lower: Place, end: float) -> str:
    top, bottom = _top(upper) + _HEIGHT, _top(lower)
    if abs(upper.x - end) < 0.5:
        return f"M{end:.0f} {top}V{bottom}"
    return f"M{upper.x:.0f} {top}C{upper.x:.0f} {top + 14} {end:.0f} {bottom - 20} {end:.0f} {bottom}"

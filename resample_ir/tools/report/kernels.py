"""A card for each kernel, and one for what the model's framework runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields

from resample_ir.ir.attributes import defaults
from resample_ir.ir.graph import Node
from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.kernel import Kernel, body_of
from resample_ir.passes.fuse.outline import is_prelude
from resample_ir.tools.report.markup import Content, Markup, counted, in_kernel, tag
from resample_ir.tools.report.plots import plots
from resample_ir.tools.report.subject import Subject, op_name
from resample_ir.tools.units import format_bytes

_MOST_NODES = 40
_MOST_SCHEDULES = 12
_MOST_PLOTTED = 6


def cards(subject: Subject) -> Iterator[Markup]:
    total, most = sum(subject.moved.values()), max(subject.moved.values(), default=0)
    for node, number in subject.kernels.items():
        prelude = set(node.results).isdisjoint(subject.graph.outputs) and is_prelude(node)
        heading = tag(
            "h3",
            tag("span.badge", f"K{number}"),
            tag("span.name", str(node.origin) or "kernel"),
            tag("span.quiet", "prelude") if prelude else None,
            tag("code", ", ".join(str(result.type) for result in node.results)),
        )
        parts = [_row("Nodes", _sources(subject, node)), *_details(subject, node, total, most)]
        yield tag("article.card", heading, tag("dl", parts), id=f"kernel-{number}", **in_kernel(number))
    if externs := [x for x in subject.graph.nodes if isinstance(x.op, Extern)]:
        yield _externs(externs)


def _row(label: str, *content: Content) -> Content:
    return tag("dt", label), tag("dd", content)


def _sources(subject: Subject, kernel: Node) -> Iterator[Markup]:
    """The model's nodes, each with the ops that it became."""
    by_origin: dict[str, list[Node]] = {}
    for node in body_of(kernel).nodes:
        if node.operands:
            by_origin.setdefault(str(node.origin), []).append(node)
    for name, nodes in list(by_origin.items())[:_MOST_NODES]:
        ops = tag("i", ", ".join(dict.fromkeys(map(op_name, nodes))))
        yield tag(
            "button.chip",
            tag("span", name) if name else None,
            ops,
            data_origin=subject.origin_number(nodes[0]),
        )
    if len(by_origin) > _MOST_NODES:
        yield tag("span.quiet", f"and {len(by_origin) - _MOST_NODES} more")
    if not by_origin:
        yield tag("span.quiet", "None: it copies a value, so that an output has memory of its own.")


def _details(subject: Subject, kernel: Node, total: int, most: int) -> Iterator[Content]:
    assert isinstance(kernel.op, Kernel)
    if subject.plan is None:
        return
    if kernel not in subject.moved:
        yield _row("Bytes", "None: its result is empty, or a view of its operand, so it does not run.")
        return
    moved, written = subject.moved[kernel], sum(result.type.nbytes for result in kernel.results)
    shares = (("read", moved - written), ("written", written))
    yield _row(
        "Bytes",
        tag("b", format_bytes(moved), title=counted(moved, "byte")),
        tag("span.quiet", " = ", " + ".join(f"{format_bytes(count)} {word}" for word, count in shares)),
        tag("span.quiet", f", {moved / total:.1%} of all") if moved < total else None,
        tag("div.bar", (tag(f"span.{word}", style=f"width:{count / most:.2%}") for word, count in shares)),
    )
    for layout, slot in zip(kernel.op.layouts, kernel.op.slots, strict=True):
        stored = "an array of its own" if slot is None else f"workspace slot {slot}"
        yield _row("Result", f"In {stored}, with layout {list(layout or ())}")
    yield _row("Schedule", _schedules(kernel.op.schedules))
    plotted = [(node, figures) for node in body_of(kernel).nodes if (figures := list(plots(node)))]
    for node, figures in plotted[:_MOST_PLOTTED]:
        name = tag("p.name", str(node.origin) or op_name(node)) if len(plotted) > 1 else None
        yield _row("Taps", name, tag("div.plots", figures))
    if len(plotted) > _MOST_PLOTTED:
        yield _row(
            "Taps", tag("span.quiet", f"Not drawn for {counted(len(plotted) - _MOST_PLOTTED, 'more op')}")
        )


def _schedules(schedules: Sequence[Schedule]) -> Content:
    """A row for each piece. As in the text, a field that is everywhere at its default is left out."""
    usual = defaults(Schedule)
    names = [
        x.name
        for x in fields(Schedule)
        if x.name not in usual or any(getattr(each, x.name) != usual[x.name] for each in schedules)
    ]
    shown = schedules[:_MOST_SCHEDULES]
    rows = (tag("tr", (tag("td", _cell(getattr(each, name))) for name in names)) for each in shown)
    table = tag("div.scroll", tag("table", tag("tr", (tag("th", name) for name in names)), rows))
    more = len(schedules) - len(shown)
    return table, tag("span.quiet", f"and {counted(more, 'more piece')}") if more else None


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(list(value) if isinstance(value, tuple) else value)


def _externs(nodes: Sequence[Node]) -> Markup:
    counts = Counter((op_name(x), x.op.cause) for x in nodes if isinstance(x.op, Extern))
    rows = (
        tag(
            "tr",
            tag("td", name),
            tag("td", str(count)),
            tag("td.prose", cause or "it stays with its neighbours"),
        )
        for (name, cause), count in counts.most_common()
    )
    head = tag("tr", (tag("th", word) for word in ("operator", "nodes", "why it is not compiled")))
    return tag("article.card.hosted", tag("h3", "Run by the model's framework"), tag("table", head, rows))

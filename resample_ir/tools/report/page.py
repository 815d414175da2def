"""The page as a whole."""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.text.names import quote
from resample_ir.runtime.module import Module, planner_of
from resample_ir.tools.report.drawing import drawing
from resample_ir.tools.report.kernels import cards
from resample_ir.tools.report.markup import Content, Markup, counted, tag
from resample_ir.tools.report.stages import stages
from resample_ir.tools.report.subject import Subject
from resample_ir.tools.units import format_bytes


def html_report(module: Module, shapes: Mapping[str, Any] | None = None) -> str:
    """The page, to be stored as UTF-8. `shapes` is that of `Module.dump`. Nothing is run.

    If sizes are needed and none is given, the page stops before stage `tile` and says what it lacks.
    """
    subject = Subject.of(module, shapes or {})
    style, script = (files(__package__).joinpath(f"page.{x}").read_text("utf-8") for x in ("css", "js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{module.graph.name} · resample-ir"),
        tag("style", Markup(style)),
    )
    body = tag("body", _header(subject), _sections(subject), tag("script", Markup(script)))
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en').source}\n"


def _header(subject: Subject) -> Markup:
    module, plan = subject.module, subject.plan
    count = len(subject.passes)
    facts = {f"kernel{'s' * (count != 1)}": f"{count:,}"}
    if preludes := len(subject.kernels) - count:
        facts["in the prelude"] = f"{preludes:,}"
    facts["ops imported"] = f"{sum(bool(node.operands) for node in module.graph.nodes):,}"
    if externs := sum(isinstance(node.op, Extern) for node in subject.graph.nodes):
        facts["left to the framework"] = f"{externs:,}"
    if plan:
        facts["moved by kernels"] = format_bytes(sum(subject.moved.values()))
        threads = counted(planner_of(module).threads, "thread")
        facts["GPU" if plan.target.is_gpu else f"CPU, {threads}"] = plan.target.cpu
    inputs = ", ".join(f"{quote(x.name)} ({x.type})" for x in subject.lacking)
    notice = (
        f"Schedules, bytes, taps and code depend on sizes. To see them, give --shape or --value for {inputs}."
    )
    return tag(
        "header",
        tag("div.naming", tag("small", "resample-ir"), tag("h1", module.graph.name)),
        tag("div.facts", (tag("div", tag("b", value), tag("small", word)) for word, value in facts.items())),
        tag("p.notice", notice) if subject.lacking else None,
    )


def _sections(subject: Subject) -> Iterator[Content]:
    def heading(title: str, hint: str) -> Markup:
        return tag("div.heading", tag("h2", title), tag("span.quiet", hint))

    graph = (
        heading("Graph", "Grey edges pass through memory."),
        tag("div.frame", drawing(subject), id="graph"),
    )
    kernels = (
        heading("Kernels", "Click a node anywhere to find it everywhere. Escape clears."),
        tag("div.cards", cards(subject), id="kernels"),
    )
    yield tag("section.overview", tag("div", graph), tag("div", kernels))
    yield tag("section.stages", heading("Stages", "A long tensor is shown as its type."), stages(subject))

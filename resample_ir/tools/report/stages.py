"""The text of each stage, with every statement tied to its kernel and its source node."""

import math
import re
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from resample_ir.ir.graph import Graph, Node
from resample_ir.ir.ops.kernel import Kernel, body_of
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.text.printer import statements
from resample_ir.ir.types import Tensor
from resample_ir.runtime import dumps
from resample_ir.runtime.planning.plan import Plan
from resample_ir.tools.report.markup import Content, Markup, counted, in_kernel, tag
from resample_ir.tools.report.subject import Subject, numbered_kernels

_MOST_ELEMENTS = 16
_LONGEST_STATEMENT = 8000  # enough for the nine nests of a padded plane
_MOST_VARIANTS = 6  # each takes two runs of LLVM
_MOST_CODE_LINES = 2000
_TOKENS = re.compile(
    r"""(?P<comment>(?<=\n)\#.*)
      | (?P<value>%(?:\w+|"(?:\\.|[^"\\])*"))
      | (?P<string>"(?:\\.|[^"\\])*")
      | (?P<type>\b(?:[fiu]\d+|bf16|bool)\[[^][\n"]*\])
      | (?P<op>(?<=\d\ =\ )\w+(?=\ [%{])|^(?:rir|graph|let|return|require)\b)""",
    re.VERBOSE,
)


def stages(subject: Subject) -> Content:
    """The switches and the panes. Code starts hidden."""
    panes: dict[str, Content] = {stage: _statements(subject, x) for stage, x in subject.graphs.items()}
    if subject.plan:
        panes |= {x: _code(subject, subject.plan, x) for x in subject.module.stages if x not in panes}
    switches = (
        tag("label", tag("input", type="checkbox", value=x, checked="" if x in subject.graphs else None), x)
        for x in panes
    )
    shown = (
        tag("div.pane", tag("h3", x), tag("div.text", text), id=x, hidden=None if x in subject.graphs else "")
        for x, text in panes.items()
    )
    return tag("div.switches", switches), tag("div.panes", shown)


def _statements(subject: Subject, graph: Graph) -> Iterator[Markup]:
    owners = _owners(subject, graph)
    nests = subject.plan.nests() if subject.plan and graph is subject.graph else {}
    for text, node in statements(_shortened(graph), nests):
        if node is None:
            yield _statement(text)
        else:
            yield _statement(text, data_origin=subject.origin_number(node), **in_kernel(owners.get(node)))


def _owners(subject: Subject, graph: Graph) -> dict[Node, int]:
    """Each node's kernel. Before fusion, that is the first kernel that its source node has a part in."""
    if kernels := numbered_kernels(graph):
        return {
            node: number for kernel, number in kernels.items() for node in (kernel, *body_of(kernel).nodes)
        }
    first = {
        x.origin: n
        for kernel, n in reversed(subject.kernels.items())
        for x in body_of(kernel).nodes
        if x.operands
    }
    return {node: first[node.origin] for node in graph.nodes if node.origin and node.origin in first}


def _shortened(graph: Graph) -> Graph:
    """For printing only: a long tensor gives way to its type, so that weights are never encoded."""

    def short(op: Any) -> Any:
        if isinstance(op, Kernel):
            return replace(op, body=_shortened(op.body))
        values = {x.name: getattr(op, x.name) for x in fields(op)}
        changes: dict[str, Any] = {
            name: x.type
            for name, x in values.items()
            if isinstance(x, Tensor) and math.prod(x.type.sizes) > _MOST_ELEMENTS
        }
        if changes and isinstance(op, Param):
            changes["live"] = None
        return replace(op, **changes) if changes else op

    return replace(graph, nodes=tuple(replace(node, op=short(node.op)) for node in graph.nodes))


def _statement(text: str, **attributes: object) -> Markup:
    """Indented by the style sheet, so that a wrapped line hangs."""
    depth = (len(text) - len(text.lstrip(" "))) // 2
    text = re.sub(r"\n +", "\n", text.lstrip(" "))
    if len(text) > _LONGEST_STATEMENT:
        text = f"{text[:_LONGEST_STATEMENT]} … {len(text) - _LONGEST_STATEMENT:,} more characters"
    parts: list[Content] = []
    end = 0
    for token in _TOKENS.finditer(text):
        parts += text[end : token.start()], tag(f"span.{token.lastgroup}", token[0])
        end = token.end()
    return tag(f"div.line.depth{depth}", parts, text[end:], **attributes)


def _code(subject: Subject, plan: Plan, stage: str) -> Iterator[Markup]:
    variants = dumps.variants(plan)
    whole = f"resample-ir dump --stage {stage} gives all."
    for variant, nodes in islice(variants.items(), _MOST_VARIANTS):
        numbers = list(dict.fromkeys(subject.kernels[node] for node in nodes))
        lines = dumps.code(variant, plan.target, stage).expandtabs().splitlines()
        yield tag("div.line", tag("b", ", ".join(f"K{n}" for n in numbers)), **in_kernel(numbers[0]))
        yield tag("pre", "\n".join(lines[:_MOST_CODE_LINES]))
        if len(lines) > _MOST_CODE_LINES:
            yield tag("p.notice", f"{counted(len(lines) - _MOST_CODE_LINES, 'more line')}; {whole}")
    if len(variants) > _MOST_VARIANTS:
        yield tag("p.notice", f"{counted(len(variants) - _MOST_VARIANTS, 'more function')}; {whole}")

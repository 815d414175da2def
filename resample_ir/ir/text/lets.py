"""Which shape expressions the text names with `let`, and what it calls them.

A length is named after the first value and axis that have it: `len3_2` is the length of `%3` on axis 2.
Whatever else is used twice is `size1`, `size2` and so on, or `test1` if it is a condition.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from resample_ir.ir.attributes import expressions
from resample_ir.ir.expr import Call, Expr, format_scalar, variables
from resample_ir.ir.graph import Graph, Node, Value

_MOST_UNNAMED_TERMS = 3  # `h // 2` says more than a name would


class Lets:
    def __init__(self, graph: Graph, numbers: Mapping[Value, int]) -> None:
        self.names: dict[Call, str] = {}
        self._lengths: dict[Call, str] = {}
        self._uses: Counter[Call] = Counter()
        self._terms: dict[Call, int] = {}  # as it is printed, once it has been
        self._counts: Counter[str] = Counter()
        used = {node: list(_expressions_of(node)) for node in _bodies_first(graph)}
        for node, own in used.items():
            self._count(own)
            for result in node.results:
                for axis, length in enumerate(result.shape):
                    if isinstance(length, Call):
                        self._lengths.setdefault(length, f"len{numbers[result]}_{axis}")
        given = expressions(tuple(x.type for x in graph.inputs))
        self._taken = {str(name) for own in (given, *used.values()) for x in own for name in variables(x)}

    def needed_by(self, node: Node) -> list[str]:
        """The lines that must come before `node`, or before its body."""
        lines: list[str] = []
        if self._uses:
            for inner in (*_bodies_first(getattr(node.op, "body", None)), node):
                for x in _expressions_of(inner):
                    self._define(x, lines)
        return lines

    def _count(self, used: Iterable[Any]) -> None:
        for x in used:
            if isinstance(x, Call):
                self._uses[x] += 1
                if self._uses[x] == 1:
                    self._count(x.arguments)

    def _define(self, x: Any, lines: list[str]) -> int:
        if not isinstance(x, Call):
            return 1
        if x not in self._terms:
            self._terms[x] = 1 + sum(self._define(argument, lines) for argument in x.arguments)
            if self._uses[x] > 1 and self._terms[x] > _MOST_UNNAMED_TERMS:
                name = self._new_name(x)
                lines.append(f"let {name} = {format_scalar(x, names=self.names)}")
                self.names[x], self._terms[x] = name, 1
        return self._terms[x]

    def _new_name(self, x: Call) -> str:
        if (name := self._lengths.get(x)) is None:
            stem = "test" if x.kind is bool else "size"
            self._counts[stem] += 1
            name = f"{stem}{self._counts[stem]}"
        while name in self._taken:
            name += "_"
        return name


def _bodies_first(graph: Graph | None) -> Iterator[Node]:
    for node in graph.nodes if graph else ():
        yield from _bodies_first(getattr(node.op, "body", None))
        yield node


def _expressions_of(node: Node) -> Iterator[Expr]:
    return expressions((*(x.type for x in node.results), node.op))

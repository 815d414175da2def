"""Breaking the long lines of IR text, each as far outside its brackets as it can be."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from resample_ir.ir.expr import PRECEDENCE

WIDTH = 120
_HANGING = "    "
_TOKEN = re.compile(r'(?:%|base64)?"(?:[^"\\]+|\\.)*+"|[()\[\]{}]|,? [^\s"%(\[{)\]},]*')
_OF_A_NODE = (":", "from", "at")
_IN_A_STRING = 1000  # deeper than any bracket, so that it is the last resort


class _Break(NamedTuple):
    depth: int
    binding: int
    at: int  # where the next line starts

    @property
    def quote(self) -> str:
        """Strings that follow each other are one."""
        return '"' * (self.depth == _IN_A_STRING)


def wrapped(text: str) -> str:
    return "\n".join(line if len(line) <= WIDTH else "\n".join(_pieces(line)) for line in text.split("\n"))


def _pieces(line: str) -> Iterator[str]:
    indent = len(line) - len(line.lstrip())
    breaks, first, start, lead = list(_breaks(line, indent)), 0, 0, ""
    while len(lead) + len(line) - start > WIDTH and first < len(breaks):
        last = first + 1
        while last < len(breaks) and len(lead) + breaks[last].at - start < WIDTH:
            last += 1
        best = min(range(first, last), key=lambda n: (breaks[n].depth, breaks[n].binding, -n))
        chosen = breaks[best]
        yield (lead + line[start : chosen.at] + chosen.quote).rstrip()
        # A record that has a line to itself goes on under its first key.
        hanging = {"{": " " * (chosen.depth > 0), "#": "#" + _HANGING}.get(line[indent], _HANGING)
        lead = " " * indent + hanging + chosen.quote
        first, start = best + 1, chosen.at
    yield lead + line[start:]


def _breaks(line: str, indent: int) -> Iterator[_Break]:
    depth = 0
    for token in _TOKEN.finditer(line, indent):
        text, at = token[0], token.start()
        if text in "([{":
            depth += 1
        elif text in ")]}":
            depth -= 1
        elif text[0] == ",":
            yield _Break(depth, -1, at + 2)
        elif text.startswith('base64"'):
            yield _Break(depth, -1, at)
        elif text[0] == '"':
            if line[at - 2 : at] == '" ':
                yield _Break(depth, -1, at)
            yield from (_Break(_IN_A_STRING, 0, at + x.end()) for x in re.finditer(r" (?!\"$)", text))
        elif line.startswith(" ", token.end()) and not line.startswith(" = ", token.end()):
            if text[1:] in PRECEDENCE:
                yield _Break(depth, PRECEDENCE[text[1:]], at + 1)
            elif text[1:] in _OF_A_NODE:
                yield _Break(depth, _OF_A_NODE.index(text[1:]) - 4, at + 1)

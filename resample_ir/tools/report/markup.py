"""Building HTML and SVG. A plain string is always text, so no name from a model can become markup."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Markup:
    source: str


Content: TypeAlias = "Markup | str | Iterable[Content] | None"


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """`name` may be followed by classes, as in `div.card`. In an attribute's name, `_` stands for `-`."""
    name, *classes = name.split(".")
    stated = {"class": " ".join(classes) or None} | attributes
    listed = "".join(
        f' {key.replace("_", "-")}="{_escaped(f"{value:.1f}" if isinstance(value, float) else str(value))}"'
        for key, value in stated.items()
        if value is not None
    )
    return Markup(f"<{name}{listed}>{_source(content)}{f'</{name}>' * (name not in ('meta', 'input'))}")


def _source(content: Content) -> str:
    if isinstance(content, Markup):
        return content.source
    return _escaped(content) if isinstance(content, str) else "".join(map(_source, content or ()))


def _escaped(text: str) -> str:
    """What is invisible, turns text around or has no UTF-8 is spelled out."""
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    return html.escape(text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_kernel(number: int | None) -> dict[str, object]:
    """The attributes that colour an element. Hues a golden angle apart keep neighbours distinct."""
    if number is None:
        return {}
    return {"data_kernel": number, "style": f"--hue:{(112 + 137.5 * number) % 360:.0f}"}

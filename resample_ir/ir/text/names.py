"""How names from a user's model are spelled in IR text and in messages."""

import re
from collections.abc import Iterable

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WORD = re.compile(r"[^\W\d]\w*")


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


def is_word(text: str) -> bool:
    """Whether IR text can hold it bare. An identifier is one in ASCII, which C can hold too."""
    return _WORD.fullmatch(text) is not None


def quote(text: str) -> str:
    """A JSON string, in which whatever a terminal would not print as text is escaped."""
    if text.isprintable() and '"' not in text and "\\" not in text:
        return f'"{text}"'
    import json  # few names need it, and every call quotes some

    return json.dumps(text, ensure_ascii=not text.isprintable())


def format_name(name: str) -> str:
    """A reference to a named value. Bare numbers are kept for the values that have no name."""
    return f"%{name if is_identifier(name) else quote(name)}"


def either(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last

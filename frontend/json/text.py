"""Reading JSON text, and taking typed values out of it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from resample_ir.ir.text.names import is_identifier, quote
from resample_ir.support import limits
from resample_ir.support.errors import ResampleError


class _Repeating(dict[str, Any]):
    """An object in which `key` appears twice. The decoder cannot say where, so it is looked for later."""

    key: str


def parse_json(text: str) -> Any:
    limits.check_nesting(text)
    repeats = []

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(entries := dict(pairs)) == len(pairs):
            return entries
        repeats.append(_Repeating(entries))
        ((repeats[-1].key, _),) = Counter(key for key, _ in pairs).most_common(1)
        return repeats[-1]

    try:
        document = json.loads(text, object_pairs_hook=make_object)
        if repeats:
            raise ResampleError("\n".join(_repeated_keys(document, "")))
    except json.JSONDecodeError as error:
        found = quote(text[error.pos : error.pos + 20]) if error.pos < len(text) else "the end of the file"
        place = f"line {error.lineno}, column {error.colno}"
        raise ResampleError(f"{place}: not valid JSON: {error.msg}; found {found}") from None
    except ValueError:
        raise ResampleError("it holds a number with too many digits") from None
    return document


def _repeated_keys(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, _Repeating):
        yield f"{path or 'top level'}: key {quote(value.key)} is given twice"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _repeated_keys(item, member(path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _repeated_keys(item, f"{path}[{index}]")


def member(path: str, key: str) -> str:
    return f"{path}.{key}".lstrip(".") if is_identifier(key) else f"{path}[{quote(key)}]"


def unexpected(value: Any, expected: str) -> ResampleError:
    given = (
        "an object" if isinstance(value, dict) else "a list" if isinstance(value, list) else json.dumps(value)
    )
    return ResampleError(f"expected {expected}, not {given[:60]}")


def as_object(value: Any, keys: Mapping[str, Sequence[str]], required: Sequence[str] = ()) -> dict[str, Any]:
    """The entries of an object, under their usual keys. `keys` gives the other spellings of each."""
    if not isinstance(value, dict):
        raise unexpected(value, "an object")
    usual = {spelling: key for key, others in keys.items() for spelling in (key, *others)}
    spelled: dict[str, str] = {}
    for key in value:
        if key not in usual:
            raise ResampleError(f"unknown key {quote(key)}; the keys here are {', '.join(keys)}")
        if spelled.setdefault(usual[key], key) != key:
            raise ResampleError(f"keys {quote(spelled[usual[key]])} and {quote(key)} mean the same; keep one")
    entries = {key: value[spelling] for key, spelling in spelled.items() if value[spelling] is not None}
    for key in required:
        if key not in entries:
            raise ResampleError(f"key {quote(key)} is missing")
    return entries


def as_list(value: Any) -> list[Any]:
    """A lone item stands for a list of one."""
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise unexpected(value, "a string")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ResampleError(f"{quote(value)} holds half of a surrogate pair") from None
    return value


def is_integer(value: Any) -> bool:
    """Whether `value` is one of int64's numbers, however it is spelled: 1, 1.0 or true."""
    return isinstance(value, int | float) and -(2**63) <= value < 2**63 and value == int(value)


def as_integer(value: Any) -> int:
    if not is_integer(value):
        raise unexpected(value, "a whole number")
    return int(value)

"""Keys by which `resize` and `warp` know arguments that they have already checked."""

import marshal
from typing import Any

_PLAIN = frozenset({type(None), bool, int, float, str})
_VERSION = 2  # later ones also spell out which objects are shared


def spelled(*arguments: Any) -> bytes | None:
    """Unlike a tuple, this tells 1 from 1.0 and from True, of which a function may refuse some."""
    try:
        return marshal.dumps(arguments, _VERSION)
    except ValueError:
        return None


def are_plain(*arguments: Any) -> bool:
    """Whether nothing else has their spelling. An array is spelled as its bytes, whatever its type."""
    return all(are_plain(*x) if type(x) in (tuple, list) else type(x) in _PLAIN for x in arguments)

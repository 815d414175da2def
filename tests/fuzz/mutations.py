"""Edits that mostly keep a file well formed, so that it gets past its reader's first check."""

import copy
import math
import re

import resample_ir as rir
from resample_ir.ir.graph import Op
from resample_ir.ir.indexing import Border
from resample_ir.ir.tables import recipes
from resample_ir.ir.types import DType

INTEGERS = [0, 1, 1, 2, 2, 3, 4, 5, 7, 16, 33, 64, 255, -1, -2, -7, 2**31, 2**40, 2**63 - 1, -(2**63), 2**70]
FLOATS = [0.0, -0.0, 0.5, -1.5, 2.0, 1e-9, 1e-40, 5e-324, 1e9, 1e39, 1e308, math.inf, -math.inf, math.nan]
_ODD_VALUES = [None, True, False, "", "é\0\ud800", "%0", [], {}, [[]], [None], [1, 2], [0.5], 10**400]
_ODD_TOKENS = ["none", "true", "[]", "{}", "[[]]", '""', '"\\ud800"', "u8[]", "f32[0]()", "1 / 3", "9" * 400]
_KINDRED_WORDS = [
    *map(list, (DType, Border, recipes.Filter, recipes.Coord, recipes.Arith, recipes.Rounding, recipes.Edge)),
    *map(list, (recipes.Combine, recipes.FixedPoint, Op.registry)),
    ["true", "false"],
    ["import", "simplify", "fuse", "tile"],
    ["+", "-", "*", "/", "//", "%", "<", "==", "and"],
]
_TOKEN = re.compile(r'(?:base64|%)?"(?:\\.|[^"\\])*"|%?[\w.]+|//|[<=!]=|\n|\S')
_ATTRIBUTE = re.compile(r"\w+ = (?:[-\w.]+|\[[-\d, ]*\])(?=[,}])")
_WRONG_TYPES = re.compile(r"line (\d+): \w+: it gives (.*), but the line names \d+: (.*)")


def edit_bytes(rng, data):
    at = rng.randrange(len(data) + 1)
    end = at + rng.choice([0, 1, 1, 1, 4, 40, len(data)])
    return data[:at] + rng.choice([b"", b"\0", b"\xff" * 4, rng.randbytes(1), rng.randbytes(4)]) + data[end:]


def edit_ir(rng, text, donor):
    """`donor` is another graph's text, which lends its attributes and lines."""
    for _ in range(rng.choice([1, 1, 2, 3])):
        text = rng.choices([_edit_token, _add_attribute, _edit_line], [14, 4, 1])[0](rng, text, donor)
    return _retyped(text)


def _edit_token(rng, text, donor):
    tokens = [x for x in _TOKEN.finditer(text) if x[0] not in "[]{}(),:=\n" or rng.random() < 0.01]
    # The types of results are put right afterwards, so an edit there would be undone.
    editable = [x for x in tokens if " : " not in text[text.rfind("\n", 0, x.start()) + 1 : x.start()]]
    chosen = rng.choice(editable or tokens)
    old, kin = chosen[0], [words for words in _KINDRED_WORDS if chosen[0] in words]
    if rng.random() < 0.08:
        new = rng.choice([*_ODD_TOKENS, rng.choice(_TOKEN.findall(donor))])
    elif kin:
        new = rng.choice(rng.choice(kin))
    elif old[0].isdigit():
        new = repr(rng.choice(FLOATS if "." in old or rng.random() < 0.1 else INTEGERS))
    elif old[0] == "%":
        new = rng.choice([x[0] for x in tokens if x[0][0] == "%"])
    else:
        new = rng.choice([f"{old} * {rng.choice(INTEGERS)}", f"{old} - {rng.choice(INTEGERS)}", old, old])
    if rng.random() < 0.15:
        return _TOKEN.sub(lambda token: new if token[0] == old else token[0], text)
    return text[: chosen.start()] + new + text[chosen.end() :]


def _add_attribute(rng, text, donor):
    """Defaults are not printed, so most attributes are missing from any one graph."""
    ours, theirs = list(_ATTRIBUTE.finditer(text)), _ATTRIBUTE.findall(donor)
    if not (ours and theirs):
        return text
    chosen = rng.choice(ours)
    key = chosen[0].split()[0]
    neighbours = [x for line in donor.splitlines() if f"{key} = " in line for x in _ATTRIBUTE.findall(line)]
    return f"{text[: chosen.end()]}, {rng.choice(neighbours or theirs)}{text[chosen.end() :]}"


def _edit_line(rng, text, donor):
    lines = text.split("\n")
    at = rng.randrange(len(lines))
    lines[at : at + rng.randrange(2)] = rng.sample([rng.choice(lines), rng.choice(donor.split("\n"))], 1)
    return "\n".join(lines)


def _retyped(text):
    """With the types that the parser says the nodes give."""
    for _ in range(12):
        try:
            rir.parse(text)
        except Exception as error:  # one of another kind is met again, and reported, when the file is opened
            if wrong := _WRONG_TYPES.match(str(error)):
                *before, rest = text.split("\n", int(wrong[1]) - 1)
                rest = re.sub(
                    r" : .*?(?= from | \{$|$)", lambda _: f" : {wrong[2]}", rest, count=1, flags=re.M
                )
                text = "\n".join([*before, rest])
                continue
        break
    return text


def edit_json(rng, document, donor):
    """Values give way to others that the same key has, here or in `donor`, or to extremes."""
    document = copy.deepcopy(document)
    known = [*_slots(document), *_slots(donor)]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (slots := list(_slots(document))):
            break
        leaves = [slot for slot in slots if not isinstance(slot[0][slot[1]], dict | list)]
        parent, key, label = rng.choice(leaves if leaves and rng.random() < 0.7 else slots)
        old, draw = parent[key], rng.random()
        kin = [other[at] for other, at, name in known if name == label and _has(other, at)] or [old]
        other = copy.deepcopy(rng.choice(kin))
        if draw < 0.08:
            del parent[key]
        elif draw < 0.16:
            parent[key] = copy.deepcopy(rng.choice(_ODD_VALUES))
        elif draw < 0.24 and isinstance(parent, list):
            parent.insert(key, other)
        elif draw < 0.6 and isinstance(old, dict) and isinstance(other, dict):
            old.update(other)
        elif draw < 0.85 and type(old) in (int, float):
            parent[key] = rng.choice(FLOATS if type(old) is float or rng.random() < 0.1 else INTEGERS)
        elif draw < 0.85 and isinstance(old, str) and re.search(r"\b\d", old):
            parent[key] = _edit_number(rng, old)
        else:
            parent[key] = other
    return document


def _has(parent, key):
    return key in parent if isinstance(parent, dict) else key < len(parent)


def _edit_number(rng, text):
    number = rng.choice(list(re.finditer(r"\b\d+", text)))
    return f"{text[: number.start()]}{rng.choice(INTEGERS)}{text[number.end() :]}"


def _slots(value, label=""):
    """Each (container, key, label) below `value`. The items of a list are labelled after the list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            name = key if isinstance(key, str) else f"{label}[]"
            if name != "metadata":  # stack traces, which make up much of a .pt2 and are never read
                yield value, key, name
                yield from _slots(value[key], name)

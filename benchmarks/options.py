"""What the command lines share."""

import argparse
from collections.abc import Collection, Sequence


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1 up, not {text}")
    return int(text)


def chosen(
    parser: argparse.ArgumentParser, kind: str, names: Sequence[str], known: Collection[str]
) -> list[str]:
    """`names` without repeats, or all that are known if there are none."""
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no {kind} {', '.join(unknown)}; use {', '.join(known)}")
    return list(dict.fromkeys(names or known))

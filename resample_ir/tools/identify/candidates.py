"""What `identify` answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

FEW_VALUES = 1e-3  # a library may differ from its own preset in this share, and from another in fewer
_MOST_ALIKE = 40  # more presets than share any one filter: only those that smooth a plain copy are left


class Match(StrEnum):
    EXACT = "exact"
    CLOSE = "close"  # rounding explains the rest
    NONE = "none"


class Equivalent(NamedTuple):
    call: str
    source: str


@dataclass(frozen=True)
class Candidate:
    """One result, compared with `after` in every value. Errors are in the images' own units."""

    call: str  # an expression of `before`, `rir` and `np`; with JPEG, also of `io` and Pillow's `Image`
    source: str  # the same, in the words of the library that it imitates
    max_error: float
    mean_error: float
    differing: float  # the share of values, from 0 to 1
    match: Match
    equivalents: tuple[Equivalent, ...] = ()  # the other presets that give the very same pixels
    leads: bool = False  # whether the images cannot tell it from the first
    certain: bool = False  # whether it is exact on every processor


def verdict(candidates: Sequence[Candidate]) -> str:
    """What the result of `identify` shows, in a sentence or two."""
    best, worst = candidates[0], candidates[-1]
    if best.match is Match.NONE:
        return (
            "No resize that was tried comes close. The image may also have been cropped, padded, sharpened, "
            "converted in colour or resized twice."
        )
    # The list goes on until a preset fails. Among integers, an exact match still beats those one level off.
    all_fit = worst.match is not Match.NONE and (not best.certain or worst.max_error < 1)
    if all_fit or len(best.equivalents) > _MOST_ALIKE:
        return "Every resize fits, so these images cannot tell. Use a picture with detail, in two sizes."
    tied = [x for x in candidates[1:] if x.leads and best.match is Match.CLOSE]
    count = len(tied) + sum(len(x.equivalents) for x in (best, *tied))
    others = f" So {'does 1 other preset' if count == 1 else f'do {count} other presets'}." * bool(count)
    if best.match is Match.EXACT:
        near = [x for x in candidates if x.match is Match.CLOSE and (x.leads or x.differing < FEW_VALUES)]
        almost = f" A few values off: {', '.join(x.source for x in near)}." if near else ""
        return f"{best.source} gives exactly these pixels.{others}{almost}"
    lucky = "".join(f" On this processor {x.source} is exact." for x in candidates if x.match is Match.EXACT)
    return f"{best.source} gives these pixels, but for rounding.{others}{lucky}"

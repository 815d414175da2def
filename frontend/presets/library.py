"""What a preset is: a library's choices, and its rules as functions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Dim, Scalar, apply, equal, ratio
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.types import DType
from resample_ir.support.records import record


@record()
class Extent:
    """One axis of a resize. `factor` is the scale that the caller gave, if they gave one."""

    axis: int
    length: Dim
    size: Dim
    factor: Scalar | None = None
    box: tuple[Scalar, Scalar] | None = None  # the ends of the part that is resized, as the caller gave them

    @property
    def ratio(self) -> Any:
        return ratio(self.size, self.length)

    @property
    def scale(self) -> Any:
        return self.ratio if self.factor is None else self.factor

    @property
    def keeps_length(self) -> Any:
        return equal(self.size, self.length)

    @property
    def is_unchanged(self) -> Any:
        begin, end = self.box or (0, self.length)
        return self.keeps_length & equal(begin, 0) & equal(end, self.length)


@record()
class Sampling:
    """The caller's choices, checked and with the library's defaults filled in."""

    mode: str
    antialias: bool
    align_corners: bool

    @property
    def blends(self) -> bool:
        return self.mode not in ("nearest", "nearest-exact")


@record()
class Flags:
    """The values that a library takes with one mode. The first of each is its default."""

    antialias: tuple[bool, ...] = (False,)
    align_corners: tuple[bool, ...] = (False,)


EITHER = (False, True)


@record()
class SizeRule:
    """An output length from an input length and, if `scaled`, a scale."""

    size: Callable[..., Dim]
    scaled: bool = False


def rounded_scaled(length: Scalar, factor: Scalar) -> Any:
    return apply("round", length * factor)


@dataclass(frozen=True)
class Library:
    modes: Mapping[str, Flags]
    scaled_length: Callable[[Any, Any], Dim]
    node: Callable[[Sampling, DType, Sequence[Extent]], Interpolate]
    default_mode: str = "linear"
    spellings: Mapping[str, str] = field(default_factory=dict)  # its own other names of modes
    every_axis: bool = False  # whether a lone size or scale is for all axes, and not for the last two
    images_only: bool = False  # at most two axes
    size_rules: Mapping[str, SizeRule] = field(default_factory=dict)
    channels_last: bool = False  # whether its own arrays are HWC
    weighs_alpha: bool = False
    takes_box: bool = False
    # Its own way to take an array that it blends through floats. The function resizes them.
    blended: Callable[[Emitter, Value, Callable[[Value], Value]], Value] | None = None
    # The types that it rounds after each axis, halves away from zero, and what holds them in between.
    rounded_types: Mapping[DType, DType] = field(default_factory=dict)
    passes: Callable[[Sequence[Extent]], Sequence[Sequence[Extent]]] = lambda extents: [extents]
    # Its own way to apply a node to u8, where that is not in floats.
    blended_bytes: Callable[[Emitter, Value, Interpolate, Sequence[Extent]], Value | None] = lambda *_: None

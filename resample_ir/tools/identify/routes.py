"""The ways in which programs take an integer image through floats and back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from resample_ir.ir.types import Array
from resample_ir.tools.identify.presets import Preset


class Rounding(NamedTuple):
    words: str
    text: str
    apply: Callable[[Array, int], Array]  # to the values, given the type's largest


_ROUNDINGS = (
    Rounding("rounded", "({x}).round().clip(0, {top})", lambda x, top: x.round().clip(0, top)),
    Rounding("rounded with halves up", "({x} + 0.5).clip(0, {top})", lambda x, top: (x + 0.5).clip(0, top)),
    Rounding("truncated", "({x}).clip(0, {top})", lambda x, top: x.clip(0, top)),
)
_WRAPPED = Rounding("truncated and not clipped", "({x}).astype(np.int32)", lambda x, top: x.astype(np.int32))
_OVERSHOOTING = ("cubic", "lanczos", "mitchell", "spline")


@dataclass(frozen=True)
class Route:
    """Without a rounding, the image is resized in its own type."""

    dtype: np.dtype[Any]
    rounding: Rounding | None = None
    normalized: bool = False  # whether the floats run from 0 to 1

    @property
    def top(self) -> int:
        return int(np.iinfo(self.dtype).max)

    @property
    def resized_as(self) -> np.dtype[Any]:
        return np.dtype(np.float32) if self.rounding else self.dtype

    @property
    def words(self) -> str:
        if not self.rounding:
            return ""
        return f"through float32{' in [0, 1]' * self.normalized}, {self.rounding.words}"

    def enter(self, image: Array) -> Array:
        image = image.astype(self.resized_as, copy=False)
        return image / self.top if self.normalized else image

    def leave(self, result: Array) -> Array:
        if not self.rounding:
            return result
        return self.rounding.apply(result * self.top if self.normalized else result, self.top).astype(
            self.dtype
        )

    def text(self, image: str, resize: Callable[[str], str]) -> str:
        if not self.rounding:
            return resize(image)
        image += ".astype(np.float32)"
        x = f"{resize(f'{image} / {self.top}')} * {self.top}" if self.normalized else resize(image)
        template = self.rounding.text if self.normalized else self.rounding.text.replace("({x})", "{x}")
        return f"{template.format(x=x, top=self.top)}.astype(np.{self.dtype})"


def routes(dtype: np.dtype[Any], preset: Preset) -> list[Route]:
    """The plainest first."""
    plain = [Route(dtype)] if preset.keeps(dtype) else []
    if dtype.kind != "u" or preset.mode.startswith("nearest"):
        return plain
    roundings = (*_ROUNDINGS, _WRAPPED) if preset.mode.startswith(_OVERSHOOTING) else _ROUNDINGS
    return [*plain, *(Route(dtype, x, normalized) for normalized in (False, True) for x in roundings)]

"""Saving as JPEG. A candidate that is saved with the same settings loses the same detail."""

import io
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image

from resample_ir.ir.types import Array

_QUALITIES = range(10, 101)
_SUBSAMPLINGS = ("4:2:0", "4:2:2", "4:4:4")
_MOST_QUALITIES = 5
_LOWER = 3
_NOISE = 0.1  # in levels; a change below it says nothing


class Jpeg(NamedTuple):
    quality: int
    subsampling: str

    def apply(self, image: Array) -> Array:
        file = io.BytesIO()
        Image.fromarray(image).save(file, "JPEG", quality=self.quality, subsampling=self.subsampling)
        return np.asarray(Image.open(file))

    @property
    def words(self) -> str:
        return f"saved as JPEG at quality {self.quality}"

    def text(self, image: str) -> str:
        settings = f'"JPEG", quality={self.quality}, subsampling="{self.subsampling}"'
        return f"np.asarray(Image.open(Image.fromarray({image}).save(f := io.BytesIO(), {settings}) or f))"


def jpeg_settings(image: Array) -> list[Jpeg]:
    """Those that `image` is likeliest to have been saved with.

    Saving it again changes it far less at its own quality than at a slightly lower one.
    """
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
        return []
    subsamplings = _SUBSAMPLINGS if image.ndim == 3 else _SUBSAMPLINGS[-1:]
    grey = np.asarray(Image.fromarray(image).convert("L"))
    change = {
        q: np.abs(Jpeg(q, "4:4:4").apply(grey) - grey.astype(int)).mean() + _NOISE for q in range(1, 101)
    }
    qualities = sorted(_QUALITIES, key=lambda q: change[q] / change[q - _LOWER])[:_MOST_QUALITIES]
    return [Jpeg(*x) for x in product(qualities, subsamplings)]

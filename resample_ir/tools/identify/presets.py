"""The arguments of `rir.resize` that are worth trying."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from resample_ir.frontend.common.alpha import has_alpha
from resample_ir.frontend.presets.resize import LIBRARIES, Request, resized
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.support.errors import ResampleError

Size: TypeAlias = tuple[int, int]
Scale: TypeAlias = tuple[Fraction, Fraction]

# Of presets that tie, the first is named: so those that people resize images with come first.
_LIKELIEST = ("pillow", "opencv")
_FOLLOW_SCALE = ("torch", "onnx", "opencv")  # the others place their pixels by the sizes alone
_SPELLINGS = {
    "torch": {"linear": "bilinear", "cubic": "bicubic"},
    "pillow": {"linear": "bilinear", "cubic": "bicubic", "nearest-exact": "nearest"},
    "opencv": {"lanczos": "lanczos4", "nearest-exact": "nearest_exact"},
    "scipy": {"nearest": "0", "linear": "1", "spline": "3"},
    "tensorflow": {"linear": "bilinear", "cubic": "bicubic", "mitchell": "mitchellcubic"},
}
_NO_FILTER_TO_WIDEN = ("nearest", "area")  # some libraries take `antialias` with these, to no effect
_NOT_IN_TORCH = ("box", "hamming")
_DENOMINATORS = (*range(1, 11), 16, 20, 100, 1000)  # of the scales that people type
_MOST_TYPED_SCALES = 4


@dataclass(frozen=True)
class Preset:
    """A flag is None where the library offers no choice."""

    like: str
    mode: str
    antialias: bool | None
    align_corners: bool | None
    alpha: bool | None

    def request(self, size: Size, scale: Scale | None) -> Request:
        factors = None if scale is None else tuple(map(float, scale))
        return Request(None if factors else size, factors, axes=(0, 1), size_rule=None, **vars(self))

    def keeps(self, dtype: np.dtype[Any]) -> bool:
        """Whether it takes images of this type, and returns them in it."""
        emit, image = Emitter(), TensorType(DType.of(dtype), (3, 3, 4))
        try:
            return resized(emit, emit.input("x", image), self.request((2, 2), None)).dtype is image.dtype
        except ResampleError:
            return False

    @property
    def flags(self) -> list[str]:
        flags = {"antialias": self.antialias, "align_corners": self.align_corners, "alpha": self.alpha}
        return [f"{name}={value}" for name, value in flags.items() if value is not None]

    @property
    def source(self) -> str:
        mode = _SPELLINGS.get(self.like, {}).get(self.mode, self.mode)
        match self.like:
            case "pillow":
                return f"Pillow {mode.upper()}"
            case "opencv":
                return f"OpenCV INTER_{mode.upper()}"
            case "torch" if mode in _NOT_IN_TORCH:
                return f"Pillow's {mode.upper()} filter with PyTorch's rules"
            case "scipy":
                grid = "" if self.align_corners else ', mode="mirror", grid_mode=True'
                return f"scipy zoom(order={mode}{grid})"
            case "skimage":
                return f"scikit-image resize(anti_aliasing={self.antialias})"
            case "jax" | "tensorflow":
                listed = ", ".join([f'method="{mode}"', *self.flags])
                return f"{'JAX' if self.like == 'jax' else 'TensorFlow'} image.resize({listed})"
        function = {"torch": "PyTorch interpolate", "onnx": "ONNX Resize", "mxnet": "MXNet BilinearResize2D"}
        arguments = [f'mode="{mode}"'] * (self.like != "mxnet") + self.flags
        if self.like == "onnx":
            arguments[1:] = ["antialias=1"] * bool(self.antialias)
            arguments += ['coordinate_transformation_mode="align_corners"'] * bool(self.align_corners)
        return f"{function[self.like]}({', '.join(arguments)})"


def presets(image: Array) -> Iterator[Preset]:
    transparent = has_alpha(DType.of(image.dtype), image.shape, axes=(0, 1))
    for like in dict.fromkeys([*_LIKELIEST, *LIBRARIES]):
        for mode, flags in LIBRARIES[like].modes.items():
            if (like, mode) != ("pillow", "nearest-exact"):  # another name of its nearest
                antialias = () if mode in _NO_FILTER_TO_WIDEN else flags.antialias
                choices = (x if len(x) > 1 else [None] for x in (antialias, flags.align_corners))
                weighs_alpha = transparent and LIBRARIES[like].weighs_alpha and mode != "nearest"
                alphas = [None, False] if weighs_alpha else [None]
                yield from (Preset(like, mode, *chosen) for chosen in product(*choices, alphas))


def scales(preset: Preset, source: Size, size: Size) -> list[Scale]:
    """The likely values of `scale` that give `size`, but place the pixels otherwise than `size` does."""
    if preset.like not in _FOLLOW_SCALE:
        return []
    ratios = [Fraction(m, n) for n, m in zip(source, size, strict=True)]

    def fits(axis: int, scale: Fraction) -> bool:
        return bool(LIBRARIES[preset.like].scaled_length(source[axis], float(scale)) == size[axis])

    def typed(axis: int) -> list[Fraction]:
        near = (Fraction(f(ratios[axis] * d), d) for d in _DENOMINATORS for f in (math.floor, math.ceil))
        return [scale for scale in dict.fromkeys(near) if fits(axis, scale)]

    heights, widths = typed(0), typed(1)
    shared = sorted({x for x in heights + widths if fits(0, x) and fits(1, x)}, key=lambda x: x.denominator)
    # A scale is also computed, to bring one side to a length.
    shared = shared[:_MOST_TYPED_SCALES] + [x for x in ratios if fits(0, x) and fits(1, x)]
    pairs = [(x, x) for x in shared] or list(product(heights[:2], widths[:2]))
    return [pair for pair in dict.fromkeys(pairs) if list(pair) != ratios]


def format_scale(scale: Scale) -> str:
    height, width = (str(float(x)) if 1000 % x.denominator == 0 else str(x) for x in scale)
    return height if height == width else f"({height}, {width})"

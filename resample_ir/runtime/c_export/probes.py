"""Likely calls of a model with open sizes. They decide only which sizes an object is quickest at."""

from collections.abc import Iterator
from random import Random
from typing import Any

from resample_ir.ir.expr import Expr, Number, Symbol, substitute
from resample_ir.ir.graph import Input
from resample_ir.runtime.c_export.open_model import OpenModel
from resample_ir.support.errors import ResampleError

_PROBES = 300
_PHOTOS = [
    (224, 224), (256, 256), (240, 320), (333, 500), (375, 500), (360, 480), (360, 640), (427, 640),
    (480, 640), (512, 512), (640, 640), (600, 800), (768, 1024), (720, 1280), (1024, 1024), (1080, 1920),
    (1200, 1600), (1440, 2560), (1536, 2048), (2160, 3840), (3000, 4000), (3024, 4032),
]  # fmt: skip
_SCALES = [0.25, 0.5, 0.5, 0.75, 1.5, 2.0, 2.0, 3.0, 4.0]
_MOST_CHANNELS = 4


def probes(model: OpenModel) -> list[tuple[Any, ...]]:
    """Their keys, with repeats, and the same ones every time. The first has the examples' sizes."""
    rng, keys = Random(0), []
    for number in range(_PROBES):
        try:
            keys.append(tuple(_key(model, rng, number == 0)))
        except ResampleError:
            continue  # a length that is worked out from others has no value at these
    return keys


def _key(model: OpenModel, rng: Random, is_first: bool) -> Iterator[Number]:
    inputs = model.planner.graph.inputs
    symbols: dict[Expr, Number] = dict(model.known)
    for number in model.open:
        lengths = zip(inputs[number].shape, _likely_shape(inputs[number], rng, is_first), strict=True)
        symbols = {x: n for x, n in lengths if isinstance(x, Symbol)} | symbols
    for number in model.open:
        shape = [substitute(x, symbols) for x in inputs[number].shape]
        yield from (x if isinstance(x, int) and 0 <= x < 2**32 else 1 for x in shape)
    # Values that set shapes are taken to be the sizes or the scales of the image's last axes.
    image, scale = max(inputs, key=lambda x: x.rank), rng.choice(_SCALES)
    sides = dict(zip(reversed(_spatial_axes(image)), _photo(rng, largest=1024), strict=False))
    for number, index in model.elements:
        type = model.types[number]
        axis = image.rank - type.nbytes // type.dtype.itemsize + index
        is_kept = type.nbytes == image.rank * type.dtype.itemsize and axis not in sides
        if type.dtype.is_float:
            yield 1.0 if is_kept else scale
        else:
            length = substitute(image.shape[axis], symbols) if is_kept else sides.get(axis, 224)
            yield length if isinstance(length, int) and type.dtype.itemsize > 1 else rng.randrange(2)


def _spatial_axes(x: Input) -> range:
    """The last two, or three of a volume, that come before any interleaved channels."""
    last = x.example[-1] if x.example else x.shape[-1] if x.rank else None
    is_named = isinstance(last, Symbol) and last.name.lower() in ("c", "channels")
    stop = x.rank - (x.rank > 2 and (is_named or (isinstance(last, int) and last <= _MOST_CHANNELS)))
    return range(max(stop - (3 if x.rank == 5 else 2), 0), stop)


def _likely_shape(x: Input, rng: Random, is_first: bool) -> list[int]:
    spatial, is_near = _spatial_axes(x), is_first or rng.random() < 0.3
    sides = _photo(rng, largest=4096) if len(spatial) < 3 else [rng.randint(16, 256) for _ in spatial]
    zoom, shape = 1.0 if is_first else 2 ** rng.uniform(-1, 1), []
    for axis in range(x.rank):
        if axis not in spatial:
            usual = x.example[axis] if x.example else 1 if axis == 0 and x.rank > 3 else 3
            shape.append(usual if is_first or rng.random() < 0.8 else rng.choice([1, 2, 3, 4, 8]))
        elif x.example and is_near:
            shape.append(max(round(x.example[axis] * zoom), 1))
        else:
            shape.append(sides[axis - spatial.start])
    return shape


def _photo(rng: Random, largest: int) -> list[int]:
    """Its height and width."""
    sides = list(rng.choice([x for x in _PHOTOS if max(x) <= largest]))
    if rng.random() < 0.6:  # it was cropped
        sides = [round(side * rng.uniform(0.3, 1.1)) for side in sides]
    return sides[::-1] if rng.random() < 0.3 else sides

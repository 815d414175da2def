"""A preset as steps that can be taken on any patch of an image: its tap tables, and what surrounds them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from resample_ir.frontend.common.alpha import premultiplied, unpremultiplied
from resample_ir.frontend.presets.resize import Request, resized, weighs_alpha
from resample_ir.ir import interpreter
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.tables.recipes import Narrowing
from resample_ir.ir.tables.taps import TapTable
from resample_ir.ir.types import Array, DType, TensorType


class Steps:
    """What `request` does to an HW or HWC image. `tables` is by axis, in the order of the passes."""

    def __init__(self, request: Request, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self._dtype = DType.of(dtype)
        self.shape, passes = _passes(request, self._dtype, shape)
        if request.like == "opencv" and len(passes) > 1:  # parts of one pass, which only round differently
            _, passes = _passes(request, DType.F32, shape)
        self._rounds_each_pass = len(passes) > 1
        self.tables: dict[int, TapTable] = {}
        for tables in passes:
            for axis, table in tables.items():
                # Of several passes, each copies the axes that it leaves to the others.
                if not self._rounds_each_pass or len(table) != shape[axis]:
                    self.tables.setdefault(axis, table)
        blends = self.shape != shape and not request.mode.startswith("nearest")
        self._weighs_alpha = blends and weighs_alpha(request, self._dtype, shape)

    def before_passes(self, pixels: Array) -> Array:
        return _evaluated(premultiplied, pixels) if self._weighs_alpha else pixels

    def after_pass(self, pixels: Array, table: TapTable) -> Array:
        rounds = (table.rounds and table.narrowing is Narrowing.ROUND) or self._rounds_each_pass
        return np.floor(pixels + 0.5).clip(*self._dtype.limits) if rounds else pixels

    def after_passes(self, pixels: Array) -> Array:
        return _evaluated(unpremultiplied, pixels) if self._weighs_alpha else pixels


def _passes(
    request: Request, dtype: DType, shape: tuple[int, ...]
) -> tuple[tuple[int, ...], list[dict[int, TapTable]]]:
    """With the shape of the result."""
    emit = Emitter()
    result = resized(emit, emit.input("x", TensorType(dtype, shape)), request).type.sizes
    return result, [x.op.tables(x.operands[0].type.sizes) for x in emit.nodes if isinstance(x.op, Separable)]


def _evaluated(step: Callable[[Emitter, Value, int], Value], pixels: Array) -> Array:
    emit = Emitter()
    result = step(emit, emit.input("x", TensorType(DType.U8, pixels.shape)), 2)
    return interpreter.run(emit.finish("step", [result]), [pixels.astype(np.uint8)])[0].astype(pixels.dtype)

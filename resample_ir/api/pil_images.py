"""PIL images in `resize` and `warp`. It imports Pillow, so it waits for a call that brings such an image."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from resample_ir.api.fills import Fill, colour_axis, numbers_in
from resample_ir.frontend.presets.resize import Request, resized_axes, sampling_of
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.support.hosts import in_native_order

PLANE = (0, 1)  # the height and the width, in the array of an image
_WITH_PALETTE = ("P", "PA")
_PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}
_LAB_SIGNS = np.array([0, 128, 128], np.uint8)  # Pillow hands out a and b signed, but filters them offset


class Pixels:
    """The array of an image, and the way back to an image with the same mode, palette and `info`."""

    def __init__(self, image: Image.Image, out: Any, premultiplies: bool = False) -> None:
        if out is not None:
            raise ResampleError(
                "out is for arrays, but x is a PIL image; leave it out, or pass np.asarray(x)"
            )
        image.load()  # which may change its mode
        self._image, self.mode = image, image.mode
        self._held_as = _PREMULTIPLIED.get(self.mode, self.mode) if premultiplies else self.mode
        array = np.asarray(image if self._held_as == self.mode else image.convert(self._held_as))
        self._dtype = np.dtype(np.uint8) if self.mode == "1" else array.dtype  # whose true is the byte 255
        self.array = self._signs_flipped(in_native_order(array.view(self._dtype)))

    @property
    def may_blend(self) -> bool:
        return self.mode not in ("1", *_WITH_PALETTE)

    def request(self, request: Request) -> Request:
        """For the array. The image's mode says whether it has alpha, which a count of channels cannot."""
        request = replace(request, axes=PLANE if request.axes is None else request.axes)
        self.check_axes(resized_axes(request, self.array.ndim))
        has_alpha = self.mode in _PREMULTIPLIED
        if request.alpha and not has_alpha:
            raise ResampleError(f"alpha=True is for the modes LA and RGBA, not {self.mode}")
        request = request if has_alpha else replace(request, alpha=False)
        if self.may_blend or not sampling_of(request).blends:
            return request
        if request.like != "pillow":
            raise ResampleError(f'an image of mode {self.mode} cannot be blended; use mode="nearest"')
        return replace(request, mode="nearest", antialias=None)

    def check_axes(self, axes: Any) -> None:
        if not {*axes} <= {*PLANE}:
            raise ResampleError(
                "a PIL image has its height on axis 0 and its width on axis 1; use only those"
            )

    def fill(self, fill: Fill) -> Fill:
        """As `array` holds a colour."""
        if self._held_as == self.mode:
            return fill
        numbers, bands = numbers_in(fill), self.array.shape[-1]
        if len(numbers) > 1:
            colour_axis(len(numbers), self.array.shape, PLANE)
        colour = np.broadcast_to([DType.U8.scalar(number) for number in numbers], bands)
        return tuple(Image.frombytes(self.mode, (1, 1), colour.tobytes()).convert(self._held_as).tobytes())

    def restored(self, result: Array) -> Image.Image | list[Image.Image]:
        """A batch of transforms gives a list."""
        if result.dtype != self.array.dtype:
            raise ResampleError(
                f"this library gives {result.dtype}, which an image of mode {self.mode} cannot hold; "
                "pass np.asarray(x)"
            )
        if result.ndim > self.array.ndim:
            return [self.restored(item) for item in result]  # type: ignore[misc]
        size = result.shape[1], result.shape[0]
        # A crop is the one public way to an image with the very same palette.
        is_indexed = self.mode in _WITH_PALETTE
        image = self._image.crop((0, 0, *size)) if is_indexed else Image.new(self._held_as, size, None)
        data = np.ascontiguousarray(self._signs_flipped(result), self._dtype)
        image.frombytes(data, "raw", "1;8" if self.mode == "1" else self._held_as)
        image = image if self._held_as == self.mode else image.convert(self.mode)
        image.info = {key: copy(x) if isinstance(x, list) else x for key, x in self._image.info.items()}
        return image

    def _signs_flipped(self, array: Array) -> Array:
        return array ^ _LAB_SIGNS if self.mode == "LAB" else array

"""One guess at all that was done to an image, as pixels, as Python and in words."""

from dataclasses import dataclass

import numpy as np

from resample_ir.frontend.presets.resize import Request
from resample_ir.ir.types import Array
from resample_ir.tools.identify.jpeg import Jpeg
from resample_ir.tools.identify.presets import Preset, Scale, Size, format_scale
from resample_ir.tools.identify.routes import Route


@dataclass(frozen=True)
class Attempt:
    preset: Preset
    size: Size
    scale: Scale | None
    route: Route
    channels: tuple[int, ...] | None = None  # their order, if red and blue change places
    jpeg: Jpeg | None = None

    @property
    def request(self) -> Request:
        return self.preset.request(self.size, self.scale)

    @property
    def detours(self) -> float:
        """How far it is from a plain call. OpenCV rounds in ways of its own, which a route may stand for."""
        steps = (self.route.rounding is not None) + self.route.normalized
        return (self.scale is not None) + steps * (0.25 if self.preset.like == "opencv" else 1)

    def finish(self, resized: Array) -> Array:
        """All that follows the resize, up to saving."""
        pixels = self.route.leave(resized)
        return pixels[..., list(self.channels)] if self.channels else pixels

    def from_ideal(self, ideal: Array) -> Array:
        """The same, from the float64 resize of the image as it was given."""
        route, dtype = self.route, self.route.resized_as
        if dtype.kind == "u":  # through float32, so that the last bits of float64 decide no half
            ideal = ideal.astype(np.float32)
            ideal = (np.floor(ideal + 0.5) if self.preset.like == "scipy" else ideal.round()).clip(
                0, route.top
            )
        return self.finish((ideal / route.top if route.normalized else ideal).astype(dtype))

    def saved(self, pixels: Array) -> Array:
        return self.jpeg.apply(pixels) if self.jpeg else pixels

    @property
    def call(self) -> str:
        preset = self.preset
        lengths = f"scale={format_scale(self.scale)}" if self.scale else str(self.size)
        arguments = [lengths, "axes=(0, 1)", f'mode="{preset.mode}"', f'like="{preset.like}"', *preset.flags]
        text = self.route.text("before", lambda image: f"rir.resize({image}, {', '.join(arguments)})")
        if self.channels:
            text += f"[..., {list(self.channels)}]"
        return self.jpeg.text(text) if self.jpeg else text

    @property
    def source(self) -> str:
        remarks = [
            self.scale and f"by scale {format_scale(self.scale)}",
            self.route.words,
            self.channels and "red and blue swapped",
            self.jpeg and self.jpeg.words,
        ]
        said = "; ".join(str(remark) for remark in remarks if remark)
        return f"{self.preset.source} [{said}]" if said else self.preset.source

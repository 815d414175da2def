"""What an image had that its tensor lacks, and that the images made from it should have again."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from resample_ir.ir.graph import Graph, Value
from resample_ir.ir.types import Array, DType


@dataclass(frozen=True)
class Origin:
    dtype: np.dtype[Any]  # of the file's samples
    channels: int  # of the tensor
    profile: bytes | None = None
    palette: Array | None = None  # if the tensor holds its indices
    bands: tuple[int, ...] = ()  # as in a picture
    numbers_in: DType | None = None  # the tensor's type, if it holds the file's numbers without scaling
    is_beyond_profiles: bool = False  # as in a picture

    @property
    def colours(self) -> int:
        return colours_among(self.channels, self.bands)

    @property
    def needs_tiff(self) -> bool:
        return bool(self.bands) or self.dtype not in (np.uint8, np.uint16)


def colours_among(channels: int, bands: tuple[int, ...] = ()) -> int:
    """1 for grey and 3 for RGB."""
    return channels - len(bands) if bands else 1 if channels < 3 else 3


def origins_of(output: Value, graph: Graph, origins: Mapping[str, Origin]) -> list[Origin]:
    """Of the images that `output` is computed from, in the order of the inputs."""
    used = {output}
    for node in reversed(graph.nodes):
        if used.intersection(node.results):
            used.update(node.operands)
    return [origins[value.name] for value in graph.inputs if value in used and value.name in origins]

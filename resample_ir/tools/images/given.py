"""The inputs of one call, with what is known of the images among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from resample_ir.ir.types import Array
from resample_ir.tools.images.origin import Origin


@dataclass(frozen=True)
class Given:
    arrays: Mapping[str, Array]  # by input name
    origins: Mapping[str, Origin] = field(default_factory=dict)  # of those that were images
    white: float = 1  # what stands for white in the model's float tensors

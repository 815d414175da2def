"""Telling when the default axes of `resize` and `warp`, the last ones, would take in an image's channels."""

from resample_ir.ir.types import format_shape
from resample_ir.support.errors import ResampleError

_MOST_COLOURS = 4
_PIXELS_PER_BAND = 8  # a longer last axis holds bands if both sides are this many times as long
_PIXELS_PER_LIBRARY_BAND = 2  # an image library's own arrays are HWC, so there it takes less


def looks_channels_last(shape: tuple[int, ...], image_library: bool = False) -> bool:
    """To an image library, three axes are a height, a width and channels, however small the image is.

    It has no branch on a length, so that `jit` can make a requirement of it.
    """
    if len(shape) < 3:
        return False
    height, width, channels = shape[-3:]
    least_side = channels * (_PIXELS_PER_LIBRARY_BAND if image_library else _PIXELS_PER_BAND)
    are_bands = (channels > _MOST_COLOURS) & (least_side <= height) & (least_side <= width)
    # Small square planes are feature maps, and a batch that has few channels first is NCHW.
    is_image = (
        image_library | (width != channels)
        if len(shape) == 3
        else (width != channels) & (height > _MOST_COLOURS)
    )
    return are_bands | ((channels > 0) & (channels <= _MOST_COLOURS) & is_image)


def axes_needed(shape: tuple[int, ...], count: int) -> ResampleError:
    """The refusal, with both spellings of the `count` axes that may be meant."""
    before_channels, last = tuple(range(len(shape) - 1))[-count:], tuple(range(-count, 0))
    return ResampleError(
        f"x has shape {format_shape(shape)}, whose last axis looks like channels; "
        f"pass axes={before_channels} if it is, or axes={last} if it is not"
    )

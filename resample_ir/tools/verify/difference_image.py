"""A picture of where a result is off."""

import io

import numpy as np
from PIL import Image

from resample_ir.ir.types import Array
from resample_ir.tools.compare import distance
from resample_ir.tools.images.formats import channel_axes
from resample_ir.tools.verify.expectations import Expectation

_FAINTEST, _BRIGHTEST = 128, 255  # for red. Grey stays below


def difference_png(result: Array, expected: Expectation) -> bytes:
    """Black where the two are equal, grey within the slack and red beyond it. Brighter is farther."""
    errors = distance(result, expected.value)
    beyond = expected.errors(result) > expected.room(result)
    within, wrong = _plane(np.where(beyond, 0, errors)), _plane(np.where(beyond, errors, 0))
    grey = np.where(wrong > 0, 0, np.ceil(_shares(within) * (_FAINTEST - 1)))
    red = np.where(wrong > 0, _FAINTEST + _shares(wrong) * (_BRIGHTEST - _FAINTEST), grey)
    buffer = io.BytesIO()
    Image.fromarray(np.dstack([red, grey, grey]).astype(np.uint8)).save(buffer, "PNG")
    return buffer.getvalue()


def _plane(errors: Array) -> Array:
    """The largest of each pixel, over its channels and the batch."""
    errors = np.atleast_2d(errors)
    if errors.ndim > 2 and channel_axes(errors.shape) == [-1]:
        errors = errors.max(axis=-1)
    return np.asarray(errors.reshape(-1, *errors.shape[-2:]).max(axis=0))


def _shares(errors: Array) -> Array:
    """Of the largest finite one."""
    return np.asarray(np.minimum(errors / (errors.max(initial=0, where=np.isfinite(errors)) or 1), 1))

"""A colour space that a file gives by numbers, as the ICC profile that an output can carry."""

import numpy as np

from resample_ir.ir.types import Array
from resample_ir.tools.images.colour import SRGB_POINTS, made_profile

_RAMP = np.linspace(0, 1, 1024)
_SRGB_CURVE = np.where(_RAMP <= 0.04045, _RAMP / 12.92, ((_RAMP + 0.055) / 1.055) ** 2.4)
_D65, _P3 = SRGB_POINTS[:2], (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
_SMPTE = (*_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
# The code points of ITU-T H.273. Code 2 means unspecified, and viewers show video's curves as sRGB's.
_POINTS = {
    1: SRGB_POINTS,
    2: SRGB_POINTS,
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: _SMPTE,
    7: _SMPTE,
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
}
_CURVES = {4: _RAMP**2.2, 5: _RAMP**2.8, 8: _RAMP} | dict.fromkeys((1, 2, 6, 13, 14, 15), _SRGB_CURVE)


def fits_a_profile(primaries: int, transfer: int) -> bool:
    """Above all, the HDR curves PQ and HLG do not."""
    return primaries in _POINTS and transfer in _CURVES


def profile_of_codes(primaries: int, transfer: int) -> bytes | None:
    return _unless_srgb(_POINTS[primaries], _CURVES[transfer])


def profile_of_gamma(gamma: float | None, points: tuple[float, ...] | None) -> bytes | None:
    """From PNG's gAMA and cHRM. Writers put a gamma of 1/2.2 there to mean sRGB."""
    curve = _RAMP ** (1 / gamma) if gamma and abs(1 / gamma - 2.2) > 0.05 else _SRGB_CURVE
    return _unless_srgb(points if points and all(points[1::2]) else SRGB_POINTS, curve)


def _unless_srgb(points: tuple[float, ...], curve: Array) -> bytes | None:
    if curve is _SRGB_CURVE and np.allclose(points, SRGB_POINTS, rtol=0, atol=1e-3):
        return None
    return made_profile(3, curve, points)

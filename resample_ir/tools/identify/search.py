"""Screening every attempt, judging the best in full, and running those as their calls name them."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from resample_ir.api.resizing import resize
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError
from resample_ir.tools.compare import tolerance
from resample_ir.tools.identify.attempts import Attempt
from resample_ir.tools.identify.candidates import Candidate, Equivalent, Match
from resample_ir.tools.identify.fits import JPEG_LEFT, Fit, fits, leading
from resample_ir.tools.identify.jpeg import jpeg_settings
from resample_ir.tools.identify.presets import Preset, presets, scales
from resample_ir.tools.identify.routes import routes
from resample_ir.tools.identify.screening import Screen, distances

_TYPES = ("uint8", "uint16", "float16", "float32", "float64")
_FEWEST_CANDIDATES = 5
_SLACK = 1.05  # estimates within this factor of each other may be in the wrong order
_ROUNDING_SLACK = 0.1  # and so may those within this share of what rounding explains


def identify(before: Array, after: Array) -> list[Candidate]:
    """The resizes of `before` that come nearest to `after`, by mean error. Both are HW or HWC.

    Those that the images cannot tell apart lead, the plainest and likeliest first. That order is the same on
    every processor, while the figures are of this one's kernels. Each preset appears once, with the scale and
    the route through floats that suit it best. `verdict` says what the list shows.
    """
    _check_images(before, after)
    screen, allowed = Screen(before, after), _rounding_error(before)
    estimates = _estimates(screen, before, after, allowed)

    def near(estimate: float) -> float:
        return estimate * _SLACK + allowed * _ROUNDING_SLACK

    least = {preset: min(errors.values()) for preset, errors in estimates.items()}
    best: dict[Preset, Fit] = {}
    enough = np.inf
    for preset in sorted(least, key=least.__getitem__):
        if least[preset] > enough:
            break
        finalists = [x for x, error in estimates[preset].items() if error <= near(least[preset])]
        best[preset] = fit = _best_fit(finalists, before, after, allowed)
        distinct = len({np.float32(x.mean_error) for x in best.values()})
        if distinct >= _FEWEST_CANDIDATES and not fit.close:
            enough = min(enough, near(least[preset]))
    return _ranked([best[preset] for preset in estimates if preset in best], before, after)


def _check_images(before: Array, after: Array) -> None:
    for name, image in (("before", before), ("after", after)):
        if not isinstance(image, np.ndarray):
            raise ResampleError(f"{name} must be a NumPy array, not a {type(image).__name__}")
        if image.ndim not in (2, 3) or image.size == 0:
            raise ResampleError(f"{name} has shape {image.shape}; give one image, as HW or HWC")
        if str(image.dtype) not in _TYPES:
            raise ResampleError(f"{name} is {image.dtype}; give uint8, uint16 or floats")
        if image.dtype.kind == "f" and not np.isfinite(image).all():
            raise ResampleError(f"{name} has NaN or infinite values; resize an image without any")
    if before.shape[2:] != after.shape[2:]:
        first, second = (x.shape[2] if x.ndim == 3 else "no axis of" for x in (before, after))
        raise ResampleError(
            f"before has {first} channels and after has {second} channels, but a resize keeps them; "
            "convert both to the same, with the channels last"
        )
    if before.dtype != after.dtype:
        raise ResampleError(
            f"before is {before.dtype} and after is {after.dtype}, but a resize keeps the type; "
            f"convert before to {after.dtype} as your program does"
        )


def _rounding_error(before: Array) -> float:
    """How far a library's own pixels may be from its preset's."""
    if before.dtype.kind == "u":
        return 1
    dtype = DType.F16 if before.dtype == np.float16 else DType.F32  # some libraries weigh f64 in f32
    extremes = np.array([before.min(), before.max()])
    return tolerance(dtype, extremes, other_coordinates=before.shape[:2], onnxruntime=True)


def _estimates(
    screen: Screen, before: Array, after: Array, allowed: float
) -> dict[Preset, dict[Attempt, float]]:
    """Swapped channels and JPEG are settled for all presets at once, by what they do for the best."""
    source, size = (before.shape[0], before.shape[1]), (after.shape[0], after.shape[1])
    attempts = [
        Attempt(preset, size, scale, route)
        for preset in presets(before)
        for scale in (None, *scales(preset, source, size))
        for route in routes(before.dtype, preset)
    ]
    errors = {x: screen.error(x) for x in attempts}
    best = min(errors, key=errors.__getitem__)
    if after.shape[2:] in ((3,), (4,)) and errors[best] > 0:
        order = (2, 1, 0, 3)[: after.shape[2]]
        swapped = {y: screen.error(y) for y in (replace(x, channels=order) for x in errors)}
        if min(swapped.values()) * _SLACK < errors[best]:
            errors, best = swapped, min(swapped, key=swapped.__getitem__)
    if errors[best] > allowed * _ROUNDING_SLACK and (settings := jpeg_settings(screen.expected)):
        # JPEG blurs, so the best so far may be too soft a filter to judge the settings by.
        judges = [best, *(x for x in errors if not x.detours)]
        jpeg = min(settings, key=lambda jpeg: min(screen.error(replace(x, jpeg=jpeg)) for x in judges))
        saved = {y: screen.error(y) for y in (replace(x, jpeg=jpeg) for x in errors)}
        if min(saved.values()) < errors[best] * JPEG_LEFT:
            errors = saved
    by_preset: dict[Preset, dict[Attempt, float]] = {}
    for attempt, error in errors.items():
        by_preset.setdefault(attempt.preset, {})[attempt] = error
    return by_preset


def _best_fit(attempts: Sequence[Attempt], before: Array, after: Array, allowed: float) -> Fit:
    """Of one preset's attempts, the plainest of those with about the least error."""
    found = []
    for fit in fits(sorted(attempts, key=lambda x: x.detours), before, after, allowed):
        found.append(fit)
        if fit.unexplained == 0 or (not fit.close and fit.mean_error > allowed):
            break  # no other rounding can mend it
    return next(iter(leading(found)), min(found, key=lambda x: x.mean_error))


def _ranked(found: Sequence[Fit], before: Array, after: Array) -> list[Candidate]:
    leaders = leading(found)
    others = sorted((x for x in found if x not in leaders), key=lambda x: (not x.close, x.attempt.detours))
    alike: dict[bytes, list[Candidate]] = {}
    for fit in (*leaders, *others):
        attempt = fit.attempt
        resized = resize(attempt.route.enter(before), **asdict(attempt.request))
        pixels = np.ascontiguousarray(attempt.saved(attempt.finish(resized)))
        candidate = _candidate(fit, distances(pixels, after), leads=fit in leaders)
        alike.setdefault(hashlib.sha256(pixels.data).digest(), []).append(candidate)
    candidates = [
        replace(first, equivalents=tuple(Equivalent(x.call, x.source) for x in rest))
        for first, *rest in alike.values()
    ]
    return sorted(candidates, key=lambda x: () if x.leads else (x.match is Match.NONE, x.mean_error))


def _candidate(fit: Fit, errors: Array, leads: bool) -> Candidate:
    largest = float(errors.max())
    return Candidate(
        fit.attempt.call,
        fit.attempt.source,
        max_error=largest,
        mean_error=float(errors.mean(dtype=np.float64)),
        differing=float(np.count_nonzero(errors) / errors.size),
        match=Match.EXACT if largest == 0 else Match.CLOSE if fit.close else Match.NONE,
        leads=leads,
        certain=fit.certain,
    )

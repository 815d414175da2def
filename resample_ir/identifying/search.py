"""Screening every attempt, and then running the best with the very code that their calls name."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from resample_ir.compare import tolerance
from resample_ir.identifying.attempts import Attempt
from resample_ir.identifying.candidates import TIE, Candidate, Equivalent, Match
from resample_ir.identifying.jpeg import jpeg_settings
from resample_ir.identifying.presets import Preset, presets, scales
from resample_ir.identifying.routes import routes
from resample_ir.identifying.screening import Screen, distances
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.types import Array, DType
from resample_ir.resizing import resize

_TYPES = ("uint8", "uint16", "float16", "float32", "float64")
_FEWEST_CANDIDATES = 5
_SLACK = 1.05  # estimates within this factor of each other may be in the wrong order
_ROUNDING_SLACK = 0.1  # and so may those within this share of what rounding explains
_JPEG_LEFT = 0.7  # saving as JPEG explains an error if it leaves less than this share of it


class _Outcome(NamedTuple):
    attempt: Attempt
    candidate: Candidate
    digest: bytes  # of its pixels


def identify(before: Array, after: Array) -> list[Candidate]:
    """The resizes of `before` that come nearest to `after`, by mean error. Both are HW or HWC.

    Of close matches that tie, the plainest and likeliest comes first. Each preset appears once, with the
    scale and the route through floats that suit it best. `verdict` says what the list shows.
    """
    _check_images(before, after)
    screen, allowed = Screen(before, after), _rounding_error(before)
    estimates = _estimates(screen, before, after, allowed)

    def near(estimate: float) -> float:
        return estimate * _SLACK + allowed * _ROUNDING_SLACK

    least = {preset: min(errors.values()) for preset, errors in estimates.items()}
    outcomes: dict[Preset, _Outcome] = {}
    enough = np.inf
    for preset in sorted(least, key=least.__getitem__):
        if least[preset] > enough:
            break
        finalists = [x for x, error in estimates[preset].items() if error <= near(least[preset])]
        outcomes[preset] = outcome = _best_outcome(finalists, before, after, allowed)
        distinct = len({x.digest for x in outcomes.values()})
        if distinct >= _FEWEST_CANDIDATES and outcome.candidate.match is Match.NONE:
            enough = min(enough, near(least[preset]))
    return _ranked([outcomes[preset] for preset in estimates if preset in outcomes])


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
        for route in routes(before.dtype, preset.mode)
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
        if min(saved.values()) < errors[best] * _JPEG_LEFT:
            errors = saved
    by_preset: dict[Preset, dict[Attempt, float]] = {}
    for attempt, error in errors.items():
        by_preset.setdefault(attempt.preset, {})[attempt] = error
    return by_preset


def _best_outcome(attempts: Sequence[Attempt], before: Array, after: Array, allowed: float) -> _Outcome:
    """Of one preset's attempts, the plainest of those with about the least error."""
    outcomes = []
    for attempt in sorted(attempts, key=lambda x: x.detours):
        outcomes.append(_outcome(attempt, before, after, allowed))
        latest = outcomes[-1].candidate
        if latest.match is Match.EXACT or (latest.match is Match.NONE and latest.mean_error > allowed):
            break  # no other rounding can mend it
    best = min((x.candidate for x in outcomes), key=lambda x: x.mean_error)
    return next(
        x for x in outcomes if x.candidate.mean_error <= best.mean_error * TIE or x.candidate.ties_with(best)
    )


def _outcome(attempt: Attempt, before: Array, after: Array, allowed: float) -> _Outcome:
    unsaved = attempt.finish(resize(attempt.route.enter(before), **asdict(attempt.request)))
    pixels = np.ascontiguousarray(attempt.saved(unsaved))
    errors = distances(pixels, after)
    largest, mean = float(errors.max()), float(errors.mean(dtype=np.float64))
    # JPEG magnifies a difference of one level, so there the measure is how much of its noise is explained.
    close = mean < distances(unsaved, after).mean() * _JPEG_LEFT if attempt.jpeg else largest <= allowed
    match = Match.EXACT if largest == 0 else Match.CLOSE if close else Match.NONE
    differing = np.count_nonzero(errors) / errors.size
    candidate = Candidate(attempt.call, attempt.source, largest, mean, float(differing), match)
    return _Outcome(attempt, candidate, hashlib.sha256(pixels.data).digest())


def _ranked(outcomes: Sequence[_Outcome]) -> list[Candidate]:
    alike: dict[bytes, list[Candidate]] = {}
    for outcome in sorted(outcomes, key=lambda x: x.attempt.detours):
        alike.setdefault(outcome.digest, []).append(outcome.candidate)
    candidates = [
        replace(first, equivalents=tuple(Equivalent(x.call, x.source) for x in others))
        for first, *others in alike.values()
    ]
    ranked = sorted(candidates, key=lambda x: (x.match is Match.NONE, x.mean_error))
    leaders = [x for x in candidates if x.ties_with(ranked[0])]
    return leaders + [x for x in ranked if x not in leaders]

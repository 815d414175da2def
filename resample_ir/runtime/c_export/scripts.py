"""The two scripts of an object for any size.

The *tuned* one is recorded from likely calls, as a module records its own. The *general* one is recorded
without an example, down every branch and with plain schedules, and serves the calls that the first misses.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from resample_ir.backends.llvm.export.data import EmittedKernel
from resample_ir.ir.late.numbers import NotRecordable
from resample_ir.ir.late.recorder import TooManyPaths
from resample_ir.ir.loops.target import Target
from resample_ir.ir.text.names import quote
from resample_ir.passes.schedule import cpu
from resample_ir.runtime.c_export.open_model import OpenModel
from resample_ir.runtime.c_export.probes import probes
from resample_ir.runtime.planning.backends import reading_backend
from resample_ir.runtime.planning.frames import Frame
from resample_ir.runtime.planning.plan import steps_of
from resample_ir.runtime.planning.script import Script
from resample_ir.runtime.planning.writer import Backend
from resample_ir.support.errors import ResampleError

# These bound the time of an export, and the size of its object, without looking at a clock.
_MOST_VARIANTS = 32  # beyond those of the first probe
_MOST_RECORDINGS = 1000

_Key = tuple[Any, ...]


def exported_scripts(model: OpenModel, target: Target) -> tuple[Script, Script]:
    """The tuned one and the general one."""
    reading = reading_backend(target, model.planner.threads)
    code_of: Callable[[Any], EmittedKernel] = cache(lambda variant: EmittedKernel(variant, target))
    general = general_script(model, replace(reading, code_of=code_of))
    keys = _commonest(model.script(reading, all_row_major=False), probes(model))
    if keys and not any(_planned(general, key) for key in keys):
        raise _refusal(model, "its plans depend on the sizes in a way that only Python can follow")
    tuned = model.script(replace(reading, code_of=code_of), all_row_major=False)
    for key in keys:
        tuned.plan(key)
    return tuned, general


def general_script(model: OpenModel, backend: Backend) -> Script:
    """Its `plan` raises `NotRecordable` for a call that it does not serve."""
    script = model.script(replace(backend, choose=cpu.fall_back), all_row_major=True)
    try:
        script.recorder.record(script.root, None)
    except TooManyPaths:
        raise _refusal(model, "its plans have too many cases") from None
    if not script.root.recordings:
        raise _refusal(model, "no size was found that it accepts and that could be planned without Python")
    return script


def _commonest(trial: Script, keys: Sequence[_Key]) -> list[_Key]:
    """Those of `keys` that the model accepts, and whose kernels are needed most often."""
    needs: dict[_Key, frozenset[Any]] = {}
    for key in dict.fromkeys(keys):
        if trial.recorder.count < _MOST_RECORDINGS and (frame := _planned(trial, key)):
            needs[key] = frozenset(origin.variant for _, _, origin in steps_of(frame))
    kept: frozenset[Any] = next(iter(needs.values()), frozenset())
    most = len(kept) + _MOST_VARIANTS
    for variants, _ in Counter(needs[key] for key in keys if key in needs).most_common():
        if len(kept | variants) <= most:
            kept |= variants
    return [key for key, variants in needs.items() if variants <= kept]


def _planned(script: Script, key: _Key) -> Frame | None:
    try:
        return script.plan(key)
    except (ResampleError, NotRecordable, MemoryError):
        return None


def _refusal(model: OpenModel, reason: str) -> ResampleError:
    inputs = model.planner.graph.inputs
    advice = [
        f"--shape {quote(f'{x.name}=' + 'x'.join(map(str, x.example or x.shape)))}"
        for x in (inputs[number] for number in model.open)
    ]
    advice += dict.fromkeys(f"--value for {quote(inputs[number].name)}" for number, _ in model.elements)
    return ResampleError(
        f"model {quote(model.planner.graph.name)} cannot be exported for any size, since {reason}; "
        f"fix its sizes with {' and '.join(advice)}"
    )

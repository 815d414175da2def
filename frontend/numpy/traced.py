"""Telling a traced value from a real one. Every call of `resize` may ask, so this imports nothing."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from resample_ir.frontend.numpy.tracer import Tracer


class Traced:
    """What a traced function gets in place of an array or a number."""

    tracer: "Tracer"


def traced_in(value: Any) -> list[Traced]:
    """Those that `value` is or holds."""
    if isinstance(value, Traced):
        return [value]
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [x for item in items for x in traced_in(item)]


def tracer_of(*values: Any) -> "Tracer | None":
    return next((x.tracer for x in traced_in(values)), None)

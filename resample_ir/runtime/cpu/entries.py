"""Making the builtin function that runs a module's calls. `backends.llvm.cpu.entry` says what it does."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from resample_ir.backends.llvm.core.jit import find_target
from resample_ir.backends.llvm.core.loading import loaded
from resample_ir.backends.llvm.cpu.context import KEPT_PLANS, Context, Kind
from resample_ir.backends.llvm.cpu.cpython import CODES_IN_USE, DESCRIPTOR_CODES
from resample_ir.backends.llvm.plan.frame import Word
from resample_ir.runtime import memory
from resample_ir.runtime.cpu.threads import shared_pool
from resample_ir.runtime.memory import address
from resample_ir.runtime.planning.frames import machine
from resample_ir.runtime.planning.script import Script

_FASTCALL = 0x80  # Python's flag for a function that takes an array of arguments
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # their fixed places in NumPy's table of functions

ArrayKind = tuple[np.dtype[Any], int]  # with its rank
Entry = Callable[..., Any]


def new_entry(
    script: Script | None,
    arguments: Sequence[ArrayKind],
    numbers: Sequence[type],
    results: Sequence[ArrayKind],
) -> Entry:
    """Without a script, it runs only the frames that it is given."""
    pool, capsules, words = shared_pool(), [None] * KEPT_PLANS, np.zeros(Context.END, np.int64)
    empty_frame = np.zeros(script.frame_words if script else 0, np.int64)
    if script:
        empty_frame[: len(script.memory)] = script.memory
    tables = {
        Context.EMPTY_FRAME: empty_frame,
        Context.ARGUMENTS: _kinds(arguments),
        Context.NUMBER_TYPES: np.array(list(map(id, numbers)), np.int64),
        Context.RESULTS: _kinds(results),
    }
    objects = {
        Context.NONE: None,
        Context.FLOAT_TYPE: float,
        Context.ARRAY_TYPE: np.ndarray,
        Context.GROW: pool.grow,
        Context.TAKE_BLOCK: memory.take_block,
        Context.CAPSULES: capsules,
    }
    facts = {
        **{word: address(table) for word, table in tables.items()},
        **{word: id(value) for word, value in objects.items()},
        Context.NEW_ARRAY: _numpy_function(_NEW_FROM_DESCR),
        Context.SET_BASE: _numpy_function(_SET_BASE_OBJECT),
        Context.PLAN: machine().code.address("plan"),
        Context.RELEASE: machine().code.address("release"),
        Context.POOL: ctypes.addressof(pool.shared),
        Context.SMALLEST_BLOCK: memory.SMALLEST_BLOCK,
        Context.ROOT: script.root.address if script else 0,
        Context.FRAME_WORDS: len(empty_frame),
        Context.INPUT_WORDS: script.first_result - Word.HEADER_END if script else 0,
        Context.ARGUMENT_COUNT: len(arguments),
        Context.NUMBER_COUNT: len(numbers),
        Context.RESULT_COUNT: len(results),
    }
    words[list(facts)] = list(facts.values())
    owner = (
        words,
        tables,
        objects,
        script,
        results,
    )  # all that the words point to lives as long as the function
    return _builtin(pool.code.address("entry"), owner)


def batch_entry(entry: Any) -> Entry:
    """The function for many calls of `entry` at once. `backends.llvm.cpu.batch` says what it does."""
    return _builtin(_batch_code().address("batch"), entry.__self__)


@cache
def _batch_code() -> Any:
    from resample_ir.backends.llvm.cpu.batch import emit_batch

    return loaded(emit_batch, None, find_target(None))


def _builtin(code: int, owner: object) -> Entry:
    new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    entry: Entry = new_function(("PyCFunction_NewEx", ctypes.pythonapi))(_definition(code), owner, None)
    return entry


def _kinds(kinds: Sequence[ArrayKind]) -> Any:
    def codes(dtype: np.dtype[Any]) -> int:
        return ctypes.c_int64.from_address(id(dtype) + DESCRIPTOR_CODES).value & CODES_IN_USE

    return np.array([Kind(id(dtype), codes(dtype), dtype.itemsize, rank) for dtype, rank in kinds], np.int64)


@cache
def _numpy_function(number: int) -> int:
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(np._core.multiarray._ARRAY_API, None)  # type: ignore[attr-defined]
    return ctypes.c_int64.from_address(table + 8 * number).value


@cache
def _definition(code: int) -> int:
    """The address of a `PyMethodDef`, which is never freed."""
    name = ctypes.create_string_buffer(b"entry")
    fields = (ctypes.c_int64 * 4)(ctypes.addressof(name), code, _FASTCALL, 0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((name, fields)))
    return ctypes.addressof(fields)

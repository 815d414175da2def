"""The header of an exported model, which is C99 and C++11."""

import json
from collections.abc import Iterable
from string import Template

from resample_ir.backends.llvm.export.interface import Parameter, Status
from resample_ir.ir.types import DType
from resample_ir.runtime.c_export.pinning import Pinned
from resample_ir.runtime.planning.writer import refusal

_C_TYPES = {
    DType.F32: "float",
    DType.F64: "double",
    DType.F16: "uint16_t",
    DType.BF16: "uint16_t",
    DType.U8: "uint8_t",
    DType.I8: "int8_t",
    DType.I16: "int16_t",
    DType.U16: "uint16_t",
    DType.I32: "int32_t",
    DType.I64: "int64_t",
    DType.BOOL: "uint8_t",
}
_ENCODINGS = {
    DType.F16: ", as the bits of IEEE binary16",
    DType.BF16: ", as the bits of bfloat16",
    DType.BOOL: ", as 0 or 1",
}
_MEANINGS = {
    Status.OK: "",
    Status.BAD_ARGUMENT: "a null pointer, an output that overlaps another array, or negative threads",
    Status.REFUSED: "the model does not accept a value in an input; the outputs are unspecified",
    Status.NO_MEMORY: "the workspace could not be allocated",
    Status.NO_THREADS: "a thread could not be started; ask for fewer",
    Status.BAD_PROCESSOR: "the processor or its operating system lacks instructions that the model needs",
}
_MOST_SHOWN_VALUES = 16
_HEADER = Template("""\
/* The model $name, exported by resample-ir for Linux on $processor.
 * Link its object file with -lm -pthread. */
#ifndef ${PREFIX}_H
#define ${PREFIX}_H

#include <stdint.h>

#ifndef RIR_STATUS_DEFINED
#define RIR_STATUS_DEFINED
typedef enum rir_status {
$statuses
} rir_status;
#  define RIR_BAD_PROCESSOR RIR_BAD_PROCESSOR
#endif
#ifndef RIR_BAD_PROCESSOR /* the enum came from the header of an earlier release */
#  define RIR_BAD_PROCESSOR ((rir_status)$bad_processor)
#endif

/* Element [i, j, ...] of an array is at index i * STRIDES[0] + j * STRIDES[1] + ...
 * An array takes COUNT elements, which is BYTES bytes, and needs no special alignment. */

$arrays

#ifdef __cplusplus
extern "C" {
#endif

/* Threads, and a workspace of $workspace bytes and $scratch more for each thread. */
typedef struct ${prefix}_context ${prefix}_context;

/* `threads` counts the caller; 0 means $default_threads.
 * No more start than the model can use. On failure, *context is null. */
rir_status ${prefix}_create(${prefix}_context **context, int threads);

/* Any number of threads may call this at once, with the same context or not. If the context is null or in
 * use, the call allocates a workspace and works alone. The results are the same either way.$refusals */
rir_status ${prefix}_run(
    $parameters);

/* Ends the threads and frees the memory. No call may be using the context. Null is allowed. */
void ${prefix}_destroy(${prefix}_context *context);

#ifdef __cplusplus
}
#endif

#endif
""")


def header_text(pinned: Pinned, prefix: str) -> str:
    plan, macros = pinned.plan, prefix.upper()
    arrays = [_array("Input", x, macros) for x in pinned.inputs]
    for name, array in pinned.sizing.items():
        values = f": {array.tolist()}" if array.size <= _MOST_SHOWN_VALUES else ""
        arrays.append(f"/* Input {_commented(name)} sets shapes, so it is built in{values} */")
    arrays += [_array("Output", x, macros) for x in pinned.outputs]
    parameters = [
        f"{prefix}_context *context",
        *(f"const {_C_TYPES[x.type.dtype]} *{x.identifier}" for x in pinned.inputs),
        *(f"{_C_TYPES[x.type.dtype]} *{x.identifier}" for x in pinned.outputs),
    ]
    refusals = dict.fromkeys(filter(None, (refusal(piece.node) for piece in plan.pieces)))
    return _HEADER.substitute(
        prefix=prefix,
        PREFIX=macros,
        name=_commented(pinned.name),
        processor=pinned.arch or f"the processor that exported it ({plan.target.cpu})",
        statuses="\n".join(map(_status, Status)),
        bad_processor=Status.BAD_PROCESSOR.value,
        arrays="\n\n".join(arrays),
        workspace=f"{plan.workspace_bytes:,}",
        scratch=f"{max((piece.launch.scratch_bytes for piece in plan.pieces), default=0):,}",
        default_threads=pinned.threads or "one for each core that the caller may run on",
        refusals="".join(f"\n * RIR_REFUSED can mean {_commented(text)}" for text in refusals),
        parameters=",\n    ".join(parameters),
    )


def _status(status: Status) -> str:
    meaning = _MEANINGS[status]
    return f"    RIR_{status.name} = {status.value},{meaning and f' /* {meaning} */'}"


def _array(role: str, parameter: Parameter, macros: str) -> str:
    type, itemsize = parameter.type, parameter.type.dtype.itemsize
    values: dict[str, object] = {"RANK": type.rank}
    if type.rank:  # C has no empty initializer
        values |= {"SHAPE": _braced(type.sizes), "STRIDES": _braced(x // itemsize for x in parameter.strides)}
    values |= {"COUNT": parameter.span // itemsize, "BYTES": parameter.span}
    label = f"{role} {_commented(parameter.name)}" if parameter.name else role
    comment = f"/* {label}: {type}{_ENCODINGS.get(type.dtype, '')}, {_layout(parameter)} */"
    stem = f"{macros}_{parameter.identifier.upper()}"
    return "\n".join([comment, *(f"#define {stem}_{key} {value}" for key, value in values.items())])


def _layout(parameter: Parameter) -> str:
    type = parameter.type
    if parameter.span != type.nbytes:
        return "not dense: see its strides"
    order = sorted((x for x in range(type.rank) if type.sizes[x] > 1), key=lambda x: -parameter.strides[x])
    if order == sorted(order):
        return "in row-major order"
    return f"NOT in row-major order: in memory its axes run {', '.join(map(str, order))}, outermost first"


def _braced(numbers: Iterable[int]) -> str:
    return f"{{{', '.join(map(str, numbers))}}}"


def _commented(text: str) -> str:
    """A JSON string on one line of ASCII, which can neither end a comment, start one, nor form a trigraph."""
    return json.dumps(text).replace("*", r"\u002a").replace("?", r"\u003f")

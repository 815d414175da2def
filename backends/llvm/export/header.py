"""The header of an exported model, which is C99 and C++11."""

import json
from collections.abc import Iterable
from itertools import chain
from string import Template

from resample_ir.backends.llvm.export.interface import Export, FixedPlan, Parameter, Status
from resample_ir.ir.loops.nest import Strides
from resample_ir.ir.types import DType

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
    Status.BAD_ARGUMENT: "a null pointer, an output that overlaps another array, or a number out of range",
    Status.REFUSED: "the model does not accept a value in an input; the outputs are unspecified",
    Status.NO_MEMORY: "the workspace could not be allocated",
    Status.NO_THREADS: "a thread could not be started; ask for fewer",
    Status.BAD_PROCESSOR: "the processor or its operating system lacks instructions that the model needs",
    Status.BAD_SHAPE: "the model does not accept these shapes, or the object cannot plan for them",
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
$in_the_enum
#endif
$not_in_the_enum

/* Element [i, j, ...] of an array is at index i * STRIDES[0] + j * STRIDES[1] + ...
 * An array takes COUNT elements, which is BYTES bytes, and needs no special alignment. */

$arrays

#ifdef __cplusplus
extern "C" {
#endif

/* $contents */
typedef struct ${prefix}_context ${prefix}_context;

/* `threads` counts the caller; 0 means $default_threads.
 * No more start than the model can use. On failure, *context is null. */
rir_status ${prefix}_create(${prefix}_context **context, int threads);
$shapes_function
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
_LATER_STATUS = Template("""\
#ifndef RIR_$name /* the enum came from the header of an earlier release */
#  define RIR_$name ((rir_status)$value)
#endif""")
_SHAPES_FUNCTION = Template("""
/* Stores the shape of each output. A shape is an array of RANK lengths.
 * RIR_BAD_SHAPE means that the model does not accept these inputs. */
rir_status ${prefix}_shapes(
    $parameters);
""")


def header_text(export: Export, prefix: str) -> str:
    plan, macros, later = export.planning, prefix.upper(), [x for x in Status if x > Status.NO_THREADS]
    arrays = [_array("Input", x, macros) for x in export.inputs]
    for name, array in export.sizing.items():
        values = f": {array.tolist()}" if array.size <= _MOST_SHOWN_VALUES else ""
        arrays.append(f"/* Input {_commented(name)} sets shapes, so it is built in{values} */")
    arrays += [_array("Output", x, macros) for x in export.outputs]
    parameters = [
        f"{prefix}_context *context",
        *(text for x in export.inputs for text in (f"const {_data(x)}", *_given_shape(x))),
        *map(_data, export.outputs),
    ]
    if isinstance(plan, FixedPlan):
        contents = (
            f"Threads, and a workspace of {plan.workspace_bytes:,} bytes "
            f"and {plan.scratch_bytes:,} more for each thread."
        )
        shapes_function = ""
    else:
        contents = "Threads, the plan for the latest shapes, and a workspace that grows as needed."
        setting = {x.buffer for x, _ in plan.elements}
        given = ([f"const {_data(x)}"] if x.buffer in setting else _given_shape(x) for x in export.inputs)
        found = (f"int64_t *{x.shape_identifier}" for x in export.outputs if x.type.rank)
        shapes_function = _SHAPES_FUNCTION.substitute(
            prefix=prefix, parameters=",\n    ".join([*chain.from_iterable(given), *found]) or "void"
        )
    return _HEADER.substitute(
        prefix=prefix,
        PREFIX=macros,
        name=_commented(export.name),
        processor=export.arch or f"the processor that exported it ({export.target.cpu})",
        statuses="\n".join(map(_status, Status)),
        in_the_enum="\n".join(f"#  define RIR_{x.name} RIR_{x.name}" for x in later),
        not_in_the_enum="\n".join(_LATER_STATUS.substitute(name=x.name, value=x.value) for x in later),
        arrays="\n\n".join(arrays),
        contents=contents,
        default_threads=export.threads or "one for each core that the caller may run on",
        shapes_function=shapes_function,
        refusals="".join(f"\n * RIR_REFUSED can mean {_commented(text)}" for text in export.refusals),
        parameters=",\n    ".join(parameters),
    )


def _data(parameter: Parameter) -> str:
    return f"{_C_TYPES[parameter.type.dtype]} *{parameter.identifier}"


def _given_shape(parameter: Parameter) -> list[str]:
    return [f"const int64_t *{parameter.shape_identifier}"] if parameter.strides is None else []


def _status(status: Status) -> str:
    meaning = _MEANINGS[status]
    return f"    RIR_{status.name} = {status.value},{meaning and f' /* {meaning} */'}"


def _array(role: str, parameter: Parameter, macros: str) -> str:
    type, itemsize = parameter.type, parameter.type.dtype.itemsize
    values: dict[str, object] = {"RANK": type.rank}
    if (strides := parameter.strides) is None:
        # Its lengths may hold the names of inputs. Between spaces, a star cannot end the comment.
        shown, layout = _commented(str(type)).replace(r" \u002a ", " * "), "dense and in row-major order"
    else:
        shown, layout = str(type), _layout(parameter, strides)
        if type.rank:  # C has no empty initializer
            values |= {"SHAPE": _braced(type.sizes), "STRIDES": _braced(x // itemsize for x in strides)}
        values |= {"COUNT": parameter.span // itemsize, "BYTES": parameter.span}
    label = f"{role} {_commented(parameter.name)}" if parameter.name else role
    comment = f"/* {label}: {shown}{_ENCODINGS.get(type.dtype, '')}, {layout} */"
    stem = f"{macros}_{parameter.identifier.upper()}"
    return "\n".join([comment, *(f"#define {stem}_{key} {value}" for key, value in values.items())])


def _layout(parameter: Parameter, strides: Strides) -> str:
    type = parameter.type
    if parameter.span != type.nbytes:
        return "not dense: see its strides"
    order = sorted((x for x in range(type.rank) if type.sizes[x] > 1), key=lambda x: -strides[x])
    if order == sorted(order):
        return "in row-major order"
    return f"NOT in row-major order: in memory its axes run {', '.join(map(str, order))}, outermost first"


def _braced(numbers: Iterable[int]) -> str:
    return f"{{{', '.join(map(str, numbers))}}}"


def _commented(text: str) -> str:
    """A JSON string on one line of ASCII, which can neither end a comment, start one, nor form a trigraph."""
    return json.dumps(text).replace("*", r"\u002a").replace("?", r"\u003f")

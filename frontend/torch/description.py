"""An exported program as plain data. `live` fills it from torch's objects, and `pt2` from a `.pt2` file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from resample_ir.ir.graph import Origin
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, DType
from resample_ir.support.errors import ResampleError

DTYPES = {dtype.long_name: dtype for dtype in DType}  # by torch's name, which is NumPy's too
GETITEM = "_operator.getitem"  # which takes one of a call's several results
DROPOUTS = {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"}
WRITE_MEETS_NO_GRAD = "the model writes in place where detach or no_grad stops a gradient; write out of place"


def supported_dtype(name: str) -> DType:
    if name not in DTYPES:
        raise ResampleError(f"torch.{name} is not supported; use {', '.join(DTYPES)}")
    return DTYPES[name]


@dataclass(frozen=True)
class Size:
    """A number that depends on export's symbols, and its value in the example."""

    text: str
    hint: int | None = None
    kind: type = int  # or float, or bool


@dataclass(frozen=True)
class Example:
    """What export recorded of a tensor."""

    dtype: str
    shape: tuple[int | Size, ...]
    strides: tuple[int | Size, ...]
    layout: str = "strided"
    on_gpu: bool = False


@dataclass(frozen=True)
class Ref:
    """An argument that is the value of the source or call of this name."""

    name: str


@dataclass(frozen=True)
class Option:
    """An argument that is a dtype, a device, a layout or a memory format, under torch's name for it."""

    kind: str
    name: str


@dataclass(frozen=True)
class Opaque:
    """An argument that no converter takes, such as the branch of a `torch.cond`."""

    what: str


class Role(StrEnum):
    INPUT = "input"
    PARAMETER = "parameter"
    BUFFER = "buffer"
    CONSTANT = "constant"
    OBJECT = "object"


@dataclass(frozen=True)
class Source:
    """A placeholder of the graph."""

    name: str
    role: Role
    key: str  # what the user calls it
    example: Any  # an `Example`, a `Size`, or the Python value that export fixed
    read: Callable[[], Array] | None = None  # the stored tensor
    live: Callable[[], Any] | None = None  # the model's own tensor, while the model is at hand


@dataclass(frozen=True)
class Call:
    name: str
    target: str  # such as "aten.add.Tensor" or "_operator.mul"
    positional: Sequence[Any]
    named: Mapping[str, Any]
    example: Any  # an `Example`, a `Size`, a number, a list of these, or None where there is no result
    keys: Sequence[str] = ()  # the schema's names for the positional arguments
    live: Callable[..., Any] | None = None  # the operator itself, while the model is at hand
    line: str = ""  # of the model's source

    @property
    def place(self) -> str:
        return Origin(self.name, self.line).place(self.target)

    @property
    def by_key(self) -> dict[str, Any]:
        return {**dict(zip(self.keys, self.positional, strict=False)), **self.named}

    @property
    def operands(self) -> list[str]:
        return list(references([*self.positional, *self.named.values()]))


def references(argument: Any) -> Iterator[str]:
    if isinstance(argument, Ref):
        yield argument.name
    elif isinstance(argument, list | tuple):
        for item in argument:
            yield from references(item)


@dataclass(frozen=True)
class Range:
    size: str
    low: int | None
    high: int | None


@dataclass(frozen=True)
class Program:
    """No two of its sources and calls have one name. `size_text` reads the text of its sizes and guards."""

    name: str
    sources: Sequence[Source]
    calls: Sequence[Call]
    outputs: Sequence[Any]  # each as an argument
    output_names: Sequence[str] | None
    written: Sequence[Source]  # those that the model changes in place
    ranges: Sequence[Range]
    guards: Sequence[str]  # what tracing took for granted
    symbol_names: Mapping[str, str] = field(default_factory=dict)  # the user's, by export's
    gradient_refusal: str = ""  # why the gradient of these calls would not be the model's, if so
    is_from_file: bool = False  # if so, nothing has held its arguments to their operators' schemas
    branches: Mapping[str, str] = field(default_factory=dict)  # the model's own guards, each with its line


@contextmanager
def refusing_malformed(what: str) -> Iterator[None]:
    """Only torch's schemas could tell beforehand that a file's data has the wrong form for its use."""
    try:
        yield
    except RecursionError:
        raise ResampleError(f"{what} is nested too deeply") from None
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = quote(f"{type(error).__name__}: {error}"[:200])
        raise ResampleError(f"{what} is malformed ({cause}); save it again with torch.export.save") from error

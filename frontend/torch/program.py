"""Walks the description of a program, and hands each call to the table of converters."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from resample_ir.frontend.common.payoff import PYTORCH, PYTORCH_CHANNELS_LAST
from resample_ir.frontend.common.pruning import without_dead_nodes
from resample_ir.frontend.common.regions import hosted
from resample_ir.frontend.common.requirements import without_idle_requirements
from resample_ir.frontend.torch import externs, interface
from resample_ir.frontend.torch.aten import converters, table  # noqa: F401  # they fill the table
from resample_ir.frontend.torch.aten.promotion import kernels_of_device, number_dtype
from resample_ir.frontend.torch.aten.views import window
from resample_ir.frontend.torch.description import (
    DTYPES,
    GETITEM,
    Call,
    Example,
    Opaque,
    Option,
    Program,
    Ref,
    Role,
    Size,
    Source,
    references,
    refusing_malformed,
    supported_dtype,
)
from resample_ir.frontend.torch.dimensions import Dimensions
from resample_ir.frontend.torch.externs import COMPLEX_PARTS, Foreign
from resample_ir.frontend.torch.operators import is_on_numbers
from resample_ir.frontend.torch.size_text import check_tractable, symbols_in
from resample_ir.ir.attributes import check_types, expressions
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import Expr, Symbol
from resample_ir.ir.graph import NO_ORIGIN, Graph, Node, Origin, Value
from resample_ir.ir.ops.extern import NOT_SUPPORTED, has_externs
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.ops.views import Detach
from resample_ir.ir.specialize import shape_elements, specialize
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import DType, Tensor, TensorType, format_shape
from resample_ir.ir.verifier import verify
from resample_ir.support.errors import ResampleError, located

_ITEMS = ("aten.item.default", "aten._local_scalar_dense.default")
_CHANNELS_IN_A_VECTOR = 16


def import_program(program: Program) -> Graph:
    """`program` holds no in-place operators."""
    importer = _Importer(program, handed_back={})
    graph = importer.run()
    if has_externs(graph) and shape_elements(graph):  # only a length can pass from one region to the next
        importer = _Importer(program, {call.name: "" for call in program.calls if call.target in _ITEMS})
        graph = importer.run()
    resampling = [call for call in program.calls if externs.is_resampling(call.target)]
    rates = PYTORCH_CHANNELS_LAST if any(map(_is_channels_last, resampling)) else PYTORCH
    pinned = {call.name for call in program.calls if externs.obstacle(call)}
    if causes := hosted(graph, importer.converted, rates, {call.name for call in resampling}, pinned):
        graph = _Importer(program, {**importer.handed_back, **causes}).run()
    graph = without_idle_requirements(without_dead_nodes(graph))
    verify(graph)
    if all(value.type.is_fixed for value in graph.inputs):
        specialize(graph, {})  # refuses now what every call would refuse
    return graph


def _is_channels_last(call: Call) -> bool:
    """For a few channels, PyTorch's kernels are slow in either layout."""
    if not (isinstance(result := call.example, Example) and interface.memory_order(result) == (0, 2, 3, 1)):
        return False
    return not isinstance(result.shape[1], int) or result.shape[1] >= _CHANNELS_IN_A_VECTOR


class _Importer:
    """After a refusal it goes on, so that one error lists everything that a model needs changed."""

    def __init__(self, program: Program, handed_back: Mapping[str, str]) -> None:
        """What is `handed_back`, by name and with a cause, goes to PyTorch though it could be converted."""
        self.program, self.handed_back = program, handed_back
        self.examples = {call.name: call.example for call in program.calls}
        self.converted: dict[str, list[Node]] = {}
        self.emit = Emitter()
        self.values: dict[str, Any] = {}  # a name is missing if it was refused and has no stand-in
        self.params: dict[str, Value] = {}
        self.refusals = [_mutation(source) for source in program.written]
        with located("dynamic shapes"):
            self.dimensions = Dimensions(program)

    def run(self) -> Graph:
        program = self.program
        used = {*references(program.outputs), *(name for call in program.calls for name in call.operands)}
        for source in program.sources:
            if source.role is Role.INPUT or source.name in used:
                with self._refusing(f"{source.role} {quote(source.key)}"):
                    self.values[source.name] = self._source(source)
        with self._refusing("dynamic shapes"):
            self.dimensions.require_valid_sizes(self.emit)
        for call in program.calls:
            self._call(call)
        if self.refusals:
            raise ResampleError("\n".join(self.refusals))
        return self._finish()

    @contextmanager
    def _refusing(self, place: str) -> Iterator[None]:
        try:
            with located(place), refusing_malformed("it") if self.program.is_from_file else nullcontext():
                yield
        except ResampleError as error:
            self.refusals.append(str(error))

    def _source(self, source: Source) -> Any:
        if source.role is Role.INPUT:
            return self._input(source.key, source.example)
        if source.read is None:
            raise ResampleError("it is not a tensor, so the model has side effects or uses a custom class")
        if source.role is Role.CONSTANT:
            return self.emit.constant(source.read())
        if source.key not in self.params:  # TorchScript may have given it a second placeholder
            self.params[source.key] = self.emit.add(Param(source.key, Tensor.of(source.read()), source.live))
        return self.params[source.key]

    def _input(self, name: str, example: Any) -> Any:
        if isinstance(example, Size):
            raise ResampleError("a number cannot be dynamic; take it from the shape of a tensor")
        if not isinstance(example, Example):
            return example  # export has written it into the graph
        if example.layout != "strided":
            raise ResampleError(f"layout torch.{example.layout} is not supported; use a dense tensor")
        type = TensorType(supported_dtype(example.dtype), self.dimensions.shapes[name])
        sizes = None if type.is_fixed else interface.example_sizes(example.shape)
        return self.emit.input(name, type, sizes, interface.memory_order(example))

    def _call(self, call: Call) -> None:
        self.emit.origin = Origin(call.name, call.line)
        self._make_lengths_of_numbers(call)
        first = len(self.emit.nodes)
        with self._refusing(call.place):
            if not table.is_supported(call.target) and (obstacle := externs.obstacle(call)):
                raise ResampleError(f"{NOT_SUPPORTED}, and PyTorch cannot run it: {obstacle}")
            if all(operand in self.values for operand in call.operands):
                result = self._converted_or_hosted(call)
                if self.program.is_from_file:
                    _check_attributes(self.emit.nodes[first:])
                self.values[call.name] = result
        # The pieces of a split are made as they are taken, but only the split can be left to PyTorch.
        maker = call.operands[0] if call.target == GETITEM and call.operands else call.name
        self.converted.setdefault(maker, []).extend(self.emit.nodes[first:])
        if call.name not in self.values and (stand_in := _stand_in(call.example)) is not None:
            self.values[call.name] = stand_in

    def _converted_or_hosted(self, call: Call) -> Any:
        first, obstacle = len(self.emit.nodes), externs.obstacle(call)
        arguments, named = self._plain(call.positional), {k: self._plain(x) for k, x in call.named.items()}
        foreign = next(_foreign([arguments, list(named.values())]), None) if call.target != GETITEM else None
        if (
            foreign
            and isinstance(call.example, Size)
            and (size := self.dimensions.known(call.example)) is not None
        ):
            return size
        try:
            if foreign:
                raise ResampleError(f"it takes {foreign.what}")
            with kernels_of_device(isinstance(call.example, Example) and call.example.on_gpu):
                result = self._converted(call, arguments, named)
            check_tractable(result)
            _check_type(result, call.example)
            if obstacle or call.name not in self.handed_back:
                self._learn_lengths(result, call.example)
                return result
            cause = self.handed_back[call.name]
        except ResampleError as error:
            is_on_sizes = is_on_numbers(call.target) and not foreign
            if obstacle or is_on_sizes or isinstance(error, table.InvalidCallError):
                raise
            cause = str(error)
        del self.emit.nodes[first:]
        keys = call.keys or [str(position) for position in range(len(arguments))]
        by_key = dict(zip(keys, arguments, strict=False)) | named
        return externs.emit_extern(self.emit, self.dimensions, call, by_key, cause)

    def _make_lengths_of_numbers(self, call: Call) -> None:
        """A number that PyTorch has computed becomes a symbol, if it is a length of this call's result."""
        for name in call.operands if isinstance(call.example, Example) else ():
            number, size = self.values.get(name), self.examples.get(name)
            if isinstance(number, Foreign) and isinstance(size, Size) and size in call.example.shape:
                is_new = self.dimensions.known(size) is None
                self.values[name] = self.dimensions.found(size)
                if is_new:
                    externs.as_length(self.emit, number, self.values[name])
                    self.converted[name].append(self.emit.nodes[-1])

    def _learn_lengths(self, result: Any, example: Any) -> None:
        """Export gives up on a size that depends on a tensor's values, where a converter may not have."""
        pairs = [(result, example)]
        if isinstance(result, Value) and isinstance(example, Example):
            pairs = list(zip(result.shape, example.shape, strict=True))
        for ours, theirs in pairs:
            is_size = isinstance(ours, int | Expr) and isinstance(theirs, Size) and theirs.kind is int
            if is_size and theirs.hint is None and self.dimensions.known(theirs) is None:
                self.dimensions.learn(theirs, ours)

    def _converted(self, call: Call, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
        """A crop about the centre has a fixed length, which only export's algebra shows."""
        match call.target, arguments:
            case "aten.slice.Tensor", [x, dim, Expr() as start, end] if self.program.branches:
                size = call.example.shape[dim]
                if (
                    isinstance(size, int)
                    and end == start + size
                    and self._counts_from_start(call.positional[2])
                ):
                    return window(self.emit, x, dim, start, size)
        return table.convert(self.emit, call.target, arguments, named)

    def _counts_from_start(self, bound: Ref) -> bool:
        example = self.examples[bound.name]
        return isinstance(example, Size) and example.hint is not None and example.hint >= 0

    def _plain(self, argument: Any) -> Any:
        """An argument as converters take it."""
        match argument:
            case Ref(name):
                return self.values[name]
            case list():
                return [self._plain(item) for item in argument]
            case Option("dtype", name) if name in COMPLEX_PARTS:
                return Foreign(f"the type torch.{name}", name)
            case Option(kind, name):
                return supported_dtype(name) if kind == "dtype" else name
            case complex():
                return Foreign("a complex number", f"{argument.real!r}{argument.imag:+}j")
            case Opaque(what):
                raise ResampleError(f"{what} is not supported as an argument")
        return argument

    def _finish(self) -> Graph:
        self.emit.origin = NO_ORIGIN
        results, names = self._plain(self.program.outputs), self.program.output_names
        kept = [position for position, result in enumerate(results) if result is not None]
        outputs = [self._output(results[position]) for position in kept]
        return self.emit.finish(self.program.name, outputs, [names[k] for k in kept] if names else ())

    def _output(self, result: Any) -> Value:
        if isinstance(result, Foreign):
            if not (result.is_number and result.value):
                raise ResampleError(f"the model returns {result.what}; return real tensors and numbers")
            return result.value
        if isinstance(result, Value):
            refusal = self.program.gradient_refusal
            return self.emit.add(Detach(refusal), result) if refusal and result.dtype.is_float else result
        if not isinstance(result, int | float | Expr):
            raise ResampleError(f"the model returns a {type(result).__name__}; return tensors and numbers")
        dtype = number_dtype(result)
        return self.emit.scalar(result, DType.F64 if dtype.is_float else dtype)


def _foreign(argument: Any) -> Iterator[Foreign]:
    if isinstance(argument, Foreign):
        yield argument
    elif isinstance(argument, list):
        for item in argument:
            yield from _foreign(item)


def _check_attributes(nodes: Sequence[Node]) -> None:
    for node in nodes:
        with located(node.op.name):
            check_types(node.op)
        for holder in (node.op, *(result.type for result in node.results)):
            for size in expressions(holder):
                check_tractable(size)


def _mutation(source: Source) -> str:
    if source.role is Role.INPUT:
        return f"input {quote(source.key)}: the model writes to it in place; clone it first"
    advice = "call model.eval(), or move the update out of forward"
    return f"{source.role} {quote(source.key)}: the model updates it; {advice}"


def _check_type(result: Any, expected: Any) -> None:
    """Export has typed every node too, so a converter that disagrees with it is never believed."""
    if isinstance(result, Value) and isinstance(expected, Example):
        lengths = zip(result.shape, expected.shape, strict=False)
        differs = any(type(ours) is type(theirs) is int and ours != theirs for ours, theirs in lengths)
        if (
            differs
            or result.rank != len(expected.shape)
            or result.dtype is not supported_dtype(expected.dtype)
        ):
            shape = format_shape(map(_stand_in, expected.shape))
            raise ResampleError(
                f"it converts to {result.type} where PyTorch gives torch.{expected.dtype} {shape}; "
                "unless the default dtype was changed from float32, please report this"
            )


def _stand_in(example: Any) -> Any:
    """Something of a refused call's type, with which its users can still be checked."""
    match example:
        case int():
            return example
        case Size(text) if example.kind is int:
            return Symbol("_".join(symbols_in(text)))
        case Example(dtype, shape) if dtype in DTYPES:
            return Value(TensorType(DTYPES[dtype], tuple(map(_stand_in, shape))))
    return None

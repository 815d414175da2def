"""An exported program's symbolic sizes, and the conditions on them under which its trace is valid."""

import re
from itertools import chain, count
from typing import Any, NamedTuple

from resample_ir.frontend.torch.description import Example, Program, Role, Size
from resample_ir.frontend.torch.size_text import parse_size, symbols_in
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import RESERVED_NAMES, Call, Dim, Element, Expr, Symbol, equal
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Shape
from resample_ir.support.errors import ResampleError


class _Linear(NamedTuple):
    """`factor * root + offset`, which is all that a `Dim` can derive from another."""

    root: str
    factor: int = 1
    offset: int = 0


def _linear(size: Any) -> _Linear | None:
    match size:
        case Symbol(root):
            return _Linear(root)
        case Call("-", (x, int(number))):
            return _linear(Call("+", (x, -number)))
        case Call("+", (x, int(number)) | (int(number), x)) if inner := _linear(x):
            return inner._replace(offset=inner.offset + number)
        case Call("*", (x, int(number)) | (int(number), x)) if number > 0 and (inner := _linear(x)):
            return _Linear(inner.root, inner.factor * number, inner.offset * number)
    return None


class Dimensions:
    """Gives each of export's symbols a meaning in terms of the lengths of input axes."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.meanings: dict[str, Any] = {}  # by export's name for the symbol
        self.derived: dict[_Linear, Symbol] = {}
        self.translated: dict[str, Any] = {}
        self.names: set[str] = set(RESERVED_NAMES)
        self._found_names = chain(["length"], (f"length_{number}" for number in count(2)))
        arguments = [source for source in program.sources if source.role is Role.INPUT]
        inputs = [source for source in arguments if isinstance(source.example, Example)]
        axes = [
            (f"{source.key}_{axis}", size.text, parse_size(size.text, Symbol))
            for source in inputs
            for axis, size in enumerate(source.example.shape)
            if isinstance(size, Size)
        ]
        # Plain symbols first, so that a derived length can refer to any of them.
        for place, text, size in sorted(axes, key=lambda axis: not isinstance(axis[2], Symbol)):
            if not self._knows(text):
                self._bind(size, place)
        self.shapes = {source.key: self.shape(source.example) for source in inputs}
        self.keys: dict[str, list[str]] = {}  # by their words, which is all that a guard has in common
        for position, source in enumerate(arguments):
            if source.key in self.shapes:
                for spelling in (source.key, f"flat_args[{position}]"):  # the second, if export was strict
                    self.keys.setdefault(_words(spelling), []).append(source.key)

    def _bind(self, size: Any, place: str) -> None:
        if isinstance(size, Symbol):
            self.meanings[size.name] = self._symbol(self.program.symbol_names.get(size.name, place))
            return
        # An axis of `2 * Dim("h")`, where no axis is `h` itself. Only an axis can be a symbol.
        if (linear := _linear(size)) is None:
            raise ResampleError(f"the length of {place} is {size}, which no input axis determines")
        length = self.derived[linear] = self._symbol(place)
        self.meanings[linear.root] = (length - linear.offset) // linear.factor

    def _symbol(self, wanted: str) -> Symbol:
        name = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        while name in self.names:
            name += "_"
        self.names.add(name)
        return Symbol(name)

    def _knows(self, text: str) -> bool:
        return text in self.translated or all(symbol in self.meanings for symbol in symbols_in(text))

    def known(self, size: Size) -> Any:
        """None if it depends on the values in a tensor, and nothing has told of those yet."""
        return self._translate(size.text) if size.kind is int and self._knows(size.text) else None

    def learn(self, size: Size, meaning: Dim) -> None:
        """Take note of what a size that depends on the values in a tensor has turned out to be."""
        self.translated[size.text] = meaning
        # It is not read as a length, for then `max(u0, 0)` would be `u0`, which may be negative.
        if isinstance(number := parse_size(size.text, lambda name: Element(name, 0)), Element):
            self.meanings[number.input] = meaning

    def found(self, length: int | Size) -> Dim:
        """A length of an extern's result. What nothing else determines is a new symbol, which it binds."""
        if isinstance(length, int):
            return length
        if not self._knows(length.text):
            self.learn(length, self._symbol(next(self._found_names)))
        dim: Dim = self._translate(length.text)
        return dim

    def _translate(self, text: str) -> Any:
        if text not in self.translated:
            linear = _linear(parse_size(text, Symbol))
            axis = self.derived.get(linear) if linear else None
            self.translated[text] = parse_size(text, self._variable) if axis is None else axis
        return self.translated[text]

    def _variable(self, name: str) -> Dim:
        """A symbol, or the length that guard code calls `L['batch']['image'].size()[2]`."""
        if name in self.meanings:
            length: Dim = self.meanings[name]
            return length
        if found := re.fullmatch(r"L(.+)\.size\(\)\[(\d{1,2})\]", name):
            shapes = [self.shapes[key] for key in self.keys.get(_words(found[1]), [])]
            if len(shapes) == 1 and int(found[2]) < len(shapes[0]):
                return shapes[0][int(found[2])]
        raise ResampleError(f"a size depends on {quote(name)}, which is not the length of an input axis")

    def shape(self, example: Example) -> Shape:
        return tuple(self._translate(x.text) if isinstance(x, Size) else x for x in example.shape)

    def require_valid_sizes(self, emit: Emitter) -> None:
        for linear, axis in self.derived.items():
            rest = linear.offset % linear.factor
            emit.require(equal(axis % linear.factor, rest), f"{axis} % {linear.factor} must be {rest}")
        for text, place in self.program.branches.items():
            that = parse_size(text, self._variable)
            emit.require(that, f"the branch at {place} was traced for sizes with {that}")
        for bounds in self.program.ranges:
            if self._knows(bounds.size) and isinstance(length := self._translate(bounds.size), Expr):
                # Export assumes every length to be at least 2, and its own check lets 0 and 1 pass.
                if bounds.low is not None and bounds.low > 2:
                    emit.require(length >= bounds.low, f"{length} must be at least {bounds.low}")
                if bounds.high is not None:
                    emit.require(length <= bounds.high, f"{length} must be at most {bounds.high}")
        for guard in dict.fromkeys(parse_size(text, self._variable) for text in self.program.guards):
            emit.require(guard, f"the model was traced for sizes with {guard}; export it again at this size")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text))

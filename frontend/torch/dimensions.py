"""An exported program's symbolic sizes, and the conditions on them under which its trace is valid."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram

from resample_ir.frontend.emitter import Emitter
from resample_ir.frontend.torch.size_text import parse_size
from resample_ir.ir.errors import ResampleError
from resample_ir.ir.expr import RESERVED_NAMES, Dim, Expr, Symbol, equal
from resample_ir.ir.names import is_identifier
from resample_ir.ir.types import Shape

_TORCH = Path(torch.__file__).parent
# Where torch works out the strides of results, and where it retraces a finished graph.
_STRIDE_INFERENCE = ("_prims_common", "nn/modules/module.py")
# Where it works out their shapes.
_SHAPE_INFERENCE = ("_decomp", "_meta_registrations.py", "_ops.py", "_prims", "_refs", "_subclasses")


class Dimensions:
    """Gives each of export's symbols a meaning in terms of the lengths of input axes."""

    def __init__(self, examples: Mapping[str, Any]) -> None:
        self.meanings: dict[str, Any] = {}  # by export's spelling of the size
        self.names: set[str] = set(RESERVED_NAMES)
        self.multiples: list[tuple[Symbol, int, int]] = []
        self.environment: Any = None
        axes = [
            (f"{name}_{axis}", size.node)
            for name, example in examples.items()
            for axis, size in enumerate(example.shape)
            if isinstance(size, torch.SymInt)
        ]
        # Plain symbols first, so that a derived length can refer to any of them.
        for place, size in sorted(axes, key=lambda item: not item[1].expr.is_Symbol):
            self.environment = size.shape_env
            self._bind(size.expr, place)
        self.shapes = {name: self.shape(example) for name, example in examples.items()}

    def _bind(self, size: Any, place: str) -> None:
        unknown = [symbol for symbol in size.free_symbols if symbol.name not in self.meanings]
        if not unknown:
            return
        root = unknown[0]
        if size == root:
            self.meanings[root.name] = self._symbol(self._user_name(root) or place)
            return
        # An axis of `2 * Dim("h")`, where no axis is `h` itself. Only an axis can be a symbol.
        factor, offset = size.coeff(root), size.subs(root, 0)
        if not (factor.is_Integer and offset.is_Integer and size == factor * root + offset):
            raise ResampleError(f"the length of {place} is {size}, which no input axis determines")
        length = self.meanings[str(size)] = self._symbol(place)
        self.meanings[root.name] = (length - int(offset)) // int(factor)
        self.multiples.append((length, int(factor), int(offset % factor)))

    def _user_name(self, symbol: Any) -> str | None:
        sources = self.environment.var_to_sources.get(symbol, ())
        names = (self.environment.source_name_to_debug_name.get(source.name, "") for source in sources)
        return next(filter(is_identifier, names), None)

    def _symbol(self, wanted: str) -> Symbol:
        name = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        while name in self.names:
            name += "_"
        self.names.add(name)
        return Symbol(name)

    def _knows(self, expression: Any) -> bool:
        return all(symbol.name in self.meanings for symbol in expression.free_symbols)

    def knows(self, example: Any) -> bool:
        """False for a shape that depends on the values in a tensor."""
        return all(self._knows(size.node.expr) for size in example.shape if isinstance(size, torch.SymInt))

    def _translated(self, expression: Any) -> Any:
        if str(expression) in self.meanings:
            return self.meanings[str(expression)]
        return parse_size(sympy.srepr(expression), self.meanings.__getitem__)

    def length(self, size: Any) -> Dim:
        length: Dim = self._translated(size.node.expr) if isinstance(size, torch.SymInt) else size
        return length

    def shape(self, example: torch.Tensor) -> Shape:
        return tuple(map(self.length, example.shape))

    def require_valid_sizes(self, emit: Emitter, program: ExportedProgram) -> None:
        for length, factor, rest in self.multiples:
            emit.require(equal(length % factor, rest), f"{length} % {factor} must be {rest}")
        for size, bounds in program.range_constraints.items():
            if self._knows(size) and isinstance(length := self._translated(size), Expr):
                # Export assumes every length to be at least 2, and its own check lets 0 and 1 pass.
                if bounds.lower > 2:
                    emit.require(length >= int(bounds.lower), f"{length} must be at least {bounds.lower}")
                if bounds.upper.is_Integer:
                    emit.require(length <= int(bounds.upper), f"{length} must be at most {bounds.upper}")
        for guard in dict.fromkeys(self._guards(program)):
            emit.require(guard, f"the model was traced for sizes with {guard}; export it again at this size")

    def _guards(self, program: ExportedProgram) -> list[Any]:
        """What tracing took for granted: the outcome of `if h > w`, or the value of `int(h * 1.5)`."""
        if self.environment is None:
            return []
        sources = (source for sources in self.environment.var_to_sources.values() for source in sources)
        if not any(source.name.startswith("L[") for source in sources):
            # Loaded from a file, which keeps the guards as text and forgets where each arose.
            return [parse_size(code, self._source_length) for code in program._guards_code]
        # A symbol that export has solved for is replaced, and its guard is in the input shapes by now.
        guards = (self.environment.replace(g.expr) for g in self.environment.guards if _shapes_the_graph(g))
        return [self._translated(guard) for guard in guards if self._knows(guard)]

    def _source_length(self, source: str) -> Dim:
        """The length that guard code calls `L['batch']['image'].size()[2]`."""
        if found := re.fullmatch(r"L(.+)\.size\(\)\[(\d+)\]", source):
            shape = self.shapes.get("_".join(re.findall(r"\w+", found[1])))
            if shape is not None:
                return shape[int(found[2])]
        raise ResampleError(f"a guard depends on {source}, which is not the length of an input axis")


def _shapes_the_graph(guard: Any) -> bool:
    """False for what leaves no mark on a graph: that one stride exceeds another, or a length is not 1."""
    file = Path(getattr(guard.sloc.framework_loc, "filename", ""))

    def arose_in(places: tuple[str, ...]) -> bool:
        return any(file.is_relative_to(_TORCH / place) for place in places)

    if isinstance(guard.expr, sympy.Eq) and guard.expr.rhs.is_number:
        return True  # the number may have been written into the graph
    comparison = getattr(guard.expr, "rel_op", None), getattr(guard.expr, "rhs", None)
    not_tiny = comparison in (("!=", 0), ("!=", 1), (">", 0), (">", 1), (">=", 1), (">=", 2))
    return not (arose_in(_STRIDE_INFERENCE) or (not_tiny and arose_in(_SHAPE_INFERENCE)))

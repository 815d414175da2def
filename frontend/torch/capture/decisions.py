"""The branches that a model takes on its sizes while it is exported."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true, uninteresting_files

from resample_ir.frontend.torch.capture.patches import attribute_replaced
from resample_ir.frontend.torch.capture.places import is_models, place_of, stack_from
from resample_ir.frontend.torch.capture.roundings import Rounded


class Decision(NamedTuple):
    that: Any  # what held, in export's symbols
    place: str


class Decisions:
    """Export is not told of them. It would fix a length after `h == 224`, and then refuse a dynamic one."""

    def __init__(self) -> None:
        self.made: list[Decision] = []
        self.tested_for_one: set[Any] = set()  # the symbols for which a length of 1 would change an outcome

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        guard = torch.SymBool.__bool__

        def decide(condition: torch.SymBool) -> bool:
            frame, node = sys._getframe(1), condition.node
            while frame.f_globals is vars(torch) and frame.f_code.co_name == "__bool__" and frame.f_back:
                frame = frame.f_back  # as in `if h % 2`
            if not is_models(frame) or node.hint is None or not node.expr.free_symbols:
                return bool(guard(condition))
            outcome = bool(node.hint)
            held = condition if outcome else torch.sym_not(condition)
            if not node.expr.has(Rounded) and statically_known_true(held):  # given lengths of at least 2
                symbols = node.expr.free_symbols
                self.tested_for_one.update(x for x in symbols if node.expr.subs(x, 1) == (not outcome))
            else:
                that = node.expr if outcome else sympy.Not(node.expr)
                self.made.append(Decision(that, place_of(stack_from(frame))))
            return outcome

        uninteresting_files().add(__file__)  # or export would say that each of its guards arose here
        with attribute_replaced(torch.SymBool, "__bool__", decide):
            yield

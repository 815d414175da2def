"""Watching which tensors a model reads and writes while it runs in eager PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from resample_ir.frontend.tracing.authors import calls_seen_by

aten = torch.ops.aten
_OVERWRITING = (aten.copy_, aten.fill_, aten.zero_)


class _Birth(NamedTuple):
    call: int
    from_inputs: bool  # whether the values depend on those of that call's inputs


class Accesses(TorchDispatchMode):
    """It follows each storage over several calls. What it did not see made belongs to the model."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._births: WeakKeyDictionary[torch.UntypedStorage, _Birth] = WeakKeyDictionary()
        self._call = 0
        # By id, what was there before the call that read it. The views that a call takes drop out again.
        self.read: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()
        self.written: list[torch.Tensor] = []  # the model's own. Those writes went to copies
        self.remembered: list[torch.Tensor] = []  # what one call made of its inputs and a later one read
        self.is_random, self.last_operator = False, ""
        self.reads_numbers = False  # whether it makes a Python number of a value that depends on the inputs

    def begin_call(self, inputs: Sequence[torch.Tensor]) -> None:
        self._call += 1
        self._note_made(inputs, from_inputs=True)

    def depends_on_inputs(self, tensor: torch.Tensor) -> bool:
        return (birth := self._birth(tensor)) is not None and birth.from_inputs

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with calls_seen_by(None):  # the Python behind an operator is no part of the model
            if isinstance(func, torch._ops.HigherOrderOperator):  # of a trace, which writes to no operand
                return func(*args, **(kwargs or {}))
            return self._run(func, args, kwargs or {})

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        operands = _tensors((args, kwargs))
        if func is aten.lift_fresh.default:  # how a tensor that is made of Python's numbers comes in
            self._note_made(operands, from_inputs=False)
        self.is_random |= torch.Tag.nondeterministic_seeded in func.tags
        self.reads_numbers |= func is aten._local_scalar_dense.default and self.depends_on_inputs(args[0])
        targets = list(written_by(func, args, kwargs))
        if own := [x for x in targets if self._birth(x) is None]:
            self.written += own
            spared = {id(x): x.clone() for x in own}
            args, kwargs = tree_map_only(torch.Tensor, lambda x: spared.get(id(x), x), (args, kwargs))
        name = self.last_operator = func.overloadpacket.__name__
        if func.is_view or name.endswith("_like") or name.startswith("new_"):
            values_read = []
        elif func.overloadpacket in _OVERWRITING or "out" in kwargs:
            values_read = [x for x in operands if not any(x is target for target in targets)]
        else:
            values_read = operands
        self.read |= {id(x): x for x in operands if self._is_older(x) and not self.depends_on_inputs(x)}
        self.remembered += [x for x in values_read if self._is_older(x) and self.depends_on_inputs(x)]
        try:
            result = func(*args, **kwargs)
        except RuntimeError:
            if targets or func.is_view:
                raise
            # The right answer is that for contiguous operands, and some kernels reject any others.
            args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.contiguous, (args, kwargs))
            result = func(*args, **kwargs)
        if "empty" in name and not targets:
            result.zero_()  # so that two calls can be compared
        if not (func.is_view or own):
            shared = [x.untyped_storage() for x in operands if x.layout is torch.strided]
            new = (
                x for x in _tensors(result) if x.layout is torch.strided and x.untyped_storage() not in shared
            )
            self._note_made([*new, *targets], any(map(self.depends_on_inputs, (*values_read, *targets))))
        return result

    def _birth(self, tensor: torch.Tensor) -> _Birth | None:
        return self._births.get(tensor.untyped_storage()) if tensor.layout is torch.strided else None

    def _is_older(self, tensor: torch.Tensor) -> bool:
        birth = self._birth(tensor)
        return tensor.layout is torch.strided and (birth is None or birth.call < self._call)

    def _note_made(self, tensors: Sequence[torch.Tensor], from_inputs: bool) -> None:
        for tensor in tensors:
            if tensor.layout is torch.strided:
                self._births[tensor.untyped_storage()] = _Birth(self._call, from_inputs)


def _tensors(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def written_by(func: Any, positional: Sequence[Any], named: Mapping[str, Any]) -> Iterator[torch.Tensor]:
    schema = func._schema
    given = dict(zip((x.name for x in schema.arguments), positional, strict=False)) | dict(named)
    # The schemas of the norms do not say that they update their statistics.
    updates = given.get("training") or given.get("use_input_stats")
    for argument in schema.arguments:
        if (argument.alias_info and argument.alias_info.is_write) or (
            updates and "running_" in argument.name
        ):
            yield from (x for x in _tensors(given.get(argument.name)) if x.layout is torch.strided)

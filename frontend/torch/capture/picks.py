"""`y[mask] = x[mask]`, which is traced as a `where`, since the length of `x[mask]` depends on values.

So `x[mask]` gives a token, and the elements are picked only if the model does something else with it.
"""

from functools import cached_property
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from resample_ir.frontend.torch.capture.constants import untraced


class _Pick:
    def __init__(self, source: torch.Tensor, mask: torch.Tensor) -> None:
        self._source, self._picking = source.clone(), mask.clone()  # the model may yet write to either
        self._mask, self._version = mask, mask._version
        with untraced():
            self.token = torch.empty(0, device="meta")

    @cached_property
    def elements(self) -> torch.Tensor:
        return self._source[self._picking]

    def fits(self, target: torch.Tensor, mask: Any) -> bool:
        is_untouched = mask is self._mask and mask._version == self._version and "elements" not in vars(self)
        is_alike = target.dtype is self._source.dtype and target.ndim == self._source.ndim
        return is_untouched and is_alike and statically_known_true(sym_eq(target.shape, self._source.shape))

    def write_to(self, target: torch.Tensor) -> None:
        mask = self._picking[(..., *[None] * (target.ndim - self._picking.ndim))]
        target.copy_(torch.where(mask, self._source, target))


class Picks(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self._picks: dict[int, _Pick] = {}  # by the id of the token

    def opened(self, tree: Any) -> Any:
        if not self._picks:
            return tree
        return tree_map_only(lambda x: id(x) in self._picks, lambda x: self._picks[id(x)].elements, tree)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        pick = self._picks.get(id(args[2])) if func is torch.Tensor.__setitem__ else None
        if pick and pick.fits(self.opened(args[0]), args[1]):
            return pick.write_to(self.opened(args[0]))
        args, kwargs = self.opened((args, kwargs or {}))
        if func is torch.Tensor.__getitem__ and _is_mask(args[1]):
            pick = _Pick(*args)
            return self._picks.setdefault(id(pick.token), pick).token
        return func(*args, **kwargs)


def _is_mask(index: Any) -> bool:
    return isinstance(index, FakeTensor) and index.dtype is torch.bool and not index.is_inference()

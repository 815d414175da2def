"""What a PyTorch model can reach beyond plain Python's state: its layers, and their hooks."""

from types import FrameType
from typing import Any

import torch

from resample_ir.frontend.traced import TracedGraph
from resample_ir.frontend.tracing.holders import ModuleNamespace, Slot
from resample_ir.frontend.tracing.reach import Reach, namespace_of

_MODULE_CALL = torch.nn.Module._call_impl.__code__
_GLOBAL_HOOKS = [name for name in _MODULE_CALL.co_names if name.startswith("_global_")]
HOOK_TABLES = {*_GLOBAL_HOOKS, *(name for name in vars(torch.nn.Module()) if "_hooks" in name)}


class ModelReach(Reach):
    atoms = (*Reach.atoms, torch.dtype, torch.device)
    generator_types = (*Reach.generator_types, torch.Generator)
    layer_types = (torch.nn.Module,)

    def __init__(self, model: Any) -> None:
        self.layers_run: list[torch.nn.Module] = []
        self.modules_run: set[str] = set()  # the names of Python's modules
        super().__init__(model)

    def enter(self, frame: FrameType, *event: Any) -> None:
        if frame.f_code is _MODULE_CALL:
            self.layers_run.append(layer := frame.f_locals["self"])
            self._visit(layer, type(layer).__name__, None)
            self._use(self._globals(frame), _GLOBAL_HOOKS)
        self.modules_run.add(frame.f_globals.get("__name__", ""))
        super().enter(frame)

    def _visit_object(self, value: Any, path: str, owner: Slot | None) -> None:
        if isinstance(value, torch.nn.Module):
            self._visit(type(value), "", None)
            holder = self._add_namespace(ModuleNamespace(path, namespace_of(value)), owner, is_torchs=True)
            if isinstance(value, torch.fx.GraphModule):  # whose `forward` is made of this text
                self.names.add("_code")
                self._use(holder, ["_code"])
        elif model := model_behind(value):
            self._visit(model.function, path, owner)
        else:
            super()._visit_object(value, path, owner)


def model_behind(value: Any) -> Any:
    """The `LiveModel` that a compiled module stands for, if `value` is one."""
    graph = (namespace_of(value) or {}).get("_graph")
    return graph.model if isinstance(graph, TracedGraph) else None

"""ONNX's standard backend interface. This module itself can be given to `onnx.backend.test.BackendTest`."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from onnx import ModelProto, NodeProto, ValueInfoProto, defs, helper
from onnx.backend import base

from resample_ir.api import graphs as api
from resample_ir.frontend.onnx.operators import check_opset
from resample_ir.frontend.onnx.tensors import TYPE_CODES
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import DType
from resample_ir.runtime.arguments import as_tuple
from resample_ir.runtime.module import Module
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.hosts import to_numpy

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, module: Module, output_names: Sequence[str]) -> None:
        self.module = module
        self._outputs: Any = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list, a dict by name, or one array. The results are indexed by position or name."""
        if kwargs:
            raise ResampleError(f"run takes no options, but was given {', '.join(kwargs)}")
        results = self.module(**inputs) if isinstance(inputs, Mapping) else self.module(*_listed(inputs))
        outputs: tuple[Any, ...] = self._outputs(*as_tuple(results))
        return outputs


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            api.from_onnx(model)
        except ResampleError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """The options are `arch`, `threads` and `strict`, as for `compile`."""
        if not cls.supports_device(device):
            raise ResampleError(f"device {device!r} is not supported; use 'CPU'")
        # ONNX's test runner hands each test's tolerances on to the backend.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        if unknown := options.keys() - {"arch", "threads", "strict"}:
            raise ResampleError(f"there is no option {quote(min(unknown))}; use arch, threads or strict")
        module = api.compile(api.from_onnx(model), **options)
        return BackendRep(module, [output.name for output in model.graph.output])

    @classmethod
    def run_node(
        cls, node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Run one node at `opset_version`, by default the latest. The results' types are inferred."""
        names = list(filter(None, node.input))
        arrays = [] if isinstance(inputs, Mapping) else _listed(inputs)
        if arrays and len(arrays) != len(names):
            raise ResampleError(f"the node takes {len(names)} inputs, but {len(arrays)} were given")
        feeds = dict(inputs if isinstance(inputs, Mapping) else zip(names, arrays, strict=False))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declaration(name, array) for name, array in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", defs.onnx_opset_version())
        if not isinstance(version, Integral):
            raise ResampleError(f"opset_version must be a whole number, not {version!r}")
        check_opset(int(version))
        opset = helper.make_opsetid("", int(version))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), feeds, device, **kwargs)


def _listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


def _declaration(name: str, value: Any) -> ValueInfoProto:
    with located(f"input {quote(name)}"):
        array = to_numpy(value)
        return helper.make_tensor_value_info(name, TYPE_CODES[DType.of(array.dtype)], array.shape)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

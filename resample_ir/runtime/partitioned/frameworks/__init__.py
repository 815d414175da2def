"""Running a region of externs in the framework that it came from, which is imported only then."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from resample_ir.ir.expr import Bindings
from resample_ir.ir.graph import Graph
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array
from resample_ir.support.errors import ResampleError

# From the region's inputs, and the params that the caller replaced, to its outputs.
RegionCall: TypeAlias = Callable[[Sequence[Array], Mapping[str, Array]], Sequence[Array]]

FRAMEWORKS = {"aten": "PyTorch", "onnx": "onnxruntime"}


class Host(Protocol):
    def prepare(self, bindings: Bindings) -> RegionCall:
        """For one set of sizes. Any number of threads may make the call at once."""


def host_for(dialect: str, region: Graph, threads: int) -> Host:
    """`region` holds externs of `dialect`, and the constants, params and shape values that they read."""
    if dialect == "aten":
        from resample_ir.runtime.partitioned.frameworks.aten import AtenHost

        return AtenHost(region)
    if dialect == "onnx":
        from resample_ir.runtime.partitioned.frameworks.onnx import OnnxHost

        return OnnxHost(region, threads)
    raise ResampleError(f"there is no dialect {quote(dialect)}; use {' or '.join(FRAMEWORKS)}")

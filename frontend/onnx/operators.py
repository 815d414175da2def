"""Which operators a model may name, and in which versions."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeAlias

from onnx import NodeProto, OperatorSetIdProto, defs, helper

from resample_ir.frontend.onnx import blocks, grids, pools, resize
from resample_ir.frontend.onnx.contrib import ADOPTED, PURE_OPS
from resample_ir.frontend.onnx.presets import OWN_OPS
from resample_ir.frontend.onnx.schemas import find_schema
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError

Opsets: TypeAlias = Mapping[str, int]  # by domain, of which the default one is ""

RESAMPLING = frozenset(
    {*blocks.CONVERTERS, *grids.CONVERTERS, *pools.CONVERTERS, *resize.CONVERTERS, *OWN_OPS, "CenterCropPad"}
)


def domain_of(entry: NodeProto | OperatorSetIdProto) -> str:
    return "" if entry.domain == "ai.onnx" else str(entry.domain)


def full_name(node: NodeProto) -> str:
    return f"{domain}.{node.op_type}" if (domain := domain_of(node)) else str(node.op_type)


def standard_name(node: NodeProto) -> str:
    """That of the ONNX op which means the same, if there is one."""
    return str(node.op_type) if full_name(node) in ADOPTED else full_name(node)


def check_opset(opset: int) -> None:
    latest = defs.onnx_opset_version()
    if not 1 <= opset <= latest:
        raise ResampleError(f"opset {opset} is unknown; the installed onnx package defines 1 to {latest}")


def read_opsets(entries: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets: dict[str, int] = {}
    for entry in entries:
        if opsets.setdefault(domain_of(entry), entry.version) != entry.version and not domain_of(entry):
            raise ResampleError("opset_import must give one version for the default domain")
    return opsets


def opset_imports(opsets: Opsets) -> list[OperatorSetIdProto]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]


def version_of(domain: str, opsets: Opsets) -> int:
    """As in onnxruntime, a domain that is not imported has its latest version."""
    return opsets.get(domain) or (defs.onnx_ml_opset_version() if domain == defs.ONNX_ML_DOMAIN else 1)


def schema_of(node: NodeProto, opsets: Opsets) -> defs.OpSchema | None:
    """ONNX's definition of the op, or None for one of onnxruntime's own. Any other op is refused."""
    domain, version = domain_of(node), version_of(domain_of(node), opsets)
    if not 1 <= version < 2**31:
        raise ResampleError(f"domain {quote(domain)} cannot have version {version}")
    if (domain, node.op_type) in PURE_OPS and not defs.has(node.op_type, version, domain):
        return None
    if defs.has(node.op_type, domain):
        return find_schema(node.op_type, version, domain)
    if domain:
        raise ResampleError(
            f"{quote(full_name(node))} is neither a function of the model nor an op that is known to be "
            "pure, and a model may not run code of its own or touch other files"
        )
    by_lowercase = {name.lower(): name for name in CONVERTERS}
    similar = get_close_matches(node.op_type.lower(), by_lowercase, n=1)
    advice = f"; did you mean {by_lowercase[similar[0]]}?" if similar else ""
    raise ResampleError(f"ONNX has no such op{advice}")

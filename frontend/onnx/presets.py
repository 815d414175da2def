"""PresetResize, an op of our own: `rir.resize` as a node of a JSON graph."""

from typing import Any

from onnx import defs

from resample_ir.frontend.onnx.node import Converter, OnnxNode
from resample_ir.frontend.presets.resize import Request, default_mode, resized
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.graph import Value

_Schema: Any = defs.OpSchema  # onnx's stubs leave out the constructors
_OPTIONAL = _Schema.FormalParameterOption.Optional
_ATTRIBUTES = {
    "axes": _Schema.AttrType.INTS,
    "mode": _Schema.AttrType.STRING,
    "like": _Schema.AttrType.STRING,
    "antialias": _Schema.AttrType.INT,
    "align_corners": _Schema.AttrType.INT,
    "size_rule": _Schema.AttrType.STRING,
    "alpha": _Schema.AttrType.INT,
    "round_once": _Schema.AttrType.INT,
}
_SCHEMA = _Schema(
    "PresetResize",
    "",
    1,
    inputs=[
        _Schema.FormalParameter("X", "T"),
        _Schema.FormalParameter("size", "tensor(int64)", param_option=_OPTIONAL),
        # In f32, 0.7 would give PyTorch's preset another length than it has in Python.
        _Schema.FormalParameter("scale", "tensor(double)", param_option=_OPTIONAL),
    ],
    outputs=[_Schema.FormalParameter("Y", "T")],
    type_constraints=[("T", ["tensor(float)", "tensor(int64)", "tensor(bool)"], "for an untyped constant")],
    attributes=[_Schema.Attribute(name, kind, required=False) for name, kind in _ATTRIBUTES.items()],
)


def _preset_resize(emit: Emitter, node: OnnxNode) -> Value:
    def flag(name: str) -> bool | None:
        return node.flag(name) if node.has(name) else None

    def per_axis(name: str, numbers: list[Any]) -> Any:
        if not node.has(name):
            return None
        return tuple(numbers) if node.operand(name).rank else numbers[0]

    antialias, align_corners = flag("antialias"), flag("align_corners")
    # A stored file that has neither of these means independent channels, and integers that round once.
    alpha, round_once = flag("alpha") is True, flag("round_once") is not False
    like = node.attribute("like", "torch")
    request = Request(
        per_axis("size", node.integers("size")),
        per_axis("scale", node.numbers("scale")),
        tuple(node.integers("axes")) if node.has("axes") else None,
        node.attribute("mode", default_mode(like)),
        like,
        antialias,
        align_corners,
        node.attribute("size_rule"),
        alpha,
    )
    return resized(emit, node.operand(0), request, round_once=round_once)


# The ops that ONNX does not define. They are the same in every opset.
OWN_OPS: dict[str, tuple[Converter, defs.OpSchema]] = {_SCHEMA.name: (_preset_resize, _SCHEMA)}

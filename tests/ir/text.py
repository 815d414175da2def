"""Short ways to write the graphs of these tests."""

import numpy as np

import resample_ir as rir
from resample_ir.ir.types import Tensor


def graph_text(inputs, *lines, stage="import"):
    """The first of `lines` is line 3."""
    return f"rir 2 {stage}\ngraph g({inputs}) {{\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def parsed_expression(expression):
    """Its symbols are `h` and `w`."""
    attributes = f'dialect = "", operator = "", types = [], arguments = [{{key = "", value = {expression}}}]'
    graph = rir.parse(graph_text("%x: u8[h, w]", f"extern {{{attributes}}}", "return %x"))
    return graph.nodes[0].op.arguments[0].value


def one_node(op, attributes, operand_types, result_type):
    names = [f"%x{i}" for i in range(len(operand_types))]
    inputs = ", ".join(f"{name}: {type}" for name, type in zip(names, operand_types, strict=True))
    node = f"%0 = {op} {', '.join(names)} {{{attributes}}} : {result_type}"
    return rir.parse(graph_text(inputs, node, "return %0"))


def check_op(op, attributes, operands, expected, atol=0):
    """The op has the type of `expected`, and evaluates to it after printing and parsing."""
    *operand_types, result_type = (Tensor.of(x).type for x in (*operands, expected))
    graph = one_node(op, attributes, operand_types, result_type)
    reparsed = rir.parse(str(graph))
    assert str(reparsed) == str(graph)
    result = rir.evaluate(reparsed, *operands)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "iub":
        assert result.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(result.astype(np.float64), expected.astype(np.float64), rtol=0, atol=atol)


# Every construct of the text form, as the printer spells it.
EVERYTHING = """\
rir 2 fuse
graph "all in"(%x: f32[1, h, w] {example = [1, 4, 6], order = [0, 2, 1]}, %"the scales": f32[2]) {
  require {that = 0 < h and w % 2 == 0, message = "the width must be even"} from "check"
  %0 = param {key = "gain.weight", value = f32[1](0.1)} : f32[1] at "model.py:3"
  let len2_1 = floor(h * %"the scales"[0])
  %1 = kernel %x, %0 : f32[1, len2_1, 2 * w] {
    %2 = interpolate %x {filter = cubic, edge = renormalize, cubic_a = -0.5, axes = [
        {axis = 1, size = len2_1, scale = %"the scales"[0], coord = half_pixel},
        {axis = 2, size = w, scale = 3 / 2, coord = select(1 < w, "half_pixel", "asymmetric"), after = [
            {size = 2 * w, start = -1, border = reflect}]}]} : f32[1, len2_1, 2 * w]
    %3 = mul %2, %0 : f32[1, len2_1, 2 * w] from "gain" at "model.py:12"
    return %3
  }
  %4 = constant {value = f16[1](base64"AX4=")} : f16[1]
  %5, %6 = extern %1, %4 {dialect = "aten", operator = "op", types = [f32[h], i64[]], arguments = [
      {key = "k", value = [1, 2.0, "three", true, none, u8[](4), [w]]}]} : f32[h], i64[]
  return %5 as "first", %6 as "second"
}
"""

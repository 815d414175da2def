import re
from dataclasses import replace

import pytest

import resample_ir as rir
from resample_ir.ir.expr import Symbol
from resample_ir.ir.graph import Input, Stage, Value
from resample_ir.ir.ops.pointwise import Cast
from resample_ir.ir.types import DType, TensorType
from resample_ir.ir.verifier import verify
from tests.ir.text import graph_text

CHAIN = rir.parse(
    graph_text("%x: f32[2]", '%0 = neg %x : f32[2] from "a"', "%1 = abs %0 : f32[2]", "return %1")
)
FIRST, SECOND = CHAIN.nodes
FUSED = rir.parse(
    graph_text(
        "%x: u8[]", "%0 = kernel %x : u8[] { %1 = neg %x : u8[] return %1 }", "return %0", stage="fuse"
    )
)


def with_kernel(**attributes):
    (node,) = FUSED.nodes
    return replace(FUSED, nodes=(replace(node, op=replace(node.op, **attributes)),))


def with_dimension(name):
    return replace(CHAIN, inputs=(*CHAIN.inputs, Input(TensorType(DType.U8, (Symbol(name),)), "y")))


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (replace(CHAIN, nodes=(SECOND, FIRST)), "abs: an operand is used before it is defined"),
        (replace(CHAIN, nodes=(FIRST, FIRST, SECOND)), 'node "a" (neg): a result is defined twice'),
        (replace(CHAIN, nodes=(FIRST, replace(SECOND, op=Cast(DType.U8)))), "does not have the type"),
        (replace(CHAIN, outputs=(Value(FIRST.result.type),)), "an output is never defined"),
        (replace(CHAIN, outputs=()), "returns nothing"),
        (replace(CHAIN, inputs=CHAIN.inputs * 2), 'two inputs or params are named "x"'),
        (with_dimension("nan"), '"nan" cannot name a dimension'),
        (with_dimension("batch size"), '"batch size" cannot name a dimension'),
        (replace(FUSED, stage=Stage.SIMPLIFY), "there are no kernels at stage simplify"),
        (with_kernel(slot=0), "belong to stage tile"),
        (with_kernel(body=CHAIN), "its operands are not the inputs of its body"),
        (with_kernel(body=replace(FUSED.nodes[0].op.body, nodes=())), "kernel: an output is never defined"),
    ],
)
def test_a_graph_that_a_pass_broke_is_refused(graph, message):
    with pytest.raises(rir.ResampleError, match=re.escape(message)):
        verify(graph)


@pytest.mark.parametrize(
    ("inputs", "lines", "message"),
    [
        ("%x: u8[2 * n]", "return %x", 'input "x": "n" is not the length of any input axis'),
        ("%x: u8[1]", "%0 = expand %x {shape = [n]} : u8[n] return %0", '"n" is not the length'),
        ("%x: u8[1]", "%0 = expand %x {shape = [%x[1]]} : u8[%x[1]] return %0", "%x[1] is not an element"),
        ("%x: u8[n]", 'require {that = %x[0], message = ""} return %x', "%x[0] is not an element"),
        ("%x: u8[1], %y: u8[%x[0]]", "return %y", 'input "y": %x[0] is not an element'),
        ("%x: u8[]", '%0 = param {key = "x", value = u8[](0)} : u8[] return %0', "two inputs or params"),
        ("%x: u8[]", 'return %x as "a", %x', "name every output or none"),
        ("%x: u8[2, 2] {order = [0, 0]}", "return %x", "does not name each of the 2 axes once"),
        ("%x: u8[n] {example = [1, 2]}", "return %x", "the example must be a shape of rank 1"),
        ("%x: u8[n] {example = [-1]}", "return %x", "the example must be a shape of rank 1"),
    ],
)
def test_parsed_text_is_verified(inputs, lines, message):
    with pytest.raises(rir.ResampleError, match=re.escape(message)):
        rir.parse(graph_text(inputs, lines))

"""Modules to report on."""

from dataclasses import replace

import numpy as np

import resample_ir as rir
from resample_ir.ir.graph import Builder, Origin
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.types import DType, Tensor, TensorType

TWO_KERNELS = """rir 1 import
graph two(%x: f32[1, 2, 16, 40]) {
  %0 = pool %x {combine = max, axes = [{axis = 3, size = 20, taps = 2, stride = 2}]}
       : f32[1, 2, 16, 20] from "pooled"
  %1 = interpolate %0 {filter = linear, antialias = true, axes = [
         {axis = 3, size = 10, scale = 0.5, coord = half_pixel}]} : f32[1, 2, 16, 10] from "halved"
  %2 = mul %1, %1 : f32[1, 2, 16, 10] from "squared"
  return %2 as "y"
}"""


def two_kernels(**options):
    return rir.compile(rir.parse(TWO_KERNELS), **options)


def named(name):
    """A split module with `name` wherever a model can put text."""
    graph = rir.parse(TWO_KERNELS)
    builder = Builder()
    builder.origin = Origin(name)
    x = builder.input(name, graph.inputs[0].type)
    weight = builder.add(Param(f"{name}.weight", Tensor.of(np.ones(3, np.float32))))
    x = builder.add(Extern("aten", name, (x.type,), cause=name), x, weight)
    x = builder.add(graph.nodes[1].op, x)
    return rir.compile(builder.finish(name, [x], [name]))


def network(blocks):
    """Five nodes and 147 kB of weights for each block, with skip connections short and long."""
    pool, resize, mul = (node.op for node in rir.parse(TWO_KERNELS).nodes)
    resize = replace(resize, axes=(replace(resize.axes[0], size=40, scale=2.0),))
    builder = Builder()
    x = first = builder.input("x", TensorType(DType.F32, (1, 2, 16, 40)))
    weights = Tensor.of(np.ones((64, 64, 3, 3), np.float32))
    for block in range(blocks):
        builder.origin = Origin(f"encoder.stages.{block}.residual.convolution")
        weight = builder.add(Param(f"weight{block}", weights))
        y = builder.add(Extern("aten", "conv2d.default", (x.type,), cause="it is a convolution"), x, weight)
        builder.origin = Origin(f"resample{block}")
        x = builder.add(mul, builder.add(resize, builder.add(pool, y)), first if block % 10 == 9 else x)
    return rir.compile(builder.finish("network", [x]))

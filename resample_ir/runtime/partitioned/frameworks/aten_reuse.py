"""Which of a region's tensors may share memory, and so which externs may write over their first operand.

Importing takes a model's writes out, so `ReLU(inplace=True)` would cost a new tensor that eager never makes.
"""

from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import Argument, Extern

# Each has a form with a trailing underscore, which takes the same arguments.
OVERWRITING = {
    *(
        f"{name}.default"
        for name in ("clamp", "elu", "gelu", "hardsigmoid", "hardswish", "hardtanh", "index_put")
    ),
    *(f"{name}.default" for name in ("leaky_relu", "mish", "relu", "relu6", "sigmoid", "silu", "tanh")),
    *(f"{name}.Tensor" for name in ("add", "div", "mul", "sub")),
}
# A schema does not always say that a result may be an operand, so only these count as making new tensors.
_ALLOCATING = {operator.partition(".")[0] for operator in OVERWRITING} | {
    *(
        "conv1d",
        "conv2d",
        "conv3d",
        "conv_transpose1d",
        "conv_transpose2d",
        "conv_transpose3d",
        "convolution",
    ),
    *("_native_batch_norm_legit_no_training", "batch_norm", "group_norm", "instance_norm", "layer_norm"),
    *(
        "adaptive_avg_pool2d",
        "addmm",
        "avg_pool2d",
        "bmm",
        "cat",
        "linear",
        "matmul",
        "max_pool2d",
        "mean",
        "zeros",
    ),
}


def _allocates(op: Extern) -> bool:
    return op.operator.partition(".")[0] in _ALLOCATING and not op.live


def possibly_viewed(region: Graph) -> set[Value]:
    """The inputs, params and constants that an output may be a view of."""
    viewed = set(region.outputs)
    for node in reversed(region.nodes):
        if isinstance(node.op, Extern) and not viewed.isdisjoint(node.results):
            viewed.difference_update(node.results)
            viewed.update(() if _allocates(node.op) else node.operands)
    return viewed


def overwriting_operators(region: Graph) -> dict[Node, str]:
    """For each extern that is the last to read a tensor which nothing else shares, its in-place form."""
    externs = [(node, node.op) for node in region.nodes if isinstance(node.op, Extern)]
    unshared: set[Value] = set()
    for node, op in externs:
        if _allocates(op):
            unshared.update(node.results)
        else:
            unshared.difference_update(node.operands)
    unshared.difference_update(region.outputs)
    last_reader = {x: node for node, _ in externs for x in node.operands}
    return {
        node: op.operator.replace(".", "_.")
        for node, op in externs
        if op.operator in OVERWRITING and Argument("self", "%0") in op.arguments and node.operands
        if (x := node.operands[0]) in unshared and last_reader[x] is node and x not in node.operands[1:]
        if op.types == (x.type,)
    }

"""Reverse-mode differentiation, from an imported graph to another."""

from collections.abc import Collection

# Importing a module of rules is what enters them in the table.
from resample_ir.passes.gradients import arithmetic, layout, resampling  # noqa: F401  # isort: skip
from resample_ir.ir.cases import case_by_case
from resample_ir.ir.expr import Dim, Element, Symbol, equal, variables
from resample_ir.ir.graph import NO_ORIGIN, Graph, Stage, Value
from resample_ir.ir.ops.sources import Require
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import TensorType
from resample_ir.passes.gradients.tape import Tape
from resample_ir.passes.simplify.remove_dead import remove_dead
from resample_ir.passes.simplify.split_components import split_all_components
from resample_ir.support.errors import ResampleError, located


def vjp(graph: Graph, wanted: Collection[str] | None = None, given: Collection[int] | None = None) -> Graph:
    """From the inputs, and a cotangent for each `given` output, to the gradient of each `wanted` input.

    The defaults are all outputs and all float inputs. What is needed of the forward pass is computed again.

    graph f(%x) {                      graph f_vjp(%x, %d_0) {
      %0 = interpolate %x {...}   =>     %0 = spread %d_0 {of = {op = interpolate, ...}}
      return %0 }                        return %0 as "d_x" }
    """
    if graph.stage is not Stage.IMPORT:
        raise ResampleError(f"gradients are taken at stage import, not {graph.stage}")
    return case_by_case(graph, lambda case: _backward(case, wanted, given))


def _backward(graph: Graph, wanted: Collection[str] | None, given: Collection[int] | None) -> Graph:
    graph = remove_dead(split_all_components(graph))
    sources = [x for x in graph.inputs if x.dtype.is_float and (wanted is None or x.name in wanted)]
    if not sources:
        raise ResampleError("the graph has no float input, so it has no gradient")
    tape = Tape(graph, sources)
    for number, output in enumerate(graph.outputs):
        if given is None or number in given:
            name = graph.output_names[number] if graph.output_names else str(number)
            tape.accumulate(output, _cotangent(tape, f"d_{name}", output))
    for node in reversed(graph.nodes):
        with located(node.place):
            tape.pull_back(node)
    tape.origin = NO_ORIGIN
    gradients = [tape.gradient(x) for x in sources]
    return remove_dead(tape.finish(f"{graph.name}_vjp", gradients, [f"d_{x.name}" for x in sources]))


def _cotangent(tape: Tape, name: str, output: Value) -> Value:
    """An input's type cannot depend on the values of another, so such a length gets a symbol of its own."""
    name = tape.unused_name(name)
    shape: list[Dim] = []
    for length in output.shape:
        if any(isinstance(x, Element) for x in variables(length)):
            shape.append(symbol := Symbol(tape.unused_name("length")))
            tape.add_node(Require(equal(symbol, length), f"{quote(name)} must have the shape of its output"))
        else:
            shape.append(length)
    return tape.expand(tape.input(name, TensorType(output.dtype, tuple(shape))), output.shape)

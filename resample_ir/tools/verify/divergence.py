"""The first node of a model at which two ways of running it part."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.types import Array
from resample_ir.passes.simplify.remove_dead import remove_dead
from resample_ir.runtime.arguments import as_tuple
from resample_ir.tools.compare import Report
from resample_ir.tools.models import Model, is_tensor
from resample_ir.tools.verify.expectations import Expectation, expectations
from resample_ir.tools.verify.slack import Rival


@dataclass(frozen=True)
class Divergence:
    place: str
    report: Report


def in_compiled_code(model: Model, arrays: Sequence[Array], output: Value) -> Divergence | None:
    """Where `output` goes wrong, by bisection: the model is cut after a node, and compiled that far.

    To make every node an output instead would undo the fusion, and with it perhaps the fault.
    """
    graph = remove_dead(replace(model.graph, outputs=(output,), output_names=()))
    expected = _of_every_value(graph, arrays, Rival.OURS)
    cuts = [number for number, node in enumerate(graph.nodes) if node.operands]
    reports: dict[int, Report] = {}

    def diverges(cut: int) -> bool:
        part = _cut_after(graph, cut)
        results = as_tuple(model.compile(part)(*arrays))
        for value, result in zip(part.outputs, results, strict=True):
            if is_tensor(result) and not (report := expected[value].check(result)):
                reports[cut] = report
        return cut in reports

    first = bisect_left(cuts, True, key=diverges)
    if first == len(cuts):
        return None
    return Divergence(graph.nodes[cuts[first]].place, reports[cuts[first]])


def _cut_after(graph: Graph, last: int) -> Graph:
    """The nodes up to `last`, giving each computed value that the rest would have read."""
    nodes, rest = graph.nodes[: last + 1], graph.nodes[last + 1 :]
    read = {*graph.outputs, *(operand for node in rest for operand in node.operands)}
    outputs = tuple(x for node in nodes if node.operands for x in node.results if x in read)
    # An output has no slot in the workspace, and the others get theirs again.
    nodes = tuple(replace(x, op=replace(x.op, slot=None)) if isinstance(x.op, Kernel) else x for x in nodes)
    return replace(graph, nodes=nodes, outputs=outputs or graph.nodes[last].results)


def in_framework(
    graph: Graph, arrays: Sequence[Array], rival: Rival, theirs: Mapping[str, Sequence[Array]]
) -> Divergence | None:
    """Compare the interpreter with `theirs`, the results of the framework's nodes by name."""
    graph = remove_dead(graph)
    expected = _of_every_value(graph, arrays, rival)
    for name, (nodes, values) in _source_nodes(graph).items():
        for value in (x for x in values if is_tensor(expected[x].value)):
            if (report := _mismatch(expected[value], theirs.get(name, ()), len(values))) is not None:
                # A source node may be several of ours, and the one that resamples says the most.
                main = next((x for x in nodes if hasattr(x.op, "axes")), nodes[-1])
                return Divergence(main.place, report)
    return None


def _source_nodes(graph: Graph) -> dict[str, tuple[list[Node], list[Value]]]:
    """By its name in the model: the nodes that it became, and those of their values that others read."""
    read = defaultdict[Value, set[str | None]](set, {output: {None} for output in graph.outputs})
    for node in graph.nodes:
        for operand in node.operands:
            read[operand].add(node.origin.name)
    groups: dict[str, tuple[list[Node], list[Value]]] = {}
    for node in (node for node in graph.nodes if node.operands and node.origin.name):
        nodes, values = groups.setdefault(node.origin.name, ([], []))
        nodes.append(node)
        values += [result for result in node.results if read[result] - {node.origin.name}]
    return groups


def _mismatch(ours: Expectation, theirs: Sequence[Array], results: int) -> Report | None:
    """Which of a node's several results is which is known only from their types and values."""
    alike = [x for x in theirs if ours.fits(x)]
    if not alike and results == len(theirs) == 1:
        alike = list(theirs)
    reports = [ours.about(x).check(ours.value) for x in alike]
    return None if any(reports) else min(reports, key=lambda report: report.largest_error, default=None)


def _of_every_value(graph: Graph, arrays: Sequence[Array], rival: Rival) -> dict[Value, Expectation]:
    return expectations(graph, arrays, rival, graph.use_counts())

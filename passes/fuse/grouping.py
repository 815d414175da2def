"""Grouping nodes into kernels.

Nodes are visited from the outputs back. Each knows the *sites* at which kernels want its value. It is
inlined at all of them if that is sound and repeats little work; otherwise it is stored, and roots a
kernel of its own. So every op can run alone, and fusion only improves on that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from resample_ir.ir.expr import Call, Element
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.indexing import Border, Index, Subscript, broadcast_index, loops_in, replaced
from resample_ir.ir.ops.adjoints import Splat
from resample_ir.ir.ops.piecewise import Concat, Pad
from resample_ir.ir.ops.pointwise import Cast, Choose, Pointwise
from resample_ir.ir.ops.reductions import Reduction
from resample_ir.ir.ops.repeat import Repeat
from resample_ir.ir.ops.sample import Sampler
from resample_ir.ir.ops.scatter import Scatter
from resample_ir.ir.ops.separable import Separable
from resample_ir.ir.ops.views import Reshape, View, element_count
from resample_ir.ir.types import Shape
from resample_ir.passes.fuse.outline import is_small, outline
from resample_ir.passes.fuse.stacks import is_one_pass
from resample_ir.support.records import record

MOST_NODES = 128  # in one kernel
_MOST_PACKED_NODES = 1024  # in one that only packs scalars
_MOST_DEPTH = 128  # lowering and emission recurse along a kernel's nodes
_DEEPEST_SUBSCRIPT = 32  # each view with symbolic sizes wraps the position in a larger expression
_MOST_PIECES = 32  # that pads and concats may cut one kernel into
_MOST_REPEATED_OPS = 8  # a value that takes more to compute is computed at one site only
_MOST_REDUCTIONS = 8  # the loop of each computes all that comes before it again
_MOST_SITES = 4
_MOST_COMPONENTS = 16  # sites that read different elements, such as a grid's x and y
_TAP_LOOP = -1  # stands for the taps of a sampler or the copies of a repeat, each of which computes its pixel
_UNKNOWN = Subscript(start=Element("unknown", 0))  # unlike a length, it never cancels


class _Turn(NamedTuple):
    """Which operand of a pad or concat a site lies in."""

    node: Node
    operand: int


@dataclass(eq=False)
class _Group:
    """A kernel in the making."""

    domain: Shape
    nodes: list[Node] = field(default_factory=list)  # the root first
    reduces: int | None = None
    cut_loops: set[int | None] = field(default_factory=set)
    pieces: int = 1
    resizes: list[tuple[_Turn, ...]] = field(default_factory=list)  # the path to each
    depths: dict[Value, int] = field(default_factory=dict)  # below the root

    @property
    def packs_scalars(self) -> bool:
        return isinstance(self.nodes[0].op, Choose) and is_small(self.domain)

    def has_room(self, value: Value) -> bool:
        most = _MOST_PACKED_NODES if self.packs_scalars else MOST_NODES
        return len(self.nodes) < most and self.depths[value] < _MOST_DEPTH

    def append(self, node: Node) -> None:
        self.nodes.append(node)
        for operand in node.operands:
            self.depths[operand] = max(self.depths.get(operand, 0), self.depths.get(node.result, 0) + 1)


@record()
class _Site:
    group: _Group
    index: Index
    loops: frozenset[int]  # the loop axes around it
    path: tuple[_Turn, ...] = ()
    in_source: bool = False  # whether it is read through taps, where only pointwise ops and views can run

    @staticmethod
    def over(group: _Group, shape: Shape, in_source: bool = False) -> _Site:
        index = broadcast_index(tuple(Subscript(axis) for axis in range(len(shape))), shape)
        return _Site(group, index, loops_in(index), (), in_source)

    @property
    def idle_loops(self) -> frozenset[int]:
        """The loops that would compute the same element again and again."""
        return self.loops - loops_in(self.index)

    def moved(self, axis: int, at: Subscript) -> _Site:
        return replace(self, index=replaced(self.index, axis, at))

    def within(self, turn: _Turn, axis: int) -> _Site:
        """The site of one piece. A loop over a stack stays put while it is in any one of them."""
        site = replace(self, path=(*self.path, turn))
        if isinstance(turn.node.op, Concat) and turn.node.operands[turn.operand].shape[axis] == 1:
            return replace(site.moved(axis, Subscript()), loops=site.loops - {site.index[axis].loop})
        if site.index[axis].loop is None:
            return site.moved(axis, _UNKNOWN)
        mirrors = isinstance(turn.node.op, Pad) and turn.node.op.border is not Border.CONSTANT
        return site.moved(axis, _irregular(site.index[axis])) if mirrors else site


def group_nodes(graph: Graph) -> Graph:
    """Replace all computing nodes by kernels.

    %0 = cast %x                    %0 = kernel %x, %y {
    %1 = interpolate %0       =>      %1 = cast %x ...
    %2 = add %1, %y                   return %3 }
    """
    outputs, costs = set(graph.handed_over()), _costs(graph)
    sites: dict[Value, dict[_Site, None]] = defaultdict(dict)
    roots: dict[Node, _Group] = {}
    producers = {result: node for node in graph.nodes for result in node.results}
    for node in filter(_is_fusible, reversed(graph.nodes)):
        wanted = list(sites.pop(node.result, ()))
        if node.result in outputs or not _can_inline(node, wanted, costs[node.result]):
            roots[node] = _Group(
                (node.operands[0] if isinstance(node.op, Reshape | Scatter | Splat) else node.result).shape
            )
            wanted = [_Site.over(roots[node], roots[node].domain)]
        for group in dict.fromkeys(site.group for site in wanted):
            group.append(node)
        for site in wanted:
            for operand, operand_site in zip(node.operands, _inline(node, site, producers), strict=True):
                if operand_site:
                    sites[operand][operand_site] = None
    return outline(graph, {root: (group.nodes[::-1], group.reduces) for root, group in roots.items()})


def _is_fusible(node: Node) -> bool:
    return isinstance(
        node.op, View | Repeat | Pointwise | Pad | Concat | Reduction | Separable | Sampler | Scatter | Splat
    )


def _costs(graph: Graph) -> dict[Value, int]:
    """How many pointwise ops each value is away from memory, up to one more than may be repeated."""
    costs: dict[Value, int] = defaultdict(int)
    outputs, too_many = set(graph.handed_over()), _MOST_REPEATED_OPS + 1
    for node in filter(_is_fusible, graph.nodes):
        own = 0 if isinstance(node.op, View | Repeat) else 1 if isinstance(node.op, Pointwise) else too_many
        # A costly operand that is broadcast or widened is the one to store, and then costs nothing.
        kept = (x for x in node.operands if own != 1 or costs[x] < too_many or not _is_smaller(x, node))
        if node.result not in outputs:
            costs[node.result] = min(own + sum(costs[x] for x in kept), too_many)
    return costs


def _is_smaller(operand: Value, node: Node) -> bool:
    widens = isinstance(node.op, Cast) and operand.dtype.itemsize == 1 < node.result.dtype.itemsize
    return widens or element_count(operand.shape) != element_count(node.result.shape)


def _can_inline(node: Node, sites: list[_Site], cost: int) -> bool:
    op = node.op
    if not sites or not all(site.group.has_room(node.result) for site in sites):
        return False
    if isinstance(op, View):
        if any(_is_deep(at) for site in sites for at in site.index):
            return False
        return not isinstance(op, Reshape) or op.splits(node.operands[0].type) is not None
    if isinstance(op, Repeat):
        return len(sites) <= _MOST_SITES and all(_walks_forward(site, op.axes) for site in sites)
    if isinstance(op, Choose):
        return False
    if isinstance(op, Pointwise):
        if cost <= _MOST_REPEATED_OPS:
            return len(sites) <= _MOST_SITES or _are_components(sites)
        return _are_components(sites) and (
            sites[0].group.packs_scalars or not any(x.idle_loops for x in sites)
        )
    if isinstance(op, Concat) and all(_chosen_piece(node, op, site) is not None for site in sites):
        return _are_components(sites) and not any(site.in_source for site in sites)
    site, *others = sites
    group = site.group
    if others or site.in_source or isinstance(op, Scatter | Splat):
        return False
    if isinstance(op, Reduction):
        held = sum(isinstance(other.op, Reduction) for other in group.nodes)
        return held < _MOST_REDUCTIONS and _reduction_loop(node, op, site) is not None
    if site.idle_loops:
        return False
    if isinstance(op, Pad | Concat):
        at = site.index[op.axis]
        fits = group.pieces * _pieces(node) <= max(_MOST_PIECES, _pieces(node))
        return fits and not at.more and group.reduces not in loops_in([at])
    if isinstance(op, Separable):
        resampled = [site.index[axis.axis] for axis in op.axes]
        kept = loops_in(site.index) - loops_in(resampled)
        alone = all(_exclusive(site.path, path) for path in group.resizes)
        return alone and not any(at.more for at in resampled) and group.reduces in {None, *kept}
    return True


def _walks_forward(site: _Site, axes: Sequence[int]) -> bool:
    """Whether a loop takes the positions of each axis one by one, so that a load can halve its counter."""
    return _TAP_LOOP not in site.loops and all(_is_forward(site.index[axis]) for axis in axes)


def _is_forward(at: Subscript) -> bool:
    return at.step == 1 and not at.more


def _irregular(at: Subscript) -> Subscript:
    """The same loops, by steps that only lowering knows."""
    return at._replace(step=_UNKNOWN.start) if at.terms else at


def _is_deep(at: Subscript) -> bool:
    parts = (at.start, *(step for _, step in at.terms))
    return any(isinstance(x, Call) and x.depth > _DEEPEST_SUBSCRIPT for x in parts)


def _are_components(sites: list[_Site]) -> bool:
    """Whether the sites differ in a constant position, so that none computes what another does."""
    positions = {tuple(None if at.terms else at.start for at in site.index) for site in sites}
    return len(positions) == len(sites) <= _MOST_COMPONENTS and len({site.group for site in sites}) == 1


def _chosen_piece(node: Node, op: Concat, site: _Site) -> tuple[int, _Site] | None:
    """The operand, and the site in it, if `site` is at a known position along the concat."""
    at = site.index[op.axis]
    position = None if at.terms else at.start
    for number, operand in enumerate(node.operands):
        length = operand.shape[op.axis]
        if not (isinstance(position, int) and isinstance(length, int)):
            break
        if position < length:
            return number, site.moved(op.axis, Subscript(start=position))
        position -= length
    return None


def _pieces(node: Node) -> int:
    return len(node.operands) if isinstance(node.op, Concat) else 3


def _exclusive(a: tuple[_Turn, ...], b: tuple[_Turn, ...]) -> bool:
    """Whether no piece of the kernel holds both sites."""
    return any(x.node is y.node and x.operand != y.operand for x, y in zip(a, b, strict=False))


def _reduction_loop(node: Node, op: Reduction, site: _Site) -> int | None:
    """The loop axis that a reduction can run along at `site`. A kernel has only one."""
    group, length = site.group, node.operands[0].shape[op.axis]
    loop = group.reduces
    if loop is None:
        # Broadcast back along the axis that it reduces, as in a softmax, it shares that loop.
        loop = min(site.idle_loops, default=len(group.domain))
        if group.resizes or loop in group.cut_loops:
            return None
    fits = loop == len(group.domain) or group.domain[loop] == length
    free = site.idle_loops <= {loop} and loop not in loops_in(site.index)
    return loop if fits and free else None


def _inline(node: Node, site: _Site, producers: Mapping[Value, Node]) -> Sequence[_Site | None]:
    """Record `node` at `site`, and give the sites of the operands that it reads there."""
    op, group, x = node.op, site.group, node.operands[0]
    if isinstance(op, Reshape) and node is group.nodes[0]:
        return [site]
    if isinstance(op, View):
        return [replace(site, index=op.operand_index(site.index, x.type))]
    if isinstance(op, Repeat):
        return [replace(_Site.over(group, x.shape, in_source=True), loops=frozenset({_TAP_LOOP}))]
    if isinstance(op, Scatter | Splat):
        indices = [broadcast_index(site.index, operand.shape) for operand in node.operands]
        shared = loops_in(at for index in indices[1:] for at in index)  # as in a sampler
        return [
            replace(site, index=index, loops=shared | loops_in(index), in_source=True) for index in indices
        ]
    if isinstance(op, Sampler):
        coordinates = [broadcast_index(site.index, operand.shape) for operand in node.operands[1:]]
        # A channel loop runs inside the sampler, after the coordinates are known.
        channels = loops_in(site.index) - loops_in(at for index in coordinates for at in index)
        image = replace(_Site.over(group, x.shape, in_source=True), loops=frozenset({_TAP_LOOP}))
        return [image, *(replace(site, index=index, loops=site.loops - channels) for index in coordinates)]
    if isinstance(op, Concat) and (chosen := _chosen_piece(node, op, site)):
        return [chosen[1] if number == chosen[0] else None for number in range(len(node.operands))]
    if isinstance(op, Separable):
        group.resizes.append(site.path)
        source = _Site.over(group, x.shape, in_source=True)
        for axis in set(range(x.rank)) - {axis.axis for axis in op.axes}:
            source = (
                source
                if _is_forward(site.index[axis])
                else source.moved(axis, _irregular(source.index[axis]))
            )
        return [source]
    if isinstance(op, Reduction):
        group.reduces = loop = _reduction_loop(node, op, site)
        assert loop is not None
        if loop == len(group.domain):
            group.domain += (x.shape[op.axis],)
        return [replace(site.moved(op.axis, Subscript(loop)), loops=site.loops | {loop})]
    if isinstance(op, Pad | Concat):
        group.pieces *= _pieces(node)
        group.cut_loops.add(site.index[op.axis].loop)
        if site.index[op.axis].loop is not None and is_one_pass(node, producers):
            return [replace(site.within(_Turn(node, 0), op.axis), path=site.path)] * len(node.operands)
        return [site.within(_Turn(node, i), op.axis) for i in range(len(node.operands))]
    return [replace(site, index=broadcast_index(site.index, operand.shape)) for operand in node.operands]

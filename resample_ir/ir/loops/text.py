"""A nest at plain sizes, as the comment that stands before its schedule.

box [0:1, 0:3, 0:224, 0:224]: for i1 < 3, i2 < 224, i3 < 224
  taps    p2 of i2: up to 4, within 12:468 of 480
  taps    p3 of i3: up to 4, within 92:548 of 640
  load    %x: u8 at i1 + 1920 p2 + 3 p3
  compute cast, sum of taps, mul
  store   %0: f32 at 200704 i1 + 896 i2 + 4 i3

`i2` counts along loop axis 2, from the start of the box. `p2` is a position in an image, which a table or the
data gives. An address is in bytes from the value's first element.
"""

from collections.abc import Collection, Iterator, Sequence
from textwrap import shorten, wrap

from resample_ir.ir.graph import Op
from resample_ir.ir.loops.nest import Access, ComputedSource, Nest, Table
from resample_ir.ir.loops.program import Program, Quantize, ReadSampled, ReadSeparable, Scattered
from resample_ir.ir.ops.reductions import Reduction

_WIDTH = 110  # which leaves room for the indentation
_LABEL_WIDTH = 8


def format_nest(nest: Nest, names: Sequence[str]) -> list[str]:
    """`names` are those of the kernel's operands, and then of its results."""
    box = ", ".join(f"{start}:{stop}" for start, stop in nest.box)
    loops = ", ".join(f"i{axis} < {nest.extents[axis]}" for axis in nest.axes)
    lines = [f"box [{box}]: {f'for {loops}' if loops else 'once'}"]
    lines += (f"  {label:{_LABEL_WIDTH}}{text}" for label, text in dict.fromkeys(_rows(nest, names)))
    hanging = " " * (_LABEL_WIDTH + 4)
    return [part for line in lines for part in wrap(line, _WIDTH, subsequent_indent=hanging)]


def _rows(nest: Nest, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    def place(access: Access, in_image: Collection[int] = (), more: Sequence[tuple[int, str]] = ()) -> str:
        terms = [(access.offset, ""), *_strided(nest, access, in_image), *more]
        return f"{names[access.operand]}: {access.dtype} at {_sum(terms)}"

    def loads(image: ComputedSource) -> Iterator[tuple[str, str]]:
        return (("load", place(load, image.lengths)) for load in image.loads)

    yield from (("load", place(load)) for load in nest.loads)
    if source := nest.resampling:
        for axis, table in source.tables.items():
            yield "taps", f"p{axis} of i{axis}: {_taps(table)} of {source.lengths[axis]}{_rounding(table)}"
        yield from loads(source)
    for image in nest.images:
        yield "sample", ", ".join(f"p{axis} < {length}" for axis, length in image.lengths.items())
        yield from loads(image)
    if steps := ", ".join(_computed(nest, nest.program)):
        yield "compute", shorten(steps, _WIDTH - _LABEL_WIDTH - 2, placeholder=" ...")
    scattered = dict(enumerate(nest.scatter, len(nest.extents)))
    if scattered:
        yield "scatter", ", ".join(f"p{axis} < {length}" for axis, (length, _) in scattered.items())
    for store in nest.stores:
        yield "store", place(store, more=[(stride, f"p{axis}") for axis, (_, stride) in scattered.items()])


def _taps(table: Table) -> str:
    count = "1" if table.taps == 1 else f"up to {table.taps}"
    return f"{count}, within {table.first}:{table.first + table.extent}"


def _rounding(table: Table) -> str:
    return f", with {table.shift} fraction bits" if table.rounds else ""


def _computed(nest: Nest, program: Program) -> Iterator[str]:
    """The name of each step that is more than a load or a number."""
    for step in program:
        match step.action:
            case ReadSeparable(positions):
                assert nest.resampling
                yield from _computed(nest, nest.resampling.program)
                combine = nest.resampling.combine
                yield f"{'max' if combine == 'argmax' and not positions else combine} of taps"
            case ReadSampled(op, image):
                yield from _computed(nest, nest.images[image].program)
                yield op.name
            case Reduction() as op:
                yield f"{op.name} over i{nest.reduces}"
            case Quantize():
                yield "quantize"
            case Scattered(accumulates=True):
                yield "add to what is stored"
            case Op() as op:
                yield op.name


def _strided(nest: Nest, access: Access, in_image: Collection[int]) -> Iterator[tuple[int, str]]:
    """Each counter that an address depends on, with its stride."""
    phases = dict(access.phases)
    for axis in sorted({*nest.axes, *in_image}):
        counter = f"p{axis}" if axis in in_image else f"i{axis}"
        if axis in phases:
            counter = f"(({counter} + 1) // 2)" if phases[axis] else f"({counter} // 2)"
        yield access.strides[axis], counter


def _sum(terms: Sequence[tuple[int, str]]) -> str:
    """Each term is a factor and a counter. The constant has no counter."""
    words = []
    for factor, counter in terms:
        if factor:
            is_bare = counter and abs(factor) == 1
            words += ["-" if factor < 0 else "+", counter if is_bare else f"{abs(factor)} {counter}".rstrip()]
    return " ".join(words).removeprefix("+ ") or "0"

"""From a command line with many files to a list of jobs: what each run reads, and what it writes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from resample_ir.cli.folders import list_files
from resample_ir.cli.inputs import Source, read_given, read_sources
from resample_ir.cli.options import takes
from resample_ir.ir.graph import Graph, Input
from resample_ir.ir.text.names import quote
from resample_ir.support.errors import ResampleError
from resample_ir.tools.images.given import Given
from resample_ir.tools.models import Model, output_names

_Group: TypeAlias = tuple[Input | None, list[Source]]  # the arguments that give an input its many files


@dataclass(frozen=True)
class Job:
    sources: Sequence[Source]
    outputs: Sequence[Path] = ()  # one for all the results, or one for each
    problem: str | None = None  # why it cannot run


@dataclass(frozen=True)
class Batch:
    jobs: Sequence[Job]
    shared: Given  # the inputs that are the same for every job
    folder: Path
    model: Path
    inputs: Sequence[Path]  # the arguments, and every file that they stand for
    skipped: Sequence[Path]
    is_format_open: bool  # whether a job may write TIFF in place of a PNG that could not hold its image


def plan_batch(
    model: Model, sources: Sequence[Source], known: Given, folder: Path, suffix: str | None
) -> Batch:
    """`suffix` is that of the outputs, if it is not to follow from the inputs."""
    if folder.exists() and not folder.is_dir():
        raise ResampleError(f"{folder}: it exists and is not a folder")
    groups, shared = _sorted_out(sources, known, model.graph)
    listings = [list_files([source.path for source in group], folder) for _, group in groups]
    streams = [
        {Source(value, path): name for path, name in listing.files.items()}
        for (value, _), listing in zip(groups, listings, strict=True)
    ]
    paired, unpaired = _paired(streams)
    jobs = [
        Job(sources, _outputs(folder / name, suffix, model.graph, sources[0]))
        for sources, name in zip(paired, _distinct([streams[0][first] for first, *_ in paired]), strict=True)
    ]
    inputs = [*(source.path for source in sources), *(x for each in listings for x in each.files)]
    skipped = [path for listing in listings for path in listing.skipped]
    return Batch([*jobs, *unpaired], shared, folder, model.path, inputs, skipped, suffix is None)


def _sorted_out(sources: Sequence[Source], known: Given, graph: Graph) -> tuple[list[_Group], Given]:
    """The arguments that change from job to job, and the arrays of those that do not."""
    if not sources:
        raise ResampleError("a folder of outputs needs input files to name them after; give -o a file")
    groups: list[_Group] = [(x.input, [x]) for x in sources if x.input and x.is_many]
    fixed = [x for x in sources if x.input and not x.is_many]
    unnamed = [x for x in sources if not x.input]
    if groups or not all(x.is_archive for x in unnamed):  # else each archive is a job
        fixed += [x for x in unnamed if x.is_archive and not x.is_many]
        unnamed = [x for x in unnamed if x not in fixed]
    given = [*read_given(fixed, known, graph), *(value.name for value, _ in groups if value)]
    for name in (name for name, count in Counter(given).items() if count > 1):
        raise ResampleError(f"input {quote(name)} is given twice")
    left = [value for value in graph.inputs if value.name not in given]
    if unnamed and not left:
        raise ResampleError(f"{unnamed[0].path}: no input is left for it; {takes(graph)}")
    if len(left) == 1 and groups and len(unnamed) == 1 and not unnamed[0].is_many:
        fixed.append(Source(left[0], unnamed[0].path))
    elif unnamed and (len(left) == 1 or all(_holds_archives(x) for x in unnamed)):
        groups.insert(0, (None, unnamed))
    elif len(unnamed) == len(left):
        named = [Source(value, source.path) for value, source in zip(left, unnamed, strict=True)]
        groups = [*((x.input, [x]) for x in named if x.is_many), *groups]
        fixed += [x for x in named if not x.is_many]
    elif len(unnamed) < len(left):
        raise ResampleError(f"input {quote(left[len(unnamed)].name)} is missing; {takes(graph)}")
    else:
        raise ResampleError(
            f"which input gets which files? Give each as NAME=FOLDER or NAME=FILE; {takes(graph)}"
        )
    if not groups:  # a batch of one
        first = fixed.pop(next(n for n, x in enumerate(fixed) if x.path == sources[0].path))
        groups.append((first.input, [first]))
    return groups, read_sources(fixed, known, graph)


def _holds_archives(source: Source) -> bool:
    return source.is_archive or (source.path.is_dir() and any(source.path.rglob("*.[nN][pP][zZ]")))


def _paired(streams: Sequence[Mapping[Source, Path]]) -> tuple[list[Sequence[Source]], list[Job]]:
    """Each file of the first stream, with its namesake in each other one. Then the files that have none."""
    first, *others = streams
    by_stem = [defaultdict[Path, list[Source]](list) for _ in others]
    for stems, stream in zip(by_stem, others, strict=True):
        for source, name in stream.items():
            stems[name.with_suffix("")].append(source)
    paired: list[Sequence[Source]] = []
    unpaired = []
    for source, name in first.items():
        found = [stems.get(name.with_suffix(""), []) for stems in by_stem]
        problems = [_pairing_problem(x, stream, name) for x, stream in zip(found, others, strict=True)]
        if problem := next(filter(None, problems), None):
            unpaired.append(Job([source], problem=problem))
        else:
            paired.append([source, *(namesakes[0] for namesakes in found)])
    wanted = {name.with_suffix("") for name in first.values()}
    for stream in others:
        lonely = ((source, name) for source, name in stream.items() if name.with_suffix("") not in wanted)
        unpaired += [Job([source], problem=_pairing_problem([], first, name)) for source, name in lonely]
    return paired, unpaired


def _pairing_problem(namesakes: Sequence[Source], stream: Mapping[Source, Path], name: Path) -> str | None:
    value = next(iter(stream)).input
    owner = f"input {quote(value.name)}" if value else "the input without a name"
    if len(namesakes) > 1:
        return f"{owner} could be {' or '.join(str(x.path) for x in namesakes)}; remove one"
    return None if namesakes else f"{owner} has no file named {name.with_suffix('')}.*"


def _distinct(names: Sequence[Path]) -> list[Path]:
    """Without their suffixes, except where only those tell them apart: a.png and a.jpg."""
    stems = Counter(name.with_suffix("") for name in names)
    return [name if stems[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]


def _outputs(stem: Path, suffix: str | None, graph: Graph, source: Source) -> list[Path]:
    several = len(graph.outputs) > 1
    if suffix is None:
        suffix = ".npz" if several else ".npy" if source.path.suffix.lower() in (".npy", ".npz") else ".png"
    if not several or suffix == ".npz":
        return [Path(f"{stem}{suffix}")]
    names = output_names(graph)
    if not all(name.isidentifier() for name in names):  # a model must not choose a path
        names = [f"output_{number}" for number in range(len(names))]
    return [Path(f"{stem}.{name}{suffix}") for name in names]

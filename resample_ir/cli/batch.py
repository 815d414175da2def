"""Running a model on many files. Workers decode, run and encode, and only the main thread writes."""

import os
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

from resample_ir.cli import terminal
from resample_ir.cli.batch_plan import Batch, Job
from resample_ir.cli.files import InputFolders, identity
from resample_ir.cli.inputs import read_inputs
from resample_ir.cli.outputs import encode_outputs
from resample_ir.ir.types import Array
from resample_ir.runtime.arguments import as_tuple
from resample_ir.support.cores import default_threads
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.files import write_atomically
from resample_ir.tools.images.origin import origins_of
from resample_ir.tools.images.saturation import Saturation
from resample_ir.tools.models import Model, checked_tensors

_MOST_WORKERS = 8  # each holds a decoded image and its result
_Encoded: TypeAlias = dict[Path, bytes]


def run_batch(model: Model, batch: Batch, overwrite: bool, clip: bool) -> int:
    """The exit status."""
    with located(str(model.path)):
        worker = _Worker(model, batch, clip)
    if batch.skipped:
        kinds = Counter(path.suffix.lower() or "without a suffix" for path in batch.skipped)
        listed = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
        terminal.tell("note", f"files that are neither images nor arrays are skipped: {listed}")
    batch.folder.mkdir(parents=True, exist_ok=True)
    writer, failures, done = _Writer(batch, overwrite), list[str](), 0
    started = _started(worker.encode, batch.jobs, min(model.threads or default_threads(), _MOST_WORKERS))
    try:
        with terminal.progress(len(batch.jobs)) as advance, closing(started):
            for job, future in started:
                try:
                    writer.write(job, future.result())
                    done += 1
                except terminal.USER_ERRORS as error:
                    failures.append(_named(job, terminal.describe(error)))
                advance(len(failures))
    except KeyboardInterrupt:
        terminal.tell("error", "\n".join([*failures, f"interrupted; {_tally(done, batch)}"]))
        return 128 + signal.SIGINT
    if failures:
        terminal.tell("error", "\n".join([*failures, f"{len(failures)} failed; {_tally(done, batch)}"]))
        return 1
    terminal.write(f"{terminal.printable(_tally(done, batch))}\n")
    return 0


def _tally(done: int, batch: Batch) -> str:
    return f"{done} of {len(batch.jobs)} written to {batch.folder}"


def _named(job: Job, message: str) -> str:
    """Each failure starts with a file of its job."""
    if message.startswith(tuple(f"{source.path}: " for source in job.sources)):
        return message
    return f"{job.sources[0].path}: {message}"


def _started(
    work: Callable[[Job], _Encoded], jobs: Sequence[Job], workers: int
) -> Generator[tuple[Job, Future[_Encoded]], None, None]:
    """In order, and only a few ahead of the caller, so that memory does not grow with their number."""
    pool, ahead = ThreadPoolExecutor(workers), deque[tuple[Job, Future[_Encoded]]]()
    try:
        for job in jobs:
            ahead.append((job, pool.submit(work, job)))
            if len(ahead) > workers:
                yield ahead.popleft()
        yield from ahead
    finally:
        pool.shutdown(cancel_futures=True)


class _Worker:
    def __init__(self, model: Model, batch: Batch, clip: bool) -> None:
        self._graph, self._module, self._batch, self._clip = model.graph, model.compile(), batch, clip
        self._turn = threading.Lock()  # one call already has every core

    def encode(self, job: Job) -> _Encoded:
        if job.problem:
            raise ResampleError(job.problem)
        for path in (source.path for source in job.sources):
            if path.exists() and not path.is_file():  # to read a pipe would be to wait for ever
                raise ResampleError(
                    f"{path}: {'cannot list it' if path.is_dir() else 'it is not a regular file'}"
                )
        given = read_inputs(job.sources, self._batch.shared, self._graph)
        results = checked_tensors(self._graph, as_tuple(self._call(*given.arrays.values())))
        encoded = {}
        shares = [results] if len(job.outputs) == 1 else [(result,) for result in results]
        for number, (path, share) in enumerate(zip(job.outputs, shares, strict=True)):
            origins = origins_of(self._graph.outputs[number], self._graph, given.origins)
            if self._batch.is_format_open and path.suffix == ".png" and any(x.needs_tiff for x in origins):
                path = path.with_suffix(".tif")
            saturation = Saturation.of(self._call, self._graph, given, number, self._clip)
            try:
                encoded[path] = encode_outputs(share, self._graph, path, origins, saturation)
            except ResampleError as error:
                raise ResampleError(f"{path}: {error} (--format chooses the kind of file)") from None
        return encoded

    def _call(self, *arrays: Array) -> Any:
        with self._turn:
            return self._module(*arrays)


class _Writer:
    def __init__(self, batch: Batch, overwrite: bool) -> None:
        inputs = filter(os.path.exists, [batch.model, *batch.inputs])
        self._kept = {identity(path): f"the input {path}" for path in inputs}
        self._input_folders = InputFolders([] if overwrite else batch.inputs)

    def write(self, job: Job, encoded: _Encoded) -> None:
        for path in encoded:
            if path.exists() and (victim := self._kept.get(identity(path))):
                raise ResampleError(f"writing {path} would overwrite {victim}")
            self._input_folders.check_spared(path)
            path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(encoded)
        self._kept |= {identity(path): f"the result of {job.sources[0].path}" for path in encoded}

"""What a contestant is given and what it offers, and our own entry. The others are in `peers`."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
import torch

import resample_ir as rir
from benchmarks.workloads import Builder
from resample_ir.ir.types import Array
from resample_ir.support.hosts import to_numpy


@dataclass(frozen=True)
class Job:
    """One workload, and its translations, which are made when first asked for."""

    model: torch.nn.Module
    inputs: tuple[torch.Tensor, ...]
    threads: int

    @cached_property
    def graph(self) -> rir.Graph:
        return rir.from_torch(self.model, self.inputs)

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(map(to_numpy, self.inputs))

    @cached_property
    def contiguous_inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(x.contiguous() for x in self.inputs)

    @cached_property
    def reference(self) -> Array:
        """The right answer. Eager's can depend on the layout, and the contiguous one is what we follow."""
        return to_numpy(self.model(*self.contiguous_inputs))

    @cached_property
    def onnx_model(self) -> bytes:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about torch's own code
            program = torch.onnx.export(self.model, self.contiguous_inputs, opset_version=20, verbose=False)
        assert program is not None
        return bytes(program.model_proto.SerializeToString())


def start_job(build: Builder, threads: int) -> Job:
    """The same data every time, with PyTorch held to `threads`."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    model, inputs = build()
    return Job(model.eval(), inputs, threads)


Call: TypeAlias = Callable[[], Any]


@dataclass(frozen=True)
class Way:
    """One way to do a job. Only `call` is timed."""

    call: Call  # runs the job once, into a new output
    read: Callable[[Any], Array] = to_numpy  # takes that output out of the library's own container
    configure: Callable[[], object] = lambda: None  # makes the process-wide settings that `call` needs

    def answer(self) -> Array:
        self.configure()
        return self.read(self.call())


@dataclass(frozen=True)
class Runner:
    name: str
    prepare: Callable[[Job], Sequence[Way]]  # none if it has no such op; the fastest that agrees is counted
    torch_arithmetic: bool  # whether it computes coordinates as PyTorch does; if not, it gets more tolerance
    modules: tuple[str, ...] = ()  # the optional ones that it imports

    @property
    def installed(self) -> bool:
        return all(map(find_spec, self.modules))


def compiled(job: Job) -> list[Way]:
    module = rir.compile(job.graph, threads=job.threads)
    return [Way(lambda: module(*job.inputs))]


def copy_floor(job: Job) -> Way:
    return copying(sum(array.nbytes for array in (*job.arrays, job.reference)))


def copying(moved: int) -> Way:
    """Reads and writes that many bytes in all, on one thread."""
    size = moved // 2
    # Ones, because untouched zeros would all be read from one page.
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return Way(lambda: np.copyto(target, source))


OURS = Runner("resample_ir", compiled, torch_arithmetic=True)

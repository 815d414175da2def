"""The contestants. To add a peer, write one function like `eager` and list it in `PEERS`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import torch

import resample_ir as rir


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
    def contiguous_inputs(self) -> tuple[torch.Tensor, ...]:
        return tuple(x.contiguous() for x in self.inputs)

    @cached_property
    def onnx_model(self) -> bytes:
        program = torch.onnx.export(self.model, self.contiguous_inputs, opset_version=20, verbose=False)
        assert program is not None
        return bytes(program.model_proto.SerializeToString())


Call: TypeAlias = Callable[[], Any]  # runs the job once, into a new output


@dataclass(frozen=True)
class Runner:
    name: str
    prepare: Callable[[Job], Call]
    torch_arithmetic: bool  # whether it computes coordinates as PyTorch does; if not, it gets more tolerance


def compiled(job: Job) -> Call:
    module = rir.compile(job.graph, threads=job.threads)
    return lambda: module(*job.inputs)


def eager(job: Job) -> Call:
    return lambda: job.model(*job.inputs)


def onnxruntime(job: Job) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = job.threads, 1
    session = ort.InferenceSession(job.onnx_model, options, providers=["CPUExecutionProvider"])
    feed = {
        value.name: x.numpy() for value, x in zip(session.get_inputs(), job.contiguous_inputs, strict=True)
    }
    return lambda: session.run(None, feed)[0]


OURS = Runner("resample_ir", compiled, torch_arithmetic=True)
PEERS = [
    Runner("eager", eager, torch_arithmetic=True),
    Runner("onnxruntime", onnxruntime, torch_arithmetic=False),
]

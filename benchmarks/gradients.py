"""Forward plus backward of the float workloads, against eager PyTorch, and in f16 against f32."""

import argparse
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

import resample_ir as rir
from benchmarks import report
from benchmarks.options import chosen, positive
from benchmarks.runners import Job, Way, start_job
from benchmarks.settings import keep_freed_memory
from benchmarks.timing import CAREFUL, time_ways
from benchmarks.workloads import Builder, all_workloads
from resample_ir.ir.types import DType
from resample_ir.support.hosts import to_numpy
from resample_ir.tools.bench.timing import Pace
from resample_ir.tools.compare import compare, tolerance, transform_gradient_tolerance

_WITHOUT_GRADIENTS = ("antialias_cubic_u8", "preprocess", "letterbox", "segment_argmax")  # integers in or out


def float_workloads() -> dict[str, Builder]:
    return {name: build for name, build in all_workloads().items() if name not in _WITHOUT_GRADIENTS}


def step(run: Callable[..., Any], inputs: Sequence[Tensor], cotangent: Tensor) -> Sequence[Tensor]:
    """One forward pass, and the gradient of every input."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    return torch.autograd.grad(run(*leaves), leaves, cotangent)


class _Kinks(TorchFunctionMode):
    """It finds the samples that lie within rounding of a whole pixel, where there are two slopes."""

    found: Tensor | bool = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is F.grid_sample:
            lengths, unit = torch.tensor(args[0].shape[:1:-1]), (args[1].double() + 1) / 2
            pixels = unit * (lengths - 1) if kwargs["align_corners"] else unit * lengths - 0.5
            self.found = ((pixels - pixels.round()).abs() < 2**-20 * lengths).any(-1)[:, None]
        return func(*args, **(kwargs or {}))


def _cotangent(job: Job) -> Tensor:
    """Zero at a kink, since which side of it eager's coordinates fall on depends on the processor."""
    with torch.no_grad(), _Kinks() as kinks:
        result = job.model(*job.inputs)
    return torch.randn_like(result).masked_fill(torch.as_tensor(kinks.found), 0)


def problem_with(job: Job, module: rir.Module) -> str | None:
    """How the module's gradients differ from eager's, if they do. Eager's half types go through f32."""
    cotangent = _cotangent(job)
    wide = step(job.model, [x.float() for x in job.contiguous_inputs], cotangent.float())
    samples = any(node.op.name == "sample" for node in job.graph.nodes)
    for number, (ours, theirs) in enumerate(zip(step(module, job.inputs, cotangent), wide, strict=True)):
        result, expected = to_numpy(ours), to_numpy(theirs.to(ours.dtype))
        if samples and number:
            allowed = transform_gradient_tolerance(to_numpy(theirs))
        else:
            lengths = tuple(ours.shape[2:]) if samples else ()
            allowed = tolerance(DType.of(result.dtype), expected, other_coordinates=lengths)
        if not (verdict := compare(result, expected, allowed)):
            return f"the gradient of input {number}: {verdict}"
    return None


def _ours(job: Job, dtype: torch.dtype, cotangent: Tensor) -> Way:
    inputs, model = [x.to(dtype) for x in job.inputs], job.model
    try:
        graph = rir.from_torch(model, inputs)
    except rir.ResampleError:  # eager cannot run this model in f16 either, so its users convert
        graph = rir.from_torch(lambda *xs: model(*(x.float() for x in xs)).to(dtype), inputs)
    return Way(partial(step, rir.compile(graph, threads=job.threads), inputs, cotangent.to(dtype)))


def main(arguments: Sequence[str], pace: Pace = CAREFUL) -> int:
    workloads = float_workloads()
    parser = argparse.ArgumentParser("python -m benchmarks.gradients", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(workloads)}")
    parser.add_argument("--threads", type=positive, default=1, metavar="N", help="default: 1")
    options = parser.parse_args(arguments)
    names = chosen(parser, "workload", options.names, workloads)

    print(f"{report.processor()}, {report.thread_count(options.threads)}. Milliseconds.\n")
    print(report.table_heading("Workload", "f32", "f16", "eager", "Speed-up", "f32 / f16"))
    ratios = []
    for name in names:
        job = start_job(workloads[name], options.threads)
        if problem := problem_with(job, rir.compile(job.graph, threads=job.threads)):
            print(f"{name} differs in {problem}")
            return 1
        cotangent = _cotangent(job)
        ways = [_ours(job, dtype, cotangent) for dtype in (torch.float32, torch.float16)]
        eager = Way(partial(step, job.model, job.inputs, cotangent))
        single, half, theirs = times = time_ways([*ways, eager], pace.on(job.threads))
        ratios.append((theirs / (half if cotangent.dtype is torch.float16 else single), single / half))
        print(
            report.cells(name, *map(report.milliseconds, times), *(f"{x:.2f}x" for x in ratios[-1])),
            flush=True,
        )
    means = (f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True))
    print(report.cells("Geometric mean", "", "", "", *means))
    return 0


if __name__ == "__main__":
    keep_freed_memory()
    sys.exit(main(sys.argv[1:]))

"""A measurement as plain data, which `--json` prints and the table is made from."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

from resample_ir.ir.loops.schedule import Schedule
from resample_ir.ir.ops.kernel import Kernel
from resample_ir.ir.ops.sources import Constant
from resample_ir.ir.types import Array, DType, TensorType
from resample_ir.tools.bench.measurement import KernelTime, Measurement
from resample_ir.tools.verify.peers import Verdict

Record: TypeAlias = dict[str, Any]


def as_record(measurement: Measurement, inputs: Mapping[str, Array], random: Container[str]) -> Record:
    kernels, peer = measurement.kernels, measurement.peer
    kernel_seconds = sum(kernel.seconds for kernel in kernels)
    speedup = None
    if peer.verdict is Verdict.AGREES and peer.seconds is not None:
        speedup = peer.seconds / measurement.call_seconds
    # The kernels are timed apart from the call, so by chance they may take longer than it.
    rest = max(measurement.call_seconds - kernel_seconds, 0)
    return {
        "threads": measurement.threads,
        "inputs": [
            {"name": name, "type": str(TensorType(DType.of(x.dtype), x.shape)), "random": name in random}
            for name, x in inputs.items()
        ],
        "kernels": [_kernel_record(kernel, kernel_seconds) for kernel in kernels],
        "bytes": sum(kernel.bytes for kernel in kernels),
        "split": {"frameworks": measurement.frameworks, "seconds": rest} if measurement.frameworks else None,
        "call_seconds": measurement.call_seconds,
        "first_call_seconds": measurement.first_call_seconds,
        "copy_seconds": measurement.copy_seconds,
        "peer": asdict(peer) | {"speedup": speedup},
    }


def _kernel_record(kernel: KernelTime, all_seconds: float) -> Record:
    op = kernel.node.op
    assert isinstance(op, Kernel)
    ops_by_origin: dict[str, list[str]] = {}
    for node in op.body.nodes:
        if not isinstance(node.op, Constant):
            ops_by_origin.setdefault(str(node.origin), []).append(node.op.name)
    return {
        "name": str(kernel.node.origin),
        "nodes": [{"name": name, "ops": list(dict.fromkeys(ops))} for name, ops in ops_by_origin.items()],
        "result": ", ".join(str(result.type) for result in kernel.node.results),
        "schedule": _summary(op.schedules),
        "bytes": kernel.bytes,
        "seconds": kernel.seconds,
        "share": kernel.seconds / all_seconds,
        "gb_per_second": kernel.bytes / kernel.seconds / 1e9,
    }


def _summary(schedules: Sequence[Schedule]) -> str:
    """Of several pieces, the one that resamples says the most."""
    main = max(schedules, key=lambda schedule: (schedule.strategy is not None, schedule.tile))
    parts = [main.strategy, main.order, f"{main.lanes} lane{'s' * (main.lanes > 1)}"]
    parts += ["parallel" * main.parallel, f"{len(schedules)} pieces" * (len(schedules) > 1)]
    return ", ".join(filter(None, parts))

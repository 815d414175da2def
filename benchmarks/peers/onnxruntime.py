"""onnxruntime, on the exported model and contiguous inputs."""

import os
from collections.abc import Sequence

from benchmarks.runners import Call, Job, Way
from resample_ir.ir.types import Array


def whole_model(model: bytes, arrays: Sequence[Array], threads: int) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3  # it would warn in every call of a detector's loop
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {value.name: x for value, x in zip(session.get_inputs(), arrays, strict=True)}
    return lambda: session.run(None, feed)


def ways(job: Job) -> list[Way]:
    run = whole_model(job.onnx_model, [x.numpy() for x in job.contiguous_inputs], job.threads)
    return [Way(lambda: run()[0])]

"""onnxruntime, on the exported model and contiguous inputs."""

import os

from benchmarks.runners import Job, Way


def ways(job: Job) -> list[Way]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort  # type: ignore[import-untyped]

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = job.threads, 1
    session = ort.InferenceSession(job.onnx_model, options, providers=["CPUExecutionProvider"])
    feed = {
        value.name: x.numpy() for value, x in zip(session.get_inputs(), job.contiguous_inputs, strict=True)
    }
    return [Way(lambda: session.run(None, feed)[0])]

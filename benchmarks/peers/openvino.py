"""OpenVINO, on the exported model and contiguous inputs."""

import sys

import numpy as np

from benchmarks.runners import Job, Way
from resample_ir.ir.types import Array


def ways(job: Job) -> list[Way]:
    # Importing openvino reports home if it can import this package, and uses a stub if it cannot.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    core = ov.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # the default is bf16 where the processor has it
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    model = core.compile_model(core.read_model(job.onnx_model), "CPU", settings)
    shape, dtype = job.reference.shape, job.reference.dtype
    direct, copying = model.create_infer_request(), model.create_infer_request()
    for request in (direct, copying):
        for number, x in enumerate(job.contiguous_inputs):
            request.set_input_tensor(number, ov.Tensor(x.numpy(), shared_memory=True))

    def into_new_array() -> Array:
        result = np.empty(shape, dtype)
        direct.set_output_tensor(ov.Tensor(result, shared_memory=True))
        direct.infer(share_outputs=True)
        return result

    return [Way(into_new_array), Way(lambda: copying.infer()[0])]

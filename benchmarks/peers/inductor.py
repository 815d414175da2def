"""`torch.compile` with its default back end, which needs a C++ compiler."""

import torch

from benchmarks.runners import Job, Way


def ways(job: Job) -> list[Way]:
    torch.compiler.reset()  # after a few shapes of one `forward`, dynamo would fall back to eager
    # The thread count is an option so that it is a part of the key of inductor's cache on disk.
    model = torch.compile(job.model, fullgraph=True, dynamic=False, options={"cpp.threads": job.threads})
    return [Way(lambda: model(*job.inputs))]

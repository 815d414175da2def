"""Eager PyTorch."""

from benchmarks.runners import Job, Way


def ways(job: Job) -> list[Way]:
    forward = job.model.forward  # without the hooks of `Module.__call__`, which show on small inputs
    return [Way(lambda: forward(*job.inputs))]

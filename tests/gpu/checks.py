"""The two checks that every case gets."""

import resample_ir as rir
from tests.gpu.assembler import local_bytes
from tests.support.graphs import checked


def checked_on_gpu(device, graph, *arrays, tolerance=4e-6):
    """The module, once it has agreed with the interpreter. What was simulated must assemble too."""
    module = checked(graph, *arrays, tolerance=tolerance, target="cuda")
    if device:  # the stand-in
        assert [ptx for _, ptx in device.modules.values() if local_bytes(ptx, "sm_90")] == []
    return module


def on_gpu(graph, *arrays):
    return rir.compile(graph, target="cuda")(*arrays)

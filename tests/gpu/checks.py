"""The two checks that every case gets."""

import resample_ir as rir
from tests.gpu.assembler import assert_assembles
from tests.support.graphs import checked


def checked_on_gpu(device, graph, *arrays, tolerance=4e-6):
    """The module, once it has agreed with the interpreter. Where it is simulated it must assemble too."""
    if device:  # the stand-in
        assert_assembles(graph, arrays)
    return checked(graph, *arrays, tolerance=tolerance, target="cuda")


def on_gpu(graph, *arrays):
    return rir.compile(graph, target="cuda")(*arrays)

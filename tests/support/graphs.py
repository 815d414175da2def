"""Small graphs, the comparison with the interpreter, and running a check in threads or a forked child."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import resample_ir as rir
from resample_ir.backends.llvm.core.jit import runnable_architectures
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.expr import ratio
from resample_ir.ir.ops.interpolate import Interpolate
from resample_ir.ir.tables.recipes import Axis, Coord, Filter
from resample_ir.ir.types import DType, TensorType
from resample_ir.runtime.planning import backends
from resample_ir.tools.compare import compare

ALL_ARCHITECTURES = ("x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64")
ARCHITECTURES = runnable_architectures()
# For a random graph: up to eight ops, each of which may double a value and its error.
CHAIN_TOLERANCE = 2e-5


def build(function, *inputs):
    """The graph of `function(emit, *values)`. An input is an example array or a `TensorType`."""
    emit = Emitter()
    types = (x if isinstance(x, TensorType) else TensorType(DType.of(x.dtype), x.shape) for x in inputs)
    results = function(emit, *(emit.input(name, type) for name, type in zip("xyzw", types, strict=False)))
    return emit.finish("test", as_tuple(results))


def resize(emit, x, sizes, filter=Filter.LINEAR, **rules):
    """`sizes` maps axes to their new lengths."""
    axes = (Axis(axis, size, ratio(size, x.shape[axis]), Coord.HALF_PIXEL) for axis, size in sizes.items())
    return emit.add(Interpolate(filter, axes=tuple(axes), **rules), x)


def noise(*shape, dtype=np.float32):
    generator = np.random.default_rng(sum(shape))
    if np.dtype(dtype).kind in "iu":
        return generator.integers(0, 256, shape).astype(dtype)
    return generator.uniform(-1, 1, shape).astype(dtype)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def assert_agrees(results, references, tolerance=4e-6):
    """Floats within `tolerance`, which suits inputs within [-1, 1], and integers equal."""
    for result, reference in zip(as_tuple(results), as_tuple(references), strict=True):
        report = compare(result, reference, tolerance if DType.of(reference.dtype).is_float else 0)
        assert report, str(report)


def checked(graph, *arrays, tolerance=4e-6, **options):
    """The compiled module, once it has agreed with the interpreter on `arrays`."""
    module = rir.compile(graph, **options)
    assert_agrees(module(*arrays), rir.evaluate(graph, *arrays), tolerance)
    return module


def variants_from_now_on(monkeypatch):
    """A set that gathers each kernel variant that a recording asks for."""
    variants, loaded = set(), backends.loaded

    def noting(emit, variant, target):
        variants.add(variant)
        return loaded(emit, variant, target)

    monkeypatch.setattr(backends, "loaded", noting)
    return variants


def exit_code(function):
    """Of a forked child that calls `function`. None if it hangs."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    return code


def at_once(function, items):
    """A thread for each item. They start together, and take turns very often."""
    barrier, interval = threading.Barrier(len(items)), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(items), initializer=barrier.wait) as pool:
            return list(pool.map(function, items))
    finally:
        sys.setswitchinterval(interval)

"""Threads, forks, Ctrl-C, and processes that run for long."""

import ctypes
import gc
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pytest

import resample_ir as rir
from resample_ir.ir.ops.pointwise import Mul
from resample_ir.ir.tables.recipes import Filter
from resample_ir.runtime.cpu import threads
from resample_ir.runtime.planning import backends
from tests.runtime.graphs import ANY_SIZE, LARGE, UP, X
from tests.support.graphs import assert_agrees, at_once, build, checked, exit_code, noise, resize

TASKS = Path("/proc/self/task")


@pytest.fixture(autouse=True)
def nothing_compiled(monkeypatch, tmp_path):
    monkeypatch.setenv("RESAMPLE_IR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(backends, "loaded", lru_cache(4)(backends.loaded.__wrapped__))


def test_threads_compile_at_once():
    """Some make the same code, and some push out of the cache what others are running."""

    def compile_and_check(number):
        filter = [Filter.NEAREST, Filter.LINEAR, Filter.CUBIC][number % 3]
        x = noise(9, 20 + number, dtype=[np.float32, np.float64][number % 2])
        graph = rir.parse(str(build(lambda e, x: resize(e, x, {0: 5, 1: 41}, filter), x)))
        checked(graph, x)

    at_once(compile_and_check, range(8))


def test_threads_plan_new_sizes_on_one_module_at_once():
    module = checked(ANY_SIZE, LARGE[:2, :30, :40])

    def call_and_check(number):
        for height in range(30, 50):  # more plans than a module keeps
            x = LARGE[:2, :height, : 40 + number]
            assert_agrees(module(x), rir.evaluate(ANY_SIZE, x))

    at_once(call_and_check, range(8))


def test_the_first_callers_share_one_pool(monkeypatch):
    monkeypatch.setattr(threads, "_pool", cache(threads.ThreadPool))
    assert len(set(at_once(lambda _: threads.shared_pool(), range(4)))) == 1


def test_a_fork_while_another_thread_has_the_pool():
    module, stop = rir.compile(ANY_SIZE, threads=2), threading.Event()
    expected = module(LARGE)

    def call_until_stopped():
        while not stop.is_set():
            assert np.array_equal(module(LARGE), expected)

    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(call_until_stopped)
        codes = [exit_code(lambda: assert_agrees(module(LARGE), expected, 0)) for _ in range(3)]
        stop.set()
        calls.result()
    assert codes == [0] * 3


def test_a_fork_while_another_thread_is_planning():
    """It is held inside a cached property, which in Python 3.11's own kind has a lock for all instances."""
    module, inside, forked = checked(ANY_SIZE, X), threading.Event(), threading.Event()

    def linger(frame, event, _):
        if (
            event == "call"
            and frame.f_back.f_code.co_name == "__get__"
            and "nest" in frame.f_code.co_filename
        ):
            inside.set()
            forked.wait()

    with ThreadPoolExecutor(1, initializer=sys.setprofile, initargs=[linger]) as pool:
        planning = pool.submit(module, np.asfortranarray(X))  # a new layout is planned in Python
        assert inside.wait(60)
        code = exit_code(lambda: assert_agrees(module(X[:, :5]), rir.evaluate(ANY_SIZE, X[:, :5])))
        forked.set()
        planning.result()
    assert code == 0


def test_ctrl_c_leaves_a_module_usable():
    """The first interrupts land in planning and in LLVM, and the later ones among calls on the pool."""
    module, expected = rir.compile(ANY_SIZE, threads=3), rir.evaluate(ANY_SIZE, LARGE)

    def interrupt_again_and_again():
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        sys.unraisablehook = lambda _: None  # Python drops an interrupt that lands in a finalizer
        for delay in np.geomspace(1e-3, 0.2, 12):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay, 1)
                while True:
                    module(LARGE)
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert_agrees(module(LARGE), expected)

    assert exit_code(interrupt_again_and_again) == 0


def test_a_module_in_a_cycle_is_freed_safely():
    """As it is when a traceback holds it."""

    def collect():
        gc.freeze()
        module = checked(UP, X)
        module.itself = module
        backends.loaded.cache_clear()
        del module
        assert gc.collect()

    assert exit_code(collect) == 0


class MallocInfo(ctypes.Structure):
    _fields_ = [("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("_", ctypes.c_size_t * 2),
                ("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2)]  # fmt: skip


def held():
    """The bytes that malloc has handed out, LLVM's among them, and Python's objects and the threads."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return np.array([info.mapped + info.used, sys.getallocatedblocks(), len(list(TASKS.iterdir()))])


def assert_flat(step, count, most_bytes):
    for number in range(count // 10):
        step(number)
    before = held()
    for number in range(count):
        step(number)
    grown_bytes, objects, new_threads = held() - before
    assert grown_bytes < most_bytes and objects < 1000 and new_threads <= 0


def test_memory_is_flat_over_100_000_calls():
    module, out = rir.compile(ANY_SIZE, threads=2), np.empty((2, 18, 40), np.float32)

    def call(number):
        module(LARGE if number % 1000 == 0 else X, out=out if number % 10 == 1 else None)

    assert_flat(call, 100_000, most_bytes=100_000)


def test_memory_is_flat_over_1000_modules():
    def compile_and_drop(number):
        rir.compile(build(lambda e, x: resize(e, x, {2: 50}), X))(X)

    assert_flat(compile_and_drop, 1000, most_bytes=100_000)


def test_dropped_machine_code_is_freed():
    """Each graph has code of its own, which takes some 800 kB. llvmlite loses 1.5 kB for each."""
    x, factors = noise(1), iter(range(2, 1000))

    def compile_and_drop(_):
        checked(build(lambda e, x: e.add(Mul(), x, e.scalar(next(factors), x.dtype)), x), x, tolerance=0)
        backends.loaded.cache_clear()

    assert_flat(compile_and_drop, 30, most_bytes=30 * 10_000)

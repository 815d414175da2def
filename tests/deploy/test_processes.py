"""Modules in other processes: pickles, DataLoader workers and Dask."""

import multiprocessing
import pickle
import runpy
import subprocess
import sys
import threading

import llvmlite.binding as llvm
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from PIL import Image
from torch.utils.data import DataLoader

import resample_ir as rir
from resample_ir.runtime.module import planner_of
from tests.deploy.models import Network, Pipelines, Vignette, assert_close, image
from tests.support.checks import ROOT
from tests.support.graphs import assert_agrees, build, noise, resize

DASK_EXAMPLE, PREPROCESS = ROOT / "examples/dask_map.py", ROOT / "examples/preprocess.json"


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("kind", [Vignette, Network])
def test_a_pickle_holds_the_live_weights_of_its_moment_and_not_the_model(kind):
    model = kind()
    module = rir.compile(rir.from_torch(model, (image(),)), threads=2)
    module(image())
    model.mask *= 0.5
    expected, text = model(image()), str(module.graph)
    assert kind.__module__.encode() not in pickle.dumps(module)
    module_copy, graph_copy = copied(module), copied(module.graph)
    model.mask.zero_()
    assert str(graph_copy) == text
    assert_close(module_copy(image()), expected)
    assert_close(rir.evaluate(graph_copy, image()), expected)
    assert_close(module(image()), model(image()))


@pytest.mark.parametrize("options", [{"target": "cuda", "arch": "sm_90"}, {"arch": "aarch64", "threads": 3}])
def test_a_pickle_keeps_the_options(options, tmp_path):
    module = rir.compile(rir.from_torch(Vignette(), (image(),)), strict=True, **options)
    module.save(tmp_path / "a")
    copied(module).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("stage", ["simplify", "fuse", "tile"])
def test_a_module_from_a_later_stage_pickles(stage):
    graph = rir.parse(rir.compile(rir.from_torch(Vignette(), (image(),))).dump(stage))
    module = copied(rir.compile(graph))
    assert module.graph == graph
    assert_close(module(image()), Vignette()(image()))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_data_loader_workers(start, workers, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    models = [Vignette(), Network(), torch.nn.Upsample(size=(500, 700), mode="bilinear")]
    modules = [rir.compile(rir.from_torch(model, (image(),)), threads=2) for model in models]
    assert "parallel = true" in modules[-1].dump("tile")
    modules[-1](image())  # so the parent has threads, and the workers compile the other two themselves
    loader = DataLoader(
        Pipelines(modules), batch_size=None, num_workers=workers, multiprocessing_context=start, timeout=300
    )
    items = list(loader)
    assert len(items) == 4
    for seed, results in enumerate(items):
        assert_close(results, [model(image(seed)) for model in models])


def test_a_fork_while_another_thread_is_inside_llvm():
    x = noise(5, 37, dtype=np.float64)
    graph = build(lambda e, x: resize(e, x, {1: 23}), x)
    inside, forked = threading.Event(), threading.Event()

    def linger():
        if threading.current_thread() is compiler and not inside.is_set():
            inside.set()
            forked.wait(0.5)  # a fork that waits for LLVM, as it must, does not come before this ends

    compiler, callbacks = threading.Thread(target=rir.compile(graph).dump, args=["asm"]), (linger, int)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_agrees(rir.compile(graph)(x), rir.evaluate(graph, x))
    )
    llvm.ffi.register_lock_callback(*callbacks)
    compiler.start()
    inside.wait()
    child.start()
    forked.set()
    compiler.join()
    llvm.ffi.unregister_lock_callback(*callbacks)
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(12)]
    for number, path in enumerate(paths):
        Image.fromarray(np.roll(noise(300, 340, 3, dtype=np.uint8), number, axis=0)).save(path)
    return paths


def assert_converted(photos, folder):
    module = rir.compile(rir.load(PREPROCESS))
    for path in photos:
        with Image.open(path) as photo:
            assert_agrees(np.load(folder / f"{path.name}.npy"), module(np.array(photo)[None]), 0)


def test_dask_workers_make_one_plan_for_all_their_tasks(photos, tmp_path):
    def recordings():
        import gc

        from resample_ir.ir.late.recorder import Recorder

        return [x.count for x in gc.get_objects() if type(x) is Recorder]

    def hold_garbage():
        import gc

        gc.disable()  # so that the recorder of a module that was thrown away would still be found

    map_module = runpy.run_path(str(DASK_EXAMPLE))["map_module"]
    module = rir.compile(rir.load(PREPROCESS), threads=1)
    module(noise(1, 300, 340, 3, dtype=np.uint8))
    ((script, _),) = planner_of(module)._scripts.values()
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster.scheduler_address) as client,  # by address, as a remote one is reached
    ):
        client.run(hold_garbage)
        assert map_module(client, module, photos, tmp_path) == []
        assert max(client.run(recordings).values()) == [script.recorder.count]
    assert_converted(photos, tmp_path)


def test_the_dask_script_starts_a_cluster_and_goes_on_past_a_bad_file(photos, tmp_path, monkeypatch):
    photos[0].write_text("not an image")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, DASK_EXAMPLE, PREPROCESS, tmp_path / "arrays", *photos]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 1
    assert "wrote 11 of 12" in result.stdout
    assert "0.png: cannot identify image file" in result.stderr
    assert_converted(photos[1:], tmp_path / "arrays")

"""The commands on `.pt2` files, whole and split, with PyTorch as the peer."""

import json
import re
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from resample_ir.runtime.module import Module
from resample_ir.tools.verify import divergence
from tests.cli.command import QUICK, fail, invoke, succeed
from tests.cli.faults import miscompile

DIVERGES = r'first to diverge: test_pytorch\.py:\d+: node "upsample_bicubic2d" \(interpolate\)'
X = torch.rand(1, 3, 24, 32, generator=torch.Generator().manual_seed(0))


class Enlarger(torch.nn.Module):
    def __init__(self, align_corners=False):
        super().__init__()
        self.align_corners = align_corners

    def forward(self, image):
        return F.interpolate(image * 2, (40, 50), mode="bicubic", align_corners=self.align_corners) - 1


class Segmenter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Conv2d(3, 8, 3), torch.nn.Conv2d(8, 5, 3)

    def forward(self, image):
        features = self.first(F.interpolate(image, (30, 30), mode="bilinear")).relu()
        scores = self.second(F.interpolate(features, scale_factor=2.0, mode="bicubic"))
        return (
            scores,
            (scores * 100).to(torch.int32),
            F.interpolate(scores, (64, 64), mode="bilinear").argmax(1),
        )


class Warper(torch.nn.Module):
    def forward(self, image):
        y, x = torch.meshgrid(torch.arange(24).float(), torch.arange(32).float(), indexing="ij")
        grid = torch.stack([(x + image[:, 0]) / 15.5 - 1, (y + image[:, 1]) / 11.5 - 1], -1)
        return F.grid_sample(image, grid, align_corners=True)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    torch.manual_seed(0)
    models = {"whole": Enlarger(), "aligned": Enlarger(True), "split": Segmenter(), "warp": Warper()}
    for name, model in models.items():
        torch.export.save(torch.export.export(model, (X,)), folder / f"{name}.pt2")
    np.save(folder / "x.npy", X.numpy())
    return folder


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder, exported, monkeypatch):
    shutil.copytree(exported, ".", dirs_exist_ok=True)
    monkeypatch.delattr(torch.export, "load")  # which would run the file's pickles


def test_run_convert_dump_and_compile():
    succeed("convert whole.pt2 -o m.rir")
    succeed("compile whole.pt2 -o m.rirm")
    assert "interpolate" in succeed("dump whole.pt2 --stage tile")
    for model in ("whole.pt2", "m.rir", "m.rirm"):
        succeed(f"run {model} x.npy -o y.npy")
        np.testing.assert_allclose(np.load("y.npy"), Enlarger()(X), rtol=0, atol=8e-6)


def test_verify_compares_with_pytorch_and_names_its_node():
    assert "\ntorch: agrees\n" in succeed("verify whole.pt2")
    result = invoke("verify whole.pt2 --against aligned.pt2")
    assert result.exit_code == 3
    assert re.search(DIVERGES, result.stdout)


def test_coordinates_that_are_counted_leave_little_slack(monkeypatch):
    assert "near tie" not in succeed("verify warp.pt2")
    call = Module.__call__
    monkeypatch.setattr(Module, "__call__", lambda *arguments: np.add(call(*arguments), np.float32(2e-4)))
    monkeypatch.setattr(divergence, "in_compiled_code", lambda *arguments: None)
    assert invoke("verify warp.pt2").stdout.count("2304 of 2304 values are off") == 2


def test_verify_on_a_split_model(monkeypatch):
    result = invoke("verify split.pt2")
    assert (result.exit_code, result.stdout.count(": agrees\n")) == (0, 2)
    assert result.stderr.startswith('note: "split": 3 kernels, split into regions')
    miscompile(monkeypatch, "upsample_bicubic2d", lambda op: replace(op, cubic_a=-0.74))
    result = invoke("verify split.pt2")
    assert (result.exit_code, result.stdout.count(": DIFFERS\n")) == (3, 2)
    assert re.search(DIVERGES, result.stdout)


def test_bench_has_pytorch_as_the_peer():
    found = json.loads(succeed(f"bench whole.pt2 {QUICK} --json"))
    assert (found["peer"]["name"], found["peer"]["verdict"], found["split"]) == ("torch", "agrees", None)
    found = json.loads(succeed(f"bench whole.pt2 --against aligned.pt2 {QUICK} --json"))
    assert found["peer"]["verdict"] == "differs"


def test_bench_on_a_split_model(monkeypatch):
    counts, threads = [], torch.get_num_threads()
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    found = json.loads(invoke(f"bench split.pt2 {QUICK} --json").stdout)
    assert [x["result"] for x in found["kernels"]] == [
        "f32[1, 3, 30, 30]",
        "f32[1, 8, 56, 56]",
        "i64[1, 64, 64]",
    ]
    assert found["kernels"][1]["bytes"] == 4 * 8 * (28 * 28 + 56 * 56)
    assert found["split"]["frameworks"] == ["PyTorch"]
    assert found["peer"]["speedup"] == found["peer"]["seconds"] / found["call_seconds"]
    assert counts == [1, threads]
    assert "of the call, in PyTorch" in invoke(f"bench split.pt2 {QUICK}").stdout


def test_a_split_model_is_saved_but_not_exported():
    assert invoke("compile split.pt2 -o m.rirm").exit_code == 0
    assert invoke("verify m.rirm --against split.pt2").exit_code == 0
    assert "conv2d" in fail("compile split.pt2 -o strict.rirm --strict")
    assert "an object file has no framework" in fail("compile split.pt2 -o m.o")


def test_without_pytorch_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = invoke("verify whole.pt2")
    assert result.exit_code == 4
    assert "torch: not compared, since it is not installed" in result.stdout

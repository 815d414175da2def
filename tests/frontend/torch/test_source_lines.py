"""A node from PyTorch names the line of the user's that made it."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms import v2

import resample_ir as rir
from resample_ir.frontend.torch.source_lines import line_in
from resample_ir.runtime.module import Module

X = torch.zeros(1, 3, 8, 12)
ANY_SIZE = ({2: torch.export.Dim.AUTO, 3: torch.export.Dim.AUTO},)


class Thumbnail(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.resize, self.pool = v2.Resize((4, 6)), torch.nn.AvgPool2d(2)

    def forward(self, x):
        x = self.resize(x)
        return self.pool(x)


def padded(x):
    return F.pad(x, (2, 2, 0, 0), "reflect")


def doubled(x):
    return F.interpolate(padded(x), scale_factor=2)


def line(function, offset):
    return f"test_source_lines.py:{inspect.getsourcelines(function)[1] + offset}"


def lines(graph, *ops):
    return [next(node.origin.line for node in graph.nodes if node.op.name == op) for op in ops]


def test_a_layer_has_the_line_that_calls_it_however_the_model_arrives(tmp_path):
    program = torch.export.export(Thumbnail(), (X,))
    torch.export.save(program, tmp_path / "m.pt2")
    for graph in (rir.from_torch(Thumbnail(), (X,)), rir.from_torch(program), rir.load(tmp_path / "m.pt2")):
        assert lines(graph, "interpolate", "pool") == [line(Thumbnail.forward, n) for n in (1, 2)]
        assert f'at "{line(Thumbnail.forward, 1)}"' in rir.compile(graph).dump("tile")


def test_a_function_has_its_innermost_line_and_so_has_an_error():
    graph = rir.parse(str(rir.from_torch(doubled, (X,), ANY_SIZE)))
    assert lines(graph, "pad", "interpolate") == [line(padded, 1), line(doubled, 1)]
    with pytest.raises(rir.ResampleError, match=f'{line(padded, 1)}: node "pad".* too short'):
        rir.compile(graph)(np.zeros((1, 3, 0, 4), np.float32))


def test_torch_compile_keeps_the_lines(monkeypatch):
    compiled, initialize = [], Module.__init__
    monkeypatch.setattr(Module, "__init__", lambda *a, **k: compiled.append(a[0]) or initialize(*a, **k))
    torch.compile(doubled, backend="resample_ir", options={"strict": True})(X)
    assert lines(compiled[0].graph, "pad", "interpolate") == [line(padded, 1), line(doubled, 1)]


def test_a_stored_graph_holds_no_folder_of_the_users():
    def pooled(x):
        return torch.fft.fft(x).real if x.shape[2] > x.shape[3] else F.avg_pool2d(x, 2)

    text = str(rir.from_torch(pooled, (X,), ANY_SIZE))
    assert f"the branch at {line(pooled, 1)}" in text
    assert str(Path(__file__).parent) not in text


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["/a/main.py", "/a/torch/net.py", "/v/site-packages/timm/layers.py"], "net.py:2"),
        (["/v/site-packages/timm/layers.py", "/v/site-packages/torch/nn/modules/conv.py"], "layers.py:1"),
        ([r"C:\Users\me\net.py", r"C:\v\site-packages\torchvision\transforms.py"], "net.py:1"),
        (['/a/<b>"größe".py', "<eval_with_key>.3"], '<b>"größe".py:1'),
        (["/src/vision/torchvision/models/resnet.py"], ""),
    ],
)
def test_the_line_is_chosen_by_the_paths_in_a_trace(files, expected):
    trace = "".join(
        f'  File "{file}", line {n}, in forward\n    x = f(x)\n' for n, file in enumerate(files, 1)
    )
    assert line_in(trace.strip()) == expected

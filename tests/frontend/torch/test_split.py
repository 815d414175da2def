"""Models of which a part runs in PyTorch."""

import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import resample_ir as rir
from tests.frontend.torch.eager import ANY_SIZE, assert_matches_eager, assert_runs_give, noise
from tests.frontend.torch.models import Decoder
from tests.support.checks import runners

X = noise(2, 3, 10, 12)


@pytest.fixture(scope="module")
def decoder():
    torch.manual_seed(0)
    model = Decoder()
    return model, rir.from_torch(model, X, ANY_SIZE)


def hosted(graph):
    return [node.op.operator.split(".")[0] for node in graph.nodes if node.op.name == "extern"]


def test_one_graph_serves_every_size(decoder):
    model, graph = decoder
    runs = runners(graph)
    for x in (X, noise(2, 3, 17, 9), noise(2, 3, 8, 30).contiguous(memory_format=torch.channels_last)):
        assert_runs_give(runs, [x], model(x.contiguous()))


def test_glue_is_ours_only_where_it_fuses_into_resampling(decoder):
    assert hosted(decoder[1]) == ["conv2d", "relu", "conv2d", "sigmoid", "reshape"]


def test_the_split_is_announced_and_summarized(decoder, caplog):
    module = rir.compile(decoder[1])
    assert '"Decoder" is split: its framework runs 5 of its nodes' in caplog.text
    lines = [line.strip() for line in str(module).splitlines()[1:]]
    assert [line.split(":")[0] for line in lines] == ["compiled", "PyTorch"] * 2
    assert lines[1] == "PyTorch: conv2d.default, relu.default"


@pytest.mark.parametrize("stage", ["import", "simplify", "fuse", "tile"])
def test_every_stage_shows_the_externs_and_resumes(decoder, stage):
    model, graph = decoder
    module = rir.compile(graph)
    text = module.dump(stage)
    assert text.count("= extern") == 5
    assert_runs_give({stage: rir.compile(rir.parse(text))}, [X], model(X))
    assert "kernel:" in module.dump("asm")


def test_strict_lists_only_what_cannot_be_compiled(decoder):
    with pytest.raises(rir.ResampleError) as caught:
        rir.compile(decoder[1], strict=True)
    assert [line.split('"')[1] for line in str(caught.value).splitlines()[:-1]] == ["conv2d", "conv2d_1"]


def test_weights_are_live_and_can_be_replaced():
    model = Decoder()
    module = rir.compile(rir.from_torch(model, X))
    with torch.no_grad():
        model.head.bias += 1
    assert_runs_give({"live": module}, [X], model(X))
    bias = np.float32([3, -3])
    replaced = module(X, **{"head.bias": bias})
    model.head.bias.data = torch.from_numpy(bias)
    torch.testing.assert_close(replaced, model(X))
    with pytest.raises(rir.ResampleError, match=r'"head.bias": expected f32\[2\], got f32\[1\]'):
        module(X, **{"head.bias": bias[:1]})


def test_numpy_out_and_pickling(decoder):
    model, graph = decoder
    module, flipped = pickle.loads(pickle.dumps(rir.compile(rir.parse(str(graph))))), X.numpy()[..., ::-1]
    out = np.empty((2, 240), np.float32)
    assert module(flipped, out=out) is out
    np.testing.assert_allclose(out, model(X.flip(-1)).detach(), atol=4e-6)


def test_results_share_memory_with_nothing():
    def model(x):
        y = x.cumsum(0)
        return x.diagonal(), y, y[0], y

    x = noise(3, 3)
    results = rir.compile(assert_matches_eager(model, x, split=True))(x)
    arrays = [tensor.numpy() for tensor in (x, *results)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_result_is_never_a_view_of_a_weight():
    class Diagonal(nn.Linear):
        def forward(self, x):
            return x.cumsum(0), self.weight.diagonal()

    model, x = Diagonal(3, 3), noise(3)
    before = model.weight.detach().clone()
    rir.compile(rir.from_torch(model, x))(x)[1].zero_()
    assert torch.equal(model.weight, before)


def test_arguments_of_every_kind():
    def model(x):
        values, order = x.topk(2, dim=1, largest=False)
        masked = F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.25)
        spread = torch.nan_to_num(x.cumsum(1, dtype=torch.float64), posinf=float("inf"))
        return values, order, F.gelu(masked, approximate="tanh"), spread, torch.block_diag(x[0], x[1])

    assert_matches_eager(model, noise(2, 4, 3), split=True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ('dialect = "aten", operator = "from_file.default"', "has side effects"),
        ('dialect = "aten", operator = "manual_seed.default"', "has side effects"),
        ('dialect = "aten", operator = "backward.default"', "has side effects"),
        ('dialect = "aten", operator = "higher_order.cond"', "only a live model may use it"),
        ('dialect = "aten", operator = "relu_.default"', "has side effects"),
        ('dialect = "aten", operator = "relu.__class__"', "has no operator"),
        (
            'dialect = "aten", operator = "relu.default", arguments = [{key = "x", value = 1}]',
            'no argument "x"',
        ),
        (
            'dialect = "aten", operator = "relu.default", arguments = [{key = "self", value = "%7"}]',
            "not one of %0",
        ),
        ('dialect = "aten", operator = "relu.default"', "failed in PyTorch"),
        ('dialect = "os", operator = "system"', 'no dialect "os"'),
    ],
)
def test_a_file_can_name_only_pure_aten_operators(attributes, message):
    text = f"""rir 1 import
    graph g(%x: f32[2]) {{
      %0 = extern %x {{{attributes}, types = [f32[2]]}} : f32[2]
      return %0
    }}"""
    with pytest.raises(rir.ResampleError, match=message):
        rir.compile(rir.parse(text))(np.zeros(2, np.float32))

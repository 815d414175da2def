"""The in-place operators that a `.pt2` file keeps."""

import shlex
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torchvision.transforms.v2.functional import InterpolationMode, rotate

import resample_ir as rir
from resample_ir.frontend.torch.pt2 import aliases, writes
from resample_ir.frontend.torch.pt2.replay import replay
from resample_ir.ir.ops.extern import has_externs
from tests.frontend.torch.archives import refusal, saved
from tests.frontend.torch.eager import assert_runs_give, noise


def unseen_writes(x, image):
    out = F.relu(x * 2, inplace=True)
    before = out.sum()
    out += x
    out[0].neg()  # a view that is done with
    out.clamp_(max=1).pow_(2).unsqueeze_(0).transpose_(1, 2)
    half, mask = x.half(), x > 0
    half += x
    mask &= x < 0.5
    whole = image.int()
    whole //= 3
    return (
        *(before, out, half, mask, whole, image.float().div_(255), x.t().contiguous().add_(1)),
        *((x + 1).view(-1).sqrt_(), (x * 3).gt_(1), x.clone().masked_fill_(mask, 2), (x - 1).copy_(image)),
        *(x.new_empty(3).zero_(), x.to(torch.float32, copy=True).fill_(4), (x + 2).chunk(2)[1].log_()),
    )


def test_writes_that_nothing_else_sees(tmp_path):
    inputs = noise(4, 3), noise(4, 3, dtype=torch.uint8)
    graph = rir.load(saved(tmp_path, unseen_writes, *inputs))
    assert not has_externs(graph)
    runs = {"interpreter": lambda *inputs: rir.evaluate(graph, *inputs)}
    assert_runs_give(runs, inputs, unseen_writes(*inputs), relative=True)


def test_writes_that_pytorch_runs_keep_their_type(tmp_path):
    def model(x):
        y = F.silu(x.half(), inplace=True).addcmul_(x, x)
        y += x
        return y.erf_(), (x + 1).cumsum_(0).lt_(x)

    x = noise(4, 3)
    assert_runs_give({"compiled": rir.compile(rir.load(saved(tmp_path, model, x)))}, [x], model(x))


def through_a_view(x):
    y = x + 1
    y[:, 0] = 0
    return y if x.shape[0] > x.shape[1] else -y


def under_a_view(x):
    y = x + 1
    row = y[0]
    return y.relu_() + row


def through_a_piece(x):
    y = x + 1
    y.chunk(2)[0].zero_()
    return y


def through_a_grid(x):
    rows, columns = x[0] + 1, x[:1, 0] + 1
    torch.meshgrid(columns, rows, indexing="ij")[1].zero_()
    return rows


def in_a_block(x):
    y = x + 1
    with torch.no_grad():
        z = y.detach().mul_(2) + 1
    return y, z


def into_out(x):
    return torch.add(x, 1, out=torch.empty(4, 3))


def under_autocast(x):
    with torch.autocast("cpu"):
        y = x @ x.t()
    return y if x.shape[0] > x.shape[1] else -y


def through_a_dropout(x):
    y = x + 1
    F.dropout(y[0], training=False).zero_()
    return y


def through_conversions_that_change_nothing(x):
    y = x + 1
    y.to_dense()[0].zero_()
    y[1:].dequantize().mul_(3)
    return y


def through_chains_of_views(x):
    y = x + 1
    column, pieces, diagonal = y[:, 1], y.split(2), y.diagonal()
    y.t()[1:].unsqueeze(0).permute(2, 0, 1)[::2] *= 3
    before = column + 0
    y.view(-1)[5:9].neg_().add_(column)
    diagonal.mul_(2)
    y.narrow(0, 1, 2).unsqueeze_(0).sub_(pieces[0].sum())
    return y, before, column, pieces[1], diagonal


def through_reshapes_that_copy_or_not(x):
    y = x + 1
    copy = y.t().reshape(-1).add_(1)
    y.reshape(-1)[0] = 7
    return y, copy


def into_a_part(x):
    y = torch.zeros(2, 4, 3, dtype=torch.float64)
    torch.mul(x, x, out=y[1])
    return y


def rotated(x):
    return rotate(x[None], 17.0, InterpolationMode.BILINEAR)


SEEN = [
    through_conversions_that_change_nothing,
    *(through_a_view, under_a_view, through_a_piece, through_a_grid, in_a_block, into_out, through_a_dropout),
    *(through_chains_of_views, through_reshapes_that_copy_or_not, into_a_part, rotated),
]


@pytest.mark.parametrize("model", SEEN)
def test_a_write_that_is_seen_reaches_every_view(tmp_path, model):
    x = noise(4, 3)
    graph = rir.load(saved(tmp_path, model, x))
    assert_runs_give({"interpreter": partial(rir.evaluate, graph)}, [x], model(x), relative=True)


@pytest.mark.parametrize("model", [through_a_view, through_a_piece])
def test_a_write_that_is_seen_at_any_size(tmp_path, model):
    path = saved(tmp_path, model, noise(6, 3), dynamic_shapes=(({0: Dim.AUTO, 1: Dim.DYNAMIC},),))
    x = noise(8, 5)
    assert_runs_give({"compiled": rir.compile(rir.load(path), strict=True)}, [x], model(x))


def test_a_write_to_a_detached_view_has_no_gradient(tmp_path):
    def model(x):
        y = x + 1
        y.detach().mul_(2)
        return y

    result = rir.compile(rir.load(saved(tmp_path, model, noise(4, 3))))(noise(4, 3).requires_grad_())
    with pytest.raises(rir.ResampleError, match="writes in place where detach"):
        result.sum().backward()


def test_a_write_through_strides_is_refused(tmp_path):
    def model(x):
        y = x + 1
        y.as_strided((2,), (5,)).zero_()
        return y

    assert refusal(saved(tmp_path, model, noise(4, 3))).endswith("clone the tensor before the write")


def test_autocast_is_refused_with_a_line_that_mends_it_and_keeps_the_guards(tmp_path):
    shapes = (({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},),)
    path = saved(tmp_path, under_autocast, noise(4, 3), name="""it's "$m" é.pt2""", dynamic_shapes=shapes)
    *causes, line = refusal(path).splitlines()
    assert "the casts of an autocast block" in causes[0]
    subprocess.run(line.replace("python", shlex.quote(sys.executable), 1), shell=True, check=True)
    graph, x = rir.load(path.with_suffix(".functional.pt2")), noise(7, 5)
    assert_runs_give({"interpreter": partial(rir.evaluate, graph)}, [x], under_autocast(x), relative=True)
    with pytest.raises(rir.ResampleError, match="traced for sizes with"):
        rir.evaluate(graph, x.t())


@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.ReLU(inplace=True), 'input "input": the model writes to it in place'),
        (nn.Sequential(nn.Flatten(), nn.ReLU(inplace=True)), 'input "input": the model'),
        (nn.BatchNorm1d(3), 'buffer "running_mean": the model updates it'),
        (nn.InstanceNorm1d(3, track_running_stats=True), 'buffer "running_mean": the model updates it'),
    ],
    ids=["input", "view", "batch_norm", "instance_norm"],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_write_to_an_input_or_a_buffer(tmp_path, model, message, functional):
    program = torch.export.export(model, (noise(2, 3, 4),))
    torch.export.save(program.run_decompositions({}) if functional else program, tmp_path / "model.pt2")
    assert message in refusal(tmp_path / "model.pt2")


def test_replay_leaves_the_callers_array_alone(tmp_path):
    x = noise(5).numpy()
    (y,) = replay(saved(tmp_path, nn.ReLU(inplace=True), noise(5)))({"input": x}).outputs
    assert x.min() < 0 == y.min()


def schemas():
    """Of the operators that can be in an exported graph, by target."""
    names = (name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    for name, _, overload in (name.removeprefix("aten::").partition(".") for name in names):
        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        yield str(operator), operator._schema


def test_the_lists_of_operators_agree_with_pytorchs_schemas():
    known, views, keywords = dict(schemas()), set(), set()
    for target, schema in known.items():
        name = target.split(".")[1]
        if name.startswith("_"):
            continue
        outs = {x.name for x in schema.arguments if x.is_out}
        assert not outs or outs - writes.READ_KEYWORDS, target
        keywords |= {x.name for x in schema.arguments if x.kwarg_only and "Tensor" in str(x.type)} - outs
        if not schema.is_mutable and any(result.alias_info for result in schema.returns):
            views.add(name)
        in_place = name.endswith("_") and "dropout" not in name and name != "requires_grad_"
        if in_place and (other := writes.out_of_place(target)) is not None:
            assert [x.name for x in known[other].arguments] == [x.name for x in schema.arguments], target
        if outs == {"out"} and (other := writes.out_of_place(target)) is not None:
            names = [x.name for x in schema.arguments if not x.is_out]
            assert [x.name for x in known[other].arguments][: len(names)] == names, target
    assert keywords <= writes.READ_KEYWORDS
    of_sparse_tensors = {"ccol_indices", "coalesce", "col_indices", "crow_indices", "indices", "row_indices"}
    assert views - aliases.VIEWS == {*of_sparse_tensors, "values"}

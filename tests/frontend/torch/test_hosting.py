"""What stays with PyTorch: other libraries' operators, and what depends on a tensor's values."""

import pickle
from copy import deepcopy

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim
from torchvision.ops import MultiScaleRoIAlign, deform_conv2d, nms

import resample_ir as rir
from benchmarks.workloads import Function
from resample_ir.runtime.partitioned.frameworks.aten_reuse import OVERWRITING
from tests.frontend.torch.archives import refusal, saved
from tests.frontend.torch.eager import ANY_SIZE, assert_runs_give, noise, up
from tests.support.checks import op_names

X = noise(1, 3, 8, 9)
APART = torch.tensor([[0, 0, 4, 4], [5, 5, 8, 8], [0, 0, 4, 4.1], [10, 0, 14, 3]])
ALIKE = APART[[0, 0, 2, 2]]


@torch.library.custom_op("resample_ir_tests::rolled", mutates_args=())
def rolled(x: torch.Tensor, by: int, label: str) -> torch.Tensor:
    return x.roll(by + len(label), -1)


@torch.library.custom_op("resample_ir_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


rolled.register_fake(lambda x, by, label: torch.empty_like(x))


def like_eager(graph, model, *calls):
    """Gives the names of the graph's ops."""
    module = rir.compile(graph)
    for inputs in calls:
        assert_runs_give({"compiled": module}, inputs, model(*inputs), relative=True)
    return op_names(graph)


def sized_by_tensor(x, size):
    height, width = size.tolist()
    torch._check(height > 1), torch._check(width > 1)
    return F.interpolate(x, (height, width), mode="bilinear")


def test_a_size_from_a_small_input_is_compiled(tmp_path):
    size = torch.tensor([5, 12])
    for graph in (
        rir.from_torch(sized_by_tensor, (X, size)),
        rir.load(saved(tmp_path, sized_by_tensor, X, size)),
    ):
        module = rir.compile(graph, strict=True)
        for other in (size, torch.tensor([20, 3])):
            assert_runs_give({"compiled": module}, [X, other], sized_by_tensor(X, other))
        with pytest.raises(rir.ResampleError, match="the model asserts that"):
            module(X, torch.tensor([1, 3]))


def test_int_and_float_of_an_input_stay_symbolic():
    def model(x, size, scale):
        y = F.interpolate(x, (int(size[0]), int(size[1])))
        return F.interpolate(y, scale_factor=float(scale), mode="bilinear")

    calls = (X, torch.tensor([5, 12]), torch.tensor(1.5)), (X, torch.tensor([9, 4]), torch.tensor(0.7))
    graph = rir.from_torch(model, calls[0])
    rir.compile(graph, strict=True)
    like_eager(graph, model, *calls)


def test_a_size_from_a_small_input_between_pytorchs_regions():
    def model(x, size):
        return up(F.interpolate(x.cumsum(1), (size * 2).tolist()).cumsum(2) + 1)

    calls = (X, torch.tensor([5, 12])), (X, torch.tensor([2, 3]))
    assert like_eager(rir.from_torch(model, calls[0]), model, *calls).count("interpolate") == 2


def test_a_size_from_a_buffer_follows_it():
    class Sized(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("size", torch.tensor([5, 12]))

        def forward(self, x):
            return sized_by_tensor(x, self.size)

    module = rir.compile(rir.from_torch(model := Sized(), X))
    model.size += 2
    assert_runs_give({"compiled": module}, [X], model(X))


def pasted(x, boxes):
    left, top, right, bottom = boxes[boxes[:, 2].argmax(keepdim=True)][0].long().tolist()
    torch._check(bottom - top > 0), torch._check(right - left > 0)
    return F.interpolate(x, (bottom - top, right - left), mode="bilinear")


def suppressed(x, boxes):
    kept = boxes[nms(boxes, boxes[:, 3], 0.5)]
    return up(x * kept[:, 0].view(-1, 1, 1, 1)), kept


def masked(x, boxes):
    chosen = boxes[boxes[:, 0] > 1]
    return up(torch.cat([x, x * chosen[:, :1, None, None]])), chosen.shape[0]


def scaled_by_a_maximum(x, boxes):
    most = boxes.cumsum(0).max().item()
    return up(x * (most / 30 + 1)), boxes.cumsum(0).long().max().item() + 1


def filtered(x, boxes):
    return up(torch.fft.irfft2(torch.fft.rfft2(x).conj() * (0.5 + 0.25j), s=x.shape[2:])) + boxes[1, 0]


def deformed(x, boxes):
    offsets = boxes.flatten()[:8].view(1, 8, 1, 1).expand(1, 8, 7, 8) / 4
    return up(deform_conv2d(x, offsets, x[0, :, :2, :2].expand(2, 3, 2, 2)))


@pytest.mark.parametrize(
    ("model", "route"),
    [
        *((model, "live") for model in (pasted, suppressed, scaled_by_a_maximum, filtered, deformed)),
        *((model, "file") for model in (pasted, suppressed, masked)),
    ],
)
def test_a_resize_is_compiled_beside_what_is_not(model, route, tmp_path):
    graph = (
        rir.from_torch(model, (X, APART)) if route == "live" else rir.load(saved(tmp_path, model, X, APART))
    )
    # A saved nms asserts that it keeps two boxes or more, in PyTorch too.
    other = APART.flip(0) if (model, route) == (suppressed, "file") else ALIKE
    assert "interpolate" in like_eager(rir.parse(str(graph)), model, (X, APART), (X, other))
    with pytest.raises(rir.ResampleError, match="is not compiled"):
        rir.compile(graph, strict=True)


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [(suppressed, APART, ALIKE), (sized_by_tensor, torch.tensor([5, 12]), torch.tensor([9, 4]))],
)
def test_sizes_from_values_beside_dynamic_ones(model, first, second):
    graph = rir.from_torch(model, (X, first), ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, None))
    assert "interpolate" in like_eager(graph, model, (X, first), (noise(1, 3, 5, 14), second))


def test_an_assertion_on_values_holds():
    def model(x):
        torch._check(x.cumsum(1).max().item() < 10)
        return up(x)

    graph = rir.from_torch(model, X)
    like_eager(graph, model, [X])
    with pytest.raises(rir.ResampleError, match=r"_assert_scalar.* failed in PyTorch"):
        rir.compile(graph)(X + 10)


def test_roi_align_is_compiled_at_each_level_of_a_pyramid():
    pool = MultiScaleRoIAlign(["fine", "coarse"], 3, 2, canonical_scale=16, canonical_level=3)

    def model(fine, coarse, boxes):
        return pool({"fine": fine, "coarse": coarse}, [boxes], [(64, 64)])

    levels = noise(1, 2, 16, 16).requires_grad_(), noise(1, 2, 8, 8).requires_grad_()
    calls = [(*levels, APART * 4 + torch.tensor([0, 0, 3, 0])), (*levels, ALIKE)]
    graph = rir.from_torch(model, calls[0])
    with torch.no_grad():
        assert "sample_bins" in like_eager(graph, model, *calls)
    assert "roi_align" not in [x.op.operator.split(".")[1] for x in graph.nodes if x.op.name == "extern"]
    ours, theirs = (
        torch.autograd.grad(f(*calls[0]).square().sum(), levels) for f in (rir.compile(graph), model)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("options", [{"mode": "bicubic"}, {"mode": "nearest"}])
def test_a_scale_factor_that_is_computed_from_sizes(options):
    table = noise(1, 8, 6, 6)

    def positions(image):
        scale = [(length // 4 + 0.1) / 6 for length in image.shape[2:]]
        return F.avg_pool2d(image, 4) + F.interpolate(table, scale_factor=scale, **options)

    calls = [noise(1, 8, 32, 40)], [noise(1, 8, 20, 48)], [noise(1, 8, 24, 25)]
    graph = rir.from_torch(positions, calls[0][0], ANY_SIZE)
    rir.compile(graph, strict=True)
    like_eager(graph, positions, *calls)


def test_resampling_without_a_converter():
    def model(x):
        return up(F.fractional_max_pool2d(x, 2, output_size=3, _random_samples=x[:, :, 0, :2].abs()))

    assert "interpolate" in like_eager(rir.from_torch(model, X), model, [X])


def test_only_a_live_model_may_use_an_operator_that_is_not_known_to_be_pure(tmp_path):
    def model(x):
        return up(rolled(x, 1, "%0"))

    graph = rir.from_torch(model, X)
    assert "interpolate" in like_eager(graph, model, [X])
    assert "only a live model may use it" in refusal(saved(tmp_path, model, X))
    for copy in (rir.parse(str(graph)), pickle.loads(pickle.dumps(graph))):
        with pytest.raises(rir.ResampleError, match=r"rolled.*only a live model may use it"):
            rir.compile(copy)(X)
    with pytest.raises(rir.ResampleError, match=r"rolled.*a file may not name it"):
        rir.compile(graph).save(tmp_path / "m.rirm")
    like_eager(deepcopy(rir.from_torch(torch.export.export(Function(model), (X,)))), model, [X])
    with pytest.raises(rir.ResampleError, match='unknown attribute "live"'):
        rir.parse(str(graph).replace("dialect =", "live = true, dialect ="))


def test_a_custom_operator_that_writes_in_place():
    def model(x):
        y = x + 1
        double_(y)
        return up(y)

    assert "interpolate" in like_eager(rir.from_torch(model, X), model, [X])


def test_a_number_that_is_made_of_a_comparison():
    def model(x, level):
        return up(x) * int(level > 0) + float(level < 1)

    calls = [(X, torch.tensor(level)) for level in (0.5, -0.5, 2.0)]
    like_eager(rir.from_torch(model, calls[0]), model, *calls)


def test_an_exported_branch_on_values():
    def model(x):
        return up(torch.cond(x.sum() > 0, torch.sin, torch.cos, [x]))

    graph = rir.from_torch(torch.export.export(Function(model), (X,)))
    assert "interpolate" in like_eager(graph, model, [X.abs()], [-X.abs()])


def test_an_activation_overwrites_only_what_nothing_else_sees():
    def model(x, weight):
        a, b, c, d = (F.conv2d(x + n, weight) for n in range(4))
        view = b.diagonal()
        return F.silu(a), F.silu(b), view, F.silu(c) + c, d, F.silu(d), F.silu(x)

    inputs = X.clone(), noise(2, 3, 1, 1)
    module = rir.compile(rir.from_torch(model, inputs))
    assert_runs_give({"compiled": module}, inputs, model(*inputs), relative=True)
    with torch.profiler.profile() as profile:
        module(*inputs)
    assert [event.name for event in profile.events()].count("aten::silu_") == 1
    assert torch.equal(inputs[0], X)


def test_a_norm_in_a_file_leaves_the_callers_statistics_alone():
    def model(x, mean, variance):
        return torch.instance_norm(x, None, None, mean, variance, False, 0.1, 1e-5, False)

    inputs = X, torch.zeros(3), torch.ones(3)
    text = str(rir.from_torch(model, inputs))
    edited = text.replace('"use_input_stats", value = false', '"use_input_stats", value = true')
    assert edited != text
    torch.testing.assert_close(rir.compile(rir.parse(edited))(*inputs), F.instance_norm(X))
    assert inputs[1].eq(0).all()
    assert inputs[2].eq(1).all()


def test_each_overwriting_form_takes_the_same_arguments():
    for name, overload in (operator.split(".") for operator in OVERWRITING):
        schemas = (getattr(getattr(torch.ops.aten, x), overload)._schema for x in (name, f"{name}_"))
        assert (
            len({tuple((x.name, str(x.default_value)) for x in schema.arguments) for schema in schemas}) == 1
        )

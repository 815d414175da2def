"""One graph for many sizes, and the sizes that it refuses."""

import io

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import resample_ir as rir
from tests.frontend.torch.eager import ANY_SIZE, assert_refuses_call, assert_runs_give, noise
from tests.support.checks import runners


def assert_serves(model, sizes, dtype=torch.float32, **comparison):
    runs = runners(rir.from_torch(model, noise(1, 2, 20, 30, dtype=dtype), ANY_SIZE))
    for size in sizes:
        x = noise(1, 2, *size, dtype=dtype)
        assert_runs_give(runs, [x], model(x), **comparison)


def assert_refuses_size(graph, x, message):
    assert_refuses_call(runners(graph), [x], message)


@pytest.mark.parametrize(
    ("mode", "antialias", "dtype"),
    [
        ("nearest", False, torch.float32),
        ("nearest", False, torch.float64),
        ("nearest-exact", False, torch.uint8),
        ("bilinear", False, torch.float32),
        ("bicubic", False, torch.float32),
        ("bicubic", False, torch.uint8),
        ("lanczos", True, torch.float32),
        ("area", False, torch.float32),
    ],
    ids=str,
)
def test_one_graph_crosses_the_size_thresholds(mode, antialias, dtype):
    # Up to height 6 the height is kept, and up to width 6 the width is doubled.
    # 5 x 57 and 5 x 58 are on either side of the limit of the direct nearest kernel.
    sizes = [(1, 1), (5, 5), (6, 6), (7, 7), (5, 57), (6, 57), (5, 58), (110, 5), (40, 90)]

    def model(x):
        return F.interpolate(x, scale_factor=(1.15, 2.15), mode=mode, antialias=antialias)

    assert_serves(model, sizes, dtype, exact="nearest" in mode)


def test_nearest_exact_changes_kernel_with_the_other_axis():
    def model(x):
        return F.interpolate(x, size=(x.shape[2], 41), mode="nearest-exact")

    assert_serves(model, [(87, 2), (88, 2)], exact=True)


def test_letterbox():
    def model(x):
        h, w = x.shape[2:]
        longest = torch.sym_max(h, w)
        y = F.interpolate(x, size=(h * 64 // longest, w * 64 // longest), mode="bilinear")
        return F.pad(y, (0, 64 - y.shape[3], 0, 64 - y.shape[2]), value=0.5)

    assert_serves(model, [(20, 30), (90, 31), (64, 64), (3, 100)])


def test_glue_on_symbolic_sizes():
    def model(x):
        h, w = x.shape[2:]
        y = F.interpolate(x, scale_factor=1.7, mode="bilinear", recompute_scale_factor=True)
        y[:, :, 1:-1, -1] = 0
        residual = F.interpolate(x[:, :, ::2], size=(h, w)) + x
        return (
            *(y, residual, x / h, x * (h / w), x.flatten(2), x.view(2, -1, w), x.mean((2, 3))),
            *(x[..., w // 2 :], x.flip(2), *x.chunk(2, 3), x.new_ones(h + 1), h * w),
        )

    assert_serves(model, [(20, 30), (9, 4)], relative=True)


def test_dimensions_take_the_users_names_and_ranges():
    shapes = {"image": {0: Dim.AUTO, 2: Dim("height", min=8, max=64), 3: 2 * Dim("half")}}
    graph = rir.from_torch(lambda image: image + 1, noise(2, 3, 16, 10), shapes)
    (image,) = graph.inputs
    assert (str(image.type), image.example) == ("f32[image_0, 3, height, image_3]", (2, 3, 16, 10))
    x = noise(1, 3, 8, 6)
    assert_runs_give(runners(graph), [x], x + 1)
    assert_refuses_size(graph, noise(1, 3, 7, 6), "height must be at least 8")
    assert_refuses_size(graph, noise(1, 3, 65, 6), "height must be at most 64")
    assert_refuses_size(graph, noise(1, 3, 8, 7), "image_3 % 2 must be 0")


def test_an_axis_derived_from_another():
    def model(top, lateral):
        return F.interpolate(top, scale_factor=2.0) + lateral

    h = Dim("h")
    graph = rir.from_torch(model, (noise(1, 2, 4, 3), noise(1, 2, 8, 6)), ({2: h}, {2: 2 * h}))
    assert str(graph.inputs[1].type) == "f32[1, 2, 2 * h, 6]"
    inputs = noise(1, 2, 7, 3), noise(1, 2, 14, 6)
    assert_runs_give(runners(graph), inputs, model(*inputs))


class Upright(torch.nn.Module):
    def forward(self, x):
        return x.mT if x.shape[2] < x.shape[3] else x


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("saved", [False, True])
def test_a_branch_on_sizes_refuses_the_other_side(saved):
    program = torch.export.export(Upright(), (noise(1, 1, 4, 6),), dynamic_shapes=ANY_SIZE)
    if saved:
        torch.export.save(program, file := io.BytesIO())
        program = torch.export.load(file)
    graph, wide = rir.from_torch(program), noise(1, 1, 5, 9)
    assert_runs_give(runners(graph), [wide], Upright()(wide))
    assert_refuses_size(graph, wide.mT, "traced for sizes with x_2 < x_3")


def test_a_size_that_tracing_fixed_is_not_applied_to_other_inputs():
    def model(x):
        return F.interpolate(x, size=(4, len(range(x.shape[3])) + 3))

    graph = rir.from_torch(model, noise(1, 1, 4, 6), ({3: Dim.AUTO},))
    assert_refuses_size(graph, noise(1, 1, 4, 8), "traced for sizes with|expected f32")


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_computed_scale_keeps_the_rules_for_lengths_that_are_kept_or_doubled(mode):
    def model(x):
        return F.interpolate(x, scale_factor=12.5 / x.shape[3], mode=mode)

    runs = runners(rir.from_torch(model, noise(1, 1, 9, 7), ({3: Dim.DYNAMIC},)))
    for x in (noise(1, 1, 9, width) for width in (6, 12, 17)):
        assert_runs_give(runs, [x], model(x))


def test_a_length_that_a_crop_fixed_is_not_applied_to_smaller_inputs():
    def model(x):
        crop = F.interpolate(x, scale_factor=1.7)[..., :16]
        return crop / crop.shape[3]

    graph = rir.from_torch(model, noise(1, 1, 20, 30), ANY_SIZE)
    x = noise(1, 1, 7, 12)
    assert_runs_give(runners(graph), [x], model(x))
    assert_refuses_size(graph, noise(1, 1, 7, 5), "traced for sizes with")


def test_the_models_own_check():
    def model(x):
        torch._check(x.shape[2] % 4 == 0)
        return x + 1

    graph = rir.from_torch(model, noise(1, 1, 8, 6), ANY_SIZE)
    assert_refuses_size(graph, noise(1, 1, 9, 6), "% 4")


def test_a_size_that_shrinks_to_nothing():
    graph = rir.from_torch(lambda x: F.interpolate(x, scale_factor=0.2), noise(1, 1, 20, 30), ANY_SIZE)
    assert_refuses_size(graph, noise(1, 1, 4, 30), "axis 2 would be resized to length 0")

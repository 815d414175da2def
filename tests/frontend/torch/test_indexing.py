"""Reads and writes by index, against eager."""

import pytest
import torch
import torch.nn.functional as F
from torch._decomp import get_decompositions

import resample_ir as rir
from benchmarks.workloads import Function
from resample_ir.frontend.torch.aten.views import unbind
from resample_ir.ir.emitter import Emitter
from resample_ir.ir.types import DType
from tests.frontend.torch.eager import (
    assert_matches_eager,
    assert_refuses_call,
    assert_runs_give,
    channels_last,
    noise,
)
from tests.support.checks import op_names, runners

X = noise(2, 3, 7, 19)
ROWS, COLUMNS = torch.tensor([6, 0, 0, -1, 3, 2]), torch.tensor([1, 18, 4, 4, -7, 0])


def assigned(x, index, values):
    x = x.clone()
    x[index] = values
    return x


READS = {
    "one axis": lambda x, i, j: x[:, :, i],
    "pairs": lambda x, i, j: x[..., i, j],
    "a lattice": lambda x, i, j: x[..., i[:, None], j],
    "a transposed lattice": lambda x, i, j: x[..., i, j[:, None]],
    "interleaved lattices": lambda x, i, j: x[..., i.view(2, 1, 3, 1), j.view(3, 1, 2)],
    "apart": lambda x, i, j: x[i[:, None] % 2, :, :, j],
    "a matrix of indices": lambda x, i, j: x[..., j.view(2, 3)],
    "components": lambda x, i, j: x[:, i[2:5] % 3],
    "index_select": lambda x, i, j: x.index_select(3, j.abs()),
    "gather": lambda x, i, j: x.gather(2, i.abs().view(1, 2, 3, 1).expand(2, 2, 3, 5)),
}
WRITES = {
    "pairs": lambda x, i, j: assigned(x, (..., i, j), x[..., 0, :6] * 2),
    "a number": lambda x, i, j: assigned(x, (..., j), 5.0),
    "a window": lambda x, i, j: assigned(x, (..., i[1:2] + torch.arange(2, 5)), -x[..., :3]),
    "scatter": lambda x, i, j: x.scatter(3, j[:3].expand(1, 2, 7, 3), -x),
    "scatter a number": lambda x, i, j: x.scatter(1, i[5:].expand(2, 1, 7, 19), 3.0),
}


@pytest.mark.parametrize("model", [*READS.values(), *WRITES.values()], ids=[*READS, *WRITES])
def test_indices_that_are_data_or_constant(model):
    assert_matches_eager(model, X, ROWS, COLUMNS, exact=True)
    assert_matches_eager(lambda x: model(x, ROWS, COLUMNS), X, exact=True)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
def test_a_write_to_a_box_keeps_the_memory_format(layout):
    def model(x):
        return x.scatter(2, torch.ones(1, 1, 1, 1, dtype=torch.int64), -x)

    x = layout(X)
    assert rir.compile(assert_matches_eager(model, x, exact=True))(x).stride() == x.stride()


def test_repeat_interleave():
    def model(x):
        return x.repeat_interleave(2, -1).repeat_interleave(3, 2, output_size=21), x.repeat_interleave(2)

    assert_matches_eager(model, X, exact=True)


def test_unbinding_a_huge_axis_is_refused():
    with pytest.raises(rir.ResampleError, match="1099511627776 results"):
        unbind(emit := Emitter(), emit.expand(emit.scalar(0, DType.F32), [2**40]))


def test_a_constant_lattice_is_one_kernel_of_tap_tables():
    module = rir.compile(rir.from_torch(lambda x: x[..., ROWS[:, None], COLUMNS] + 1, X))
    assert op_names(module.kernels[0].op.body).count("take") == len(module.kernels) == 1
    assert "gather %" not in module.dump("fuse")


@pytest.mark.parametrize("model", [READS["pairs"], WRITES["pairs"]])
@pytest.mark.parametrize("bad", [7, -8, 2**40])
def test_an_index_out_of_range_refuses_the_call(model, bad):
    runs = runners(rir.from_torch(model, (X, ROWS, COLUMNS)))
    assert_refuses_call(runs, (X, ROWS.where(ROWS != 3, bad), COLUMNS), "an index is out of range")


BROKEN_UP = [
    getattr(torch.ops.aten, name)
    for name in (
        *("upsample_bicubic2d", "upsample_bilinear2d", "upsample_trilinear3d", "_upsample_nearest_exact2d"),
        *("_adaptive_avg_pool2d", "affine_grid_generator", "grid_sampler_2d"),
    )
]
DECOMPOSED = {
    "bicubic": lambda x: F.interpolate(x, (9, 11), mode="bicubic"),
    "bilinear": lambda x: F.interpolate(x, scale_factor=1.7, mode="bilinear"),
    "nearest-exact": lambda x: F.interpolate(x, (9, 11), mode="nearest-exact"),
    "trilinear": lambda x: F.interpolate(x[None], (4, 9, 11), mode="trilinear"),
    "area": lambda x: F.interpolate(x, (3, 4), mode="area"),
    "affine": lambda x: F.grid_sample(
        x, F.affine_grid(x[:, :2, 0, :3], [2, 3, 5, 6], False), align_corners=False
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", DECOMPOSED)
def test_a_program_that_arrives_decomposed(name):
    function = DECOMPOSED[name]
    program = torch.export.export(Function(function), (X,)).run_decompositions(get_decompositions(BROKEN_UP))
    assert not any("upsample" in str(node.target) for node in program.graph.nodes)
    assert_runs_give(runners(rir.from_torch(program)), [X], function(X))


@pytest.mark.parametrize("is_constant", [False, True])
def test_index_select_refuses_a_negative_index_as_eager_does(is_constant):
    x, index = torch.rand(3, 8), torch.tensor([0, 2, -1, 5, 1])
    with pytest.raises((IndexError, RuntimeError)):
        x.index_select(1, index)
    with pytest.raises(rir.ResampleError, match="out of range"):
        graph = rir.from_torch(lambda x, i: x.index_select(1, index if is_constant else i), (x, index.abs()))
        rir.compile(graph)(x, index)

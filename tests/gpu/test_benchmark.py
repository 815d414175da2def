"""What `benchmarks.gpu` does without a card."""

import resample_ir as rir
from benchmarks import gpu as gpu_benchmark
from tests.gpu.graphs import cuda


def test_the_benchmark_writes_graphs_but_times_nothing_without_a_card(stand_in, tmp_path, capsys):
    stand_in.capabilities.clear()
    assert gpu_benchmark.main(["area_down", "--write-graphs", str(tmp_path)]) == 0
    assert cuda(rir.load(tmp_path / "area_down.rir")).kernels
    assert gpu_benchmark.main(["area_down", "--read-graphs", str(tmp_path)]) == 2
    printed = capsys.readouterr()
    assert not printed.out
    assert "no NVIDIA GPU is visible" in printed.err


def test_the_benchmark_gives_no_mean_over_a_wrong_answer():
    right = gpu_benchmark.Outcome("area_down", {"resample_ir": 1, "eager": 8, "torch.compile": 2}, 1, 50, [])
    wrong = gpu_benchmark.Outcome("max_pool_3x3", {"eager": 8}, 1, 50, [])
    assert gpu_benchmark.row(right, bandwidth=100).endswith("| 2.00x | 0.0 | 50% |")
    assert "**2.00x** (target: 1.5x)" in next(gpu_benchmark.summary([right]))
    assert "none" in next(gpu_benchmark.summary([right, wrong]))

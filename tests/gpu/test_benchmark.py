"""What `benchmarks.gpu` does without a card."""

from benchmarks.gpu import workloads
from benchmarks.gpu.__main__ import main
from benchmarks.gpu.stopwatch import Seconds


def test_nothing_is_run_without_a_card(stand_in, tmp_path, capsys):
    stand_in.capabilities.clear()
    assert main(["--report", str(tmp_path / "card.md")]) == 2
    printed = capsys.readouterr()
    assert not printed.out and not list(tmp_path.iterdir())
    assert "no NVIDIA GPU is visible" in printed.err


def test_there_is_no_mean_over_a_wrong_answer():
    times = {"resample_ir": Seconds(1, 4, 0), "eager": Seconds(8, 12, 0), "torch.compile": Seconds(2, 20, 0)}
    right = workloads.Outcome("area_down", times, 1, 50, [])
    wrong = workloads.Outcome("max_pool_3x3", {"eager": times["eager"]}, 1, 50, [])
    cells = workloads.row(right, bandwidth=100).strip("| ").split(" | ")
    assert (cells[4], cells[8], cells[-1]) == ("2.00x", "3.00x", "50%")
    assert "**2.00x** on the device, **3.00x** in wall time" in next(workloads.summary([right], 100))
    assert "none" in next(workloads.summary([right, wrong], 100))


def test_a_batch_keeps_its_layout():
    (image,) = workloads.job_of("bilinear_up2_nhwc", batch=3).inputs
    assert (image.shape, image.stride(1)) == ((3, 64, 64, 64), 1)

"""The sweep and its cases."""

import pytest
import torch

from benchmarks import cases, sweep


def test_cases_repeat_and_cover_every_choice():
    drawn = [cases.case(number) for number in range(300)]
    assert drawn == [cases.case(str(case)) for case in drawn] == [cases.case(n, seed=0) for n in range(300)]
    assert drawn[:10] != [cases.case(number, seed=1) for number in range(10)]
    assert {(x.op, x.layout) for x in drawn} == {(op, form) for op in cases.OPS for form in cases.LAYOUTS}
    assert {x.dtype for x in drawn} == set(cases.DTYPES)
    assert {x.shape[1] for x in drawn} == {1, 3, 4, 21, 64}


def test_a_description_builds_its_case():
    model, [x] = cases.case("bicubic_aa bf16 nhwc 2x3x20x31 to 7x9").build()
    assert x.is_contiguous(memory_format=torch.channels_last)
    assert (model(x).shape, model(x).dtype) == ((2, 3, 7, 9), torch.bfloat16)
    with pytest.raises(ValueError, match="is not a case"):
        cases.case("max_pool f32 nchw 1x1x8x8 to 4x4")


def test_a_sweep_lists_its_cases_and_the_mean_of_each_op(capsys):
    chosen = ["avg_pool u8 nhwc 1x3x20x31 by k3s2p1", "affine_warp f16 nhwc 2x4x20x31 to 9x40"]
    assert sweep.main([*chosen, "nearest f32 nchw 1x1x16x16 to 8x8", "--only", "nhwc"]) == 0
    printed = capsys.readouterr().out
    assert all(f"| {description} | " in printed for description in chosen)
    assert "nearest" not in printed
    [total] = [line for line in printed.splitlines() if line.startswith("| all | 2 | ")]
    assert total.endswith("| 2 |")  # OpenCV agrees on both


@pytest.mark.usefixtures("_wrong_answers")
def test_a_wrong_answer_of_ours_fails_the_sweep(capsys):
    assert sweep.main(["bilinear f32 nchw 1x1x16x16 to 8x8"]) == 1
    assert "resample_ir differs on bilinear f32 nchw 1x1x16x16 to 8x8" in capsys.readouterr().out

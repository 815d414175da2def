"""Arrays that come through DLPack, hold uint32 or uint64, or have the other byte order."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.support.hosts import host_view
from tests.frontend.presets.cases import noise

SHIFT = [[1, 0, 2], [0, 1, 0]]
SUM = "rir 1 import\ngraph f(%x: f32[h, w]) {\n  %0 = add %x, %x : f32[h, w]\n  return %0\n}\n"


class Exported:
    """An array of a library that offers nothing but DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def shifted(x, fill):
    expected = np.full_like(x, fill)
    expected[:, :-2] = x[:, 2:]
    return expected


def test_dlpack_arrays_are_read_and_written_in_place():
    x, out = noise((20, 62))[:, ::2], np.empty((20, 31), np.float32)
    assert np.shares_memory(host_view(Exported(x)), x)
    doubled = rir.resize(Exported(x), scale=2, mode="nearest")
    np.testing.assert_array_equal(doubled, x.repeat(2, 0).repeat(2, 1), strict=True)
    np.testing.assert_array_equal(
        rir.warp(Exported(x), Exported(np.array(SHIFT))), shifted(x, 0), strict=True
    )
    rir.compile(rir.parse(SUM))(Exported(x), out=Exported(out))
    np.testing.assert_array_equal(out, x + x)


def test_dlpack_planes_of_a_frame():
    planes = [np.full(shape, 128, np.uint8) for shape in [(4, 32), (2, 16), (2, 16)]]
    assert (rir.yuv_to_rgb(*map(Exported, planes), full_range=True) == 128).all()


def test_what_dlpack_cannot_share_is_refused():
    with pytest.raises(rir.ResampleError, match="resize: the Exported cannot be read through DLPack"):
        rir.resize(Exported(torch.ones(4, 5, dtype=torch.bfloat16)), 2)


@pytest.mark.parametrize(("dtype", "fill"), [("<u4", 2**32 - 2), (">u4", 2**31), (">f4", 0.5)])
def test_nearest_copies_and_keeps_the_type(dtype, fill):
    x = noise((20, 31), np.dtype(dtype).newbyteorder("=")).astype(dtype)
    np.testing.assert_array_equal(
        rir.resize(x, scale=2, mode="nearest"), x.repeat(2, 0).repeat(2, 1), strict=True
    )
    np.testing.assert_array_equal(
        rir.warp(x, SHIFT, mode="nearest", fill=fill), shifted(x, fill), strict=True
    )


def test_uint32_is_blended_in_float64_and_saturates():
    x = np.where(noise((20, 31)) < 0.5, noise((20, 31), np.uint32), np.uint32(2**32 - 1))
    exact = F.interpolate(torch.from_numpy(np.float64(x))[None, None], (33, 40), mode="bicubic")[0, 0].numpy()
    assert exact.min() < 0 < 2**32 < exact.max()
    result = rir.resize(torch.from_numpy(x), (33, 40), mode="cubic")
    assert result.dtype is torch.uint32
    assert np.abs(result.numpy() - exact.clip(0, 2**32 - 1)).max() <= 0.501
    np.testing.assert_array_equal(rir.warp(x, SHIFT, fill=2**32 - 1), shifted(x, 2**32 - 1), strict=True)


def test_out_has_the_same_foreign_type():
    x, out = noise((20, 31)).astype(">f4"), np.empty((20, 31), ">f4")
    assert rir.warp(x, np.array(SHIFT, ">f8"), out=out) is out
    np.testing.assert_array_equal(out, shifted(x, 0))
    for wrong, message in [(np.float32(out), "expected >f4"), (out[1:], "expected >f4"), (x, "overlaps")]:
        with pytest.raises(rir.ResampleError, match=f"warp: out: .*{message}"):
            rir.warp(x, SHIFT, out=wrong)


@pytest.mark.parametrize("fill", [-1, 2**32, 0.5, float("nan")])
def test_a_fill_must_be_a_uint32(fill):
    with pytest.raises(rir.ResampleError, match=r"warp: fill: .* is not a value of type uint32"):
        rir.warp(noise((20, 31), np.uint32), SHIFT, fill=fill)


def test_a_module_takes_either_byte_order():
    x, module = noise((20, 31)), rir.compile(rir.parse(SUM))
    for given in (x, x.astype(">f4"), x):
        np.testing.assert_array_equal(module(given), x + x, strict=True)
    np.testing.assert_array_equal(module.map([x.astype(">f4")])[0], x + x, strict=True)


@pytest.mark.parametrize("dtype", ["<u8", ">u8"])
def test_uint64_labels_keep_every_bit(dtype):
    labels, unknown = noise((6, 7), np.uint64).astype(dtype), 2**64 - 3
    doubled = rir.resize(labels, scale=2, mode="nearest", like="scipy", align_corners=False)
    np.testing.assert_array_equal(doubled, labels.repeat(2, 0).repeat(2, 1), strict=True)
    moved = rir.warp(labels, [[1, 0, 1], [0, 1, 0]], mode="nearest", fill=unknown)
    assert moved.tolist() == [[*row[1:], unknown] for row in labels.tolist()]


def test_uint64_is_not_blended():
    labels = torch.from_numpy(noise((6, 7), np.uint64))
    assert rir.resize(labels, (6, 7), mode="nearest").tolist() == labels.tolist()
    with pytest.raises(rir.ResampleError, match="resize: uint64 cannot be blended"):
        rir.resize(labels, 4)

"""Files of release 0.1.0, which every later release must open with the same meaning.

tests/deploy/test_saved.py and tests/frontend/onnx/test_json.py check what the last two compute.
"""

import hashlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from tests.support.checks import ROOT

IR_TEXT = "tests/compatibility/thumbnail_v1.rir"
CORNER = "tests/compatibility/corner_v1.rir"
PYRAMID = "tests/compatibility/pyramid_v1.rirm"
DIGESTS = {
    IR_TEXT: "fa885c45ca3a92ba",
    CORNER: "8be8f1b31877a3bc",
    PYRAMID: "4f35c37439b728b6",
    "tests/frontend/onnx/preprocess_v1.json": "3b08004bb46f5d05",
    "tests/deploy/vignette_v1.rirm": "4590238951388710",
}


@pytest.mark.parametrize("name", DIGESTS)
def test_a_stored_file_is_never_edited_to_suit_a_release(name):
    assert hashlib.sha256((ROOT / name).read_bytes()).hexdigest().startswith(DIGESTS[name])


def test_the_stored_ir_text_means_what_it_did():
    image = np.random.default_rng(0).integers(0, 256, (13, 21, 3), np.uint8)
    small, mirrored = rir.compile(rir.load(ROOT / IR_TEXT))(image, np.float32([2]))
    planes = torch.from_numpy(image).permute(2, 0, 1)[None].double()
    resized = F.interpolate(planes, (6, 8), mode="bicubic", antialias=True)
    pooled = F.max_pool2d(F.pad(resized, (1, 1, 0, 0), "reflect"), (1, 2))[0].numpy()
    np.testing.assert_allclose(small, pooled * np.reshape([0.5, 1, 2], (3, 1, 1)) - 1.5, rtol=0, atol=2e-4)
    np.testing.assert_array_equal(mirrored, image[:, ::-1].repeat(2, axis=0))


def test_a_stored_length_may_now_be_known_to_be_fixed():
    module = rir.compile(rir.load(ROOT / CORNER))
    assert module(np.float32([1, 2, 3]), np.float32([5, 7])).tolist() == [5, 10, 15]


def test_format_1_still_refuses_a_wrong_length_that_varies():
    text = (ROOT / CORNER).read_text().replace("f32[w + 2 + 2]", "f32[w + 2]")
    with pytest.raises(rir.ResampleError, match=r"line 3: pad: it gives f32\[w \+ 4\]"):
        rir.parse(text)


def test_stored_lengths_that_were_never_simplified_mean_what_they_did():
    x, tint = torch.arange(3 * 29 * 38.0).sin().view(1, 3, 29, 38), torch.tensor([1.0, 2.0, 3.0])
    padded = F.pad(x, (2, 2, 2, 2), "replicate")
    small = F.max_pool2d(F.avg_pool2d(padded, 5, 2), 3, 2, 1, ceil_mode=True)
    large = F.interpolate(small, scale_factor=1.7, mode="nearest")[..., 1:-1].flip(-1)
    results = rir.load_module(ROOT / PYRAMID)(x, tint)
    torch.testing.assert_close(results, (large.flatten(2), tint * padded[:, :, 0, :3]))

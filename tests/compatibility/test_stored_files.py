"""Files of release 0.1.0, which every later release must open with the same meaning.

tests/deploy/test_saved.py and tests/frontend/onnx/test_json.py check what the other two compute.
"""

import hashlib

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from tests.support.checks import ROOT

IR_TEXT = "tests/compatibility/thumbnail_v1.rir"
DIGESTS = {
    IR_TEXT: "fa885c45ca3a92ba",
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

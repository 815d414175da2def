"""`map` gives each item what a call would, and names the one that it refuses."""

import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import resample_ir as rir
from resample_ir.runtime.cpu.executable import Executable
from tests.frontend.numpy.oracle import assert_same, photo
from tests.support.graphs import exit_code

IMAGES = [photo(17 + 3 * n, 60 - 2 * n) for n in range(12)]
CORNERS, FLIPS = np.arange(24).reshape(12, 2) % 5, [n % 3 == 0 for n in range(12)]


def patch(image, corner, flip):
    top, left = corner
    crop = image[top : top + 12, left : left + 32]
    return (crop[:, ::-1] if flip else crop).astype(np.float32).transpose(2, 0, 1) / 255


PATCHES = list(map(patch, IMAGES, CORNERS, FLIPS))
SHRINK = rir.parse(
    "rir 1 import\ngraph shrink(%x: u8[1, h, w, 3]) {\n"
    "%0 = slice %x {axis = 1, size = (h + 1) // 2, step = 2} : u8[1, (h + 1) // 2, w, 3]\n"
    "%1 = reduce_max %0 {axis = 3} : u8[1, (h + 1) // 2, w, 1]\nreturn %0, %1\n}\n"
)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_into_a_list_and_into_a_batch(threads):
    jitted, batch = rir.jit(patch, threads), np.zeros((12, 3, 12, 32), np.float32)
    assert_same(jitted.map(IMAGES, CORNERS, FLIPS), PATCHES)
    assert jitted.map(iter(IMAGES), flip=FLIPS, corner=CORNERS.tolist(), out=batch) is batch
    assert_same(list(batch), PATCHES)
    assert jitted.map([], [], []) == []


def test_a_batch_of_new_sizes_is_one_native_call(monkeypatch):
    jitted = rir.jit(patch, threads=2)
    jitted.map(IMAGES, CORNERS, FLIPS)
    monkeypatch.setattr(Executable, "run", None)
    wider = [np.pad(x, ((0, 1), (0, 2), (0, 0))) for x in IMAGES]
    assert_same(jitted.map(wider, CORNERS, FLIPS), PATCHES)


def test_items_may_differ_in_type_and_layout():
    images = [
        IMAGES[0],
        IMAGES[1].astype(np.float32),
        np.asfortranarray(IMAGES[2]),
        IMAGES[3][::-1],
        IMAGES[4][:0],
    ]

    def measured(x):
        return x[1:], x.shape[0]

    assert_same(rir.jit(measured).map(images), list(map(measured, images)))


def test_a_module_with_several_results():
    module, images = rir.compile(SHRINK, threads=2), [x[None] for x in IMAGES]
    expected = [(x[:, ::2], x[:, ::2].max(3, keepdims=True)) for x in images]
    assert_same(module.map(x=images), expected)
    alike = np.stack([x[:, :16, :30] for x in images])
    out = np.zeros((12, 8, 30, 3), np.uint8), np.zeros((12, 1, 8, 30, 1), np.uint8)
    module.map(alike, out=out)  # a result of the batch's own rank is a batch of one
    assert_same(out, (alike[:, 0, ::2], alike[:, :, ::2].max(4, keepdims=True)))


def test_a_live_model_with_tensors():
    def shrunk(x):
        return F.interpolate(x, (5, 7), mode="nearest")

    tensors = [torch.rand(1, 2, 9 + n, 30 - n) for n in range(5)]
    module = rir.compile(
        rir.from_torch(shrunk, (tensors[0],), (dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC),))
    )
    expected = torch.cat(list(map(shrunk, tensors)))
    assert torch.equal(torch.cat(module.map(tensors)), expected)
    assert torch.equal(module.map(tensors, out=torch.zeros(5, 2, 5, 7)), expected)
    tensors[3].requires_grad_()
    assert [x.requires_grad for x in module.map(tensors)] == [False, False, False, True, False]


def with_item(number, item):
    return [*IMAGES[:number], item, *IMAGES[number + 1 :]]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("images", "out", "message"),
    [
        (
            with_item(7, IMAGES[0][:6]),
            np.zeros((12, 3, 12, 32), np.float32),
            r"item 7: .*out: expected f32\[3, 2, 32\]",
        ),
        (with_item(4, IMAGES[0].astype(complex)), None, "item 4: .*complex128 is not supported"),
        (IMAGES[1:], None, '"image" has 11, "corner" has 12'),
        (5, None, '"image" needs a list with an entry for each item, not int'),
        (IMAGES, np.zeros((11, 3, 12, 32), np.float32), r"out: there are 12 items, but it has shape \[11,"),
        (IMAGES, np.zeros((12, 3, 12, 32)), r"item 0: .*out: expected f32\[3, 12, 32\], got f64"),
        (IMAGES, read_only(np.zeros((12, 3, 12, 32), np.float32)), "out: the array is read-only"),
        (IMAGES, [[]], "out: expected an array, not list"),
    ],
)
def test_a_refusal_names_the_item(images, out, message):
    with pytest.raises(rir.ResampleError, match=message):
        rir.jit(patch).map(images, CORNERS, FLIPS, out=out)


def test_the_functions_own_error_names_the_item():
    with pytest.raises(TypeError, match="not subscriptable") as raised:
        rir.jit(patch).map(with_item(5, None), CORNERS, FLIPS)
    assert raised.value.__notes__ == ["raised for item 5 of the batch"]


def test_an_item_that_a_kernel_refuses_is_named():
    indices = [np.arange(20) + 10 * (n == 3) for n in range(6)]
    with pytest.raises(rir.ResampleError, match=r"item 3: .*an index is out of range"):
        rir.jit(lambda x, at: x[at], threads=2).map([np.arange(25.0)] * 6, indices)


def test_an_item_inside_the_batch_is_refused_before_anything_is_written():
    batch = np.ones((3, 4, 5), np.float32)
    with pytest.raises(rir.ResampleError, match="item 2: out: the array overlaps an input"):
        rir.jit(lambda x: x + 1).map([batch[0].copy(), batch[1].copy(), batch[0]], out=batch)
    assert (batch == 1).all()


def test_from_several_threads_and_a_forked_child():
    jitted, results = rir.jit(patch, threads=2), []

    def work():
        results.extend(jitted.map(IMAGES, CORNERS, FLIPS) for _ in range(20))

    workers = [threading.Thread(target=work) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    assert_same(results, [PATCHES] * 60)
    assert exit_code(lambda: assert_same(jitted.map(IMAGES, CORNERS, FLIPS), PATCHES)) == 0

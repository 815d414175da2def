"""Whole pipelines under `jit`: written ones, and seeded random ones."""

import math
from random import Random

import cv2
import numpy as np
import pytest
from PIL import Image

import resample_ir as rir
from tests.frontend.numpy.oracle import assert_same, check_compiled, check_interpreted, photo

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SIZES = [
    (45, 60),
    (60, 45),
    (50, 50),
    (32, 32),
    (32, 99),
    (99, 32),
    (33, 200),
    (210, 35),
    (20, 27),
    (64, 64),
    (1, 9),
    (77, 3),
]
PHOTOS = [(photo(*size),) for size in SIZES]
HWC = {"axes": (0, 1)}


def normalized(x):
    return ((x.astype(np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1)


def classified(image):
    h, w = image.shape[:2]
    scale = 32 / min(h, w)
    x = rir.resize(image, (round(h * scale), round(w * scale)), like="pillow", **HWC)
    top, left = (x.shape[0] - 28) // 2, (x.shape[1] - 28) // 2
    return normalized(x[top : top + 28, left : left + 28])


def letterboxed(image, side=48):
    h, w = image.shape[:2]
    scale = min(side / h, side / w)
    rows, columns = max(int(h * scale), 1), max(int(w * scale), 1)
    top, left = (side - rows) // 2, (side - columns) // 2
    canvas = np.full((side, side, 3), 114, np.uint8)
    canvas[top : top + rows, left : left + columns] = rir.resize(image, (rows, columns), like="opencv", **HWC)
    return canvas[..., ::-1].transpose(2, 0, 1) / np.float32(255), scale, (left, top)


@pytest.mark.parametrize("function", [classified, letterboxed])
def test_one_saved_graph_serves_every_size(function, tmp_path):
    graph = check_compiled(function, *PHOTOS).graph(*PHOTOS[0])
    rir.compile(graph).save(tmp_path / "model.rirm")
    module = rir.load_module(tmp_path / "model.rirm")
    for (image,) in PHOTOS:
        ours, expected = module(image), function(image)
        np.testing.assert_array_equal(*((x[0] if function is letterboxed else x) for x in (ours, expected)))
    assert str(module.dump("fuse")).count("interpolate") == 1
    assert len([x for x in module.kernels if x.result.rank]) == 1


def test_a_box_and_a_flip_are_arguments():
    @rir.jit
    def augmented(image, box, flip):
        x = rir.resize(image, (28, 40), box=box, like="pillow", mode="cubic", **HWC)
        return normalized(x[:, ::-1] if flip else x)

    generator, images = np.random.default_rng(0), [x for (x,) in PHOTOS[:8]]
    boxes = [
        np.tile(x.shape[1::-1], 2) * generator.uniform([0, 0, 0.6, 0.6], [0.4, 0.4, 1, 1]) for x in images
    ]
    flips = [n % 2 == 0 for n in range(len(images))]
    for given in (boxes, [tuple(box.tolist()) for box in boxes]):
        for ours, image, box, flip in zip(
            augmented.map(images, given, flips), images, boxes, flips, strict=True
        ):
            expected = np.asarray(Image.fromarray(image).resize((40, 28), Image.BICUBIC, tuple(box)))
            assert_same(ours, normalized(expected[:, ::-1] if flip else expected))


def test_alpha_and_default_axes_are_heeded_in_every_call():
    check_interpreted(
        lambda x: rir.resize(x, (7, 9), like="pillow", **HWC), *((photo(20, 21, c),) for c in (3, 4, 2, 1))
    )
    jitted = rir.jit(lambda x: rir.resize(x, (7, 9), mode="nearest"))
    jitted.graph(photo(3, 30, 40))
    with pytest.raises(
        rir.ResampleError, match=r"test_pipelines.py:\d+: resize: x has shape .*30.*40.* axes=\(0, 1\)"
    ):
        jitted(photo(30, 40))


def test_a_matrix_is_an_argument_or_is_made_of_them():
    def rotated(image, angle):
        (h, w), c, s = image.shape[:2], math.cos(angle), math.sin(angle)
        matrix = np.float32([[c, -s, w / 4], [s, c, -h / 8]])
        return rir.warp(image, matrix, size=(h // 2 + 1, w), fill=(255, 0, 9), **HWC)

    def warped(image, matrix, fill):
        return rir.warp(image, matrix, fill=fill, **HWC)

    check_compiled(rotated, (photo(30, 40), 0.3), (photo(41, 33), -2.0))
    near, far = np.array([[1, 0.1, 3], [-0.2, 0.9, 2]]), np.array([[1, 0.1, 3], [-1000.3, 0.9, 20_000]])
    jitted = check_compiled(
        warped, (photo(30, 40), near, 7), (photo(9, 35), far, 0), (photo(30, 40), np.eye(3), 1)
    )
    with pytest.raises(rir.ResampleError, match="not finite"):
        jitted(photo(30, 40), near * np.nan, 7)


def test_a_flow_is_computed_in_the_warps_kernel():
    def swirled(image, strength):
        rows, columns = np.meshgrid(np.arange(image.shape[0]), np.arange(image.shape[1]), indexing="ij")
        flow = np.stack([rows, -columns], -1).astype(np.float32) * strength
        return rir.warp(image, flow=flow, padding="border", mode="nearest", **HWC)

    graph = check_compiled(swirled, (photo(20, 33), 0.25), (photo(35, 18), -0.125)).graph(photo(20, 33), 0.25)
    assert len(rir.compile(graph).kernels) == 1


@pytest.mark.parametrize("size", [(108, 192), (50, 66)])
def test_a_frame_is_converted_resized_and_normalized_in_one_kernel(size):
    @rir.jit
    def prepared(y, uv):
        rgb = rir.yuv_to_rgb(y, uv[:, 0::2], uv[:, 1::2])
        return normalized(rir.resize(rgb, (36, 64), like="opencv", **HWC)[..., ::-1])

    frame = photo(size[0] * 3 // 2, size[1], 1)[..., 0]
    planes = frame[: size[0]], frame[size[0] :]
    assert_same(
        prepared(*planes), normalized(cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_NV12), (64, 36)))
    )
    assert len(rir.compile(prepared.graph(*planes)).kernels) == 1


# Each makes the next `x`, of three axes, from `x`, the arguments `n` and `flag`, and two small constants.
STEPS = """
x = x[{a} :, : -{b}] if min(x.shape[:2]) > 6 else x
x = x[::-1, :: {b}]
x = x[n % x.shape[0] :, : x.shape[1] * 2 // 3 + 1]
x = x[:, ::-1] if flag else x
x = x[..., [{a} % 3, 0, -1]] if x.shape[2] == 3 else x
x = x.transpose(1, 0, 2) if x.shape[0] < x.shape[1] else x
x = np.rot90(x, {a})
x = np.roll(x, n, {a} % 2)
x = np.pad(x, (({a}, n), (0, {b}), (0, 0)), {padding})
x = np.concatenate([x, x[:{b}]])
x = np.stack([x[..., 0], x.max(2), x[..., -1]], {a} % 3)
x = x.reshape(x.shape[1], x.shape[0], -1)
x = x.repeat({b}, {a} % 2)
x = x.astype(np.{dtype})
x = x * {b} + n
x = x / {b} - np.{dtype}({a})
x = np.where(x > 40 * {a}, x, n)
x = np.clip(x, n, 99 + {a}).round()
x = np.maximum(x, x[:1, ::-1])
x = x.argmax({a} % 3, keepdims=True)
x = x.copy(); x[{a} :: {b}, :n] = x.min()
x = x + 0; x[1:][:, {a} :] *= {b}
x = rir.resize(x, (n + {b}, x.shape[1] // 2 + 1), axes=(0, 1), mode="nearest", like={library})
x = rir.resize(x.astype(np.uint8), scale=(1.5, n / 4 + 1), axes=(0, 1), like={library}, alpha=False)
x = rir.warp(x, [[1, 0, n], [0.5, 1, -{a}]], axes=(0, 1), mode="nearest", padding="wrap")
x = x.astype(np.uint8)[..., 0]; x = rir.yuv_to_rgb(x, x[::2, ::2], x[::-2, ::-2])
""".strip().splitlines()


def random_source(rng):
    def filled(step):
        return step.format(
            a=rng.randint(0, 5),
            b=rng.randint(1, 3),
            padding=repr(rng.choice(["constant", "edge", "reflect", "wrap"])),
            dtype=rng.choice(["uint8", "int16", "int64", "float32", "float64"]),
            library=repr(rng.choice(["torch", "pillow", "opencv"])),
        )

    steps = "".join(f" {filled(step)}\n" for step in rng.choices(STEPS, k=rng.randint(2, 5)))
    return f"def pipeline(x, n, flag):\n{steps} return x"


def check_random_pipeline(seed):
    rng = Random(seed)
    exec(source := random_source(rng), {"np": np, "rir": rir}, found := {})
    print(source)
    sizes = [(rng.randint(1, 40), rng.randint(1, 40)) for _ in range(3)]
    check_compiled(
        found["pipeline"], *((photo(*size), rng.randint(0, 9), rng.random() < 0.5) for size in sizes)
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_random_pipeline_gives_what_it_does_undecorated(seed):
    check_random_pipeline(seed)

"""QuantizeLinear and DequantizeLinear: compiled around resampling, and left around convolutions."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

import resample_ir as rir
from tests.frontend.onnx.models import check_model, f32, noise, random_bytes, runtime, text_model

NEAREST, LINEAR = "Resize (a, , twice)", 'Resize <mode = "linear"> (a, , twice)'
MAX_POOL = "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (a)"


def sandwich(x, node, scale, zero):
    body = f"a = DequantizeLinear (x, k, z)  b = {node}  y = QuantizeLinear (b, scale, z)"
    constants = {"k": np.float32(0.02), "scale": np.float32(scale), "z": x.dtype.type(zero)}
    return text_model(f"{x.dtype}[1, 4, h, w] x", body, 21, twice=f32(1, 1, 2, 2), **constants)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 127), ("int8", -4), ("uint16", 30001), ("int16", 0)])
def test_quantizing_rounds_and_saturates_as_onnxruntime_does(dtype, zero):
    halves = np.arange(-300, 300, dtype=np.float32) + 0.5
    ties = halves * np.float32(0.037)
    x = np.concatenate(
        [ties, *(np.nextafter(ties, end) for end in f32(-99, 99)), f32(1e9, -1e9, np.inf, np.nan)]
    )
    body = "y = QuantizeLinear (x, k, z)  back = DequantizeLinear (y, k, z)"
    model = text_model("float[n] x", body, 21, "y, back", k=np.float32(0.037), z=np.array(zero, dtype))
    rir.compile(check_model(model, runtime, {"x": x}), strict=True)


def test_a_scale_for_each_channel_and_no_zero_point():
    body = f"a = DequantizeLinear <axis = -3> (x, k, z)  b = {NEAREST}  y = QuantizeLinear (b, k)"
    constants = {"k": f32(0.02, 0.5, 3), "z": np.uint8([0, 9, 200]), "twice": f32(1, 1, 2, 2)}
    model = text_model("uint8[1, 3, h, w] x", body, **constants)
    assert len(rir.compile(check_model(model, runtime, {"x": random_bytes(1, 3, 5, 7)})).kernels) == 1


@pytest.mark.parametrize("scale", [0.02, 0.013])
@pytest.mark.parametrize(
    ("node", "dtype", "zero"),
    [(NEAREST, np.uint8, 128), (MAX_POOL, np.int8, -3), ("GlobalMaxPool (a)", np.uint8, 0)],
)
def test_choosing_among_quantized_pixels_is_one_exact_kernel(node, dtype, zero, scale):
    x = random_bytes(1, 4, 9, 11).view(dtype)
    graph = check_model(sandwich(x, node, scale, zero), runtime, {"x": x})
    assert len(rir.compile(graph, strict=True).kernels) == 1
    assert ("f32" in str(graph)) == (scale != 0.02)


@pytest.mark.parametrize("node", [LINEAR, "AveragePool <kernel_shape = [2, 2]> (a)"])
def test_blending_quantized_pixels_differs_only_at_ties(node):
    x = random_bytes(1, 4, 9, 11)
    model = sandwich(x, node, 0.023, 128)
    module = rir.compile(rir.from_onnx(model), strict=True)
    model.graph.output.add(name="b")
    expected, blend = runtime(model, {"x": x})
    is_tie = np.abs(blend / 0.023 % 1 - 0.5) < 1e-4
    assert len(module.kernels) == 1 and is_tie.mean() < 0.05
    assert (np.abs(module(x).astype(int) - expected) <= is_tie).all()


def test_a_split_keeps_onnxruntimes_int8_kernels(monkeypatch, tmp_path):
    def quantized(name, node):
        return f"""{name}f = {node}  {name}q = QuantizeLinear ({name}f, k, z)
            {name} = DequantizeLinear ({name}q, k, z)"""

    nodes = {
        "i": "Identity (x)",
        "skip": "Conv (i, w, b)",
        "a": "Conv (skip, w, b)",
        "wide": NEAREST,
        "small": "Conv <strides = [2, 2]> (wide, w, b)",
        "y": "Add (small, skip)",
    }
    weights = "w = DequantizeLinear (w8, k)  b = DequantizeLinear (b32, kk)"
    constants = {
        "k": np.float32(1 / 64),
        "kk": np.float32(1 / 4096),
        "z": np.uint8(128),
        "twice": f32(1, 1, 2, 2),
    }
    stored = {"w8": (noise(4, 4, 1, 1) * 40).astype(np.int8), "b32": np.int32([300, -70, 0, 5])}
    body = " ".join([weights, *(quantized(*entry) for entry in nodes.items())])
    model, feeds = text_model("float[1, 4, h, w] x", body, **constants, **stored), {"x": noise(1, 4, 6, 8)}
    files, session = [], onnxruntime.InferenceSession

    def recording(model, options, *arguments, **named):
        files.append(tmp_path / f"{len(files)}.onnx")
        options.optimized_model_filepath = str(files[-1])
        return session(model, options, *arguments, **named)

    (expected,) = session(model.SerializeToString()).run(None, feeds)
    monkeypatch.setattr(onnxruntime, "InferenceSession", recording)
    np.testing.assert_array_equal(rir.compile(rir.from_onnx(model))(**feeds), expected)
    kernels = Counter(node.op_type for file in files for node in onnx.load(file).graph.node)
    assert len(files) == 2
    assert (kernels["QLinearConv"], kernels["QLinearAdd"], kernels["DequantizeLinear"]) == (3, 1, 1)

"""The ways in which a network comes to us. Each gives our call, and that of the framework on its own."""

import io
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch

import resample_ir as rir
from benchmarks.peers.onnxruntime import whole_model
from benchmarks.runners import Call, Job
from resample_ir.ir.types import Array
from resample_ir.torch_backend import backend


class Rivals(NamedTuple):
    ours: Call
    theirs: Call
    summary: str = ""


def imported(job: Job) -> Rivals:
    module = rir.compile(job.graph, threads=job.threads)
    return Rivals(partial(module, *job.inputs), partial(job.model, *job.inputs), str(module))


def through_dynamo(job: Job) -> Rivals:
    torch.compiler.reset()
    compiled = torch.compile(job.model, backend=backend, options={"threads": job.threads})
    return Rivals(partial(compiled, *job.inputs), partial(job.model, *job.inputs))


def through_onnx(model: bytes, arrays: list[Array], threads: int) -> Rivals:
    module = rir.compile(rir.from_onnx(onnx.load_from_string(model)), threads=threads)
    return Rivals(partial(module, *arrays), whole_model(model, arrays, threads), str(module))


def traced_to_onnx(job: Job) -> bytes:
    """By the TorchScript exporter, which is the one that takes a detector, and is many times quicker."""
    file: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(job.model, job.inputs, file, dynamo=False, opset_version=17)
    return bytes(file.getvalue())


def quantized_in_pytorch(job: Job) -> Job:
    """The job's `network` in int8, calibrated on its inputs."""
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    with warnings.catch_warnings(action="ignore"):  # the tool is deprecated, and still what models have used
        model: Any = job.model
        model.network = quantize_fx.prepare_fx(model.network, get_default_qconfig_mapping(), job.inputs)
        model(*job.inputs)
        model.network = quantize_fx.convert_fx(model.network)
    return replace(job, model=model)


def quantized_in_onnxruntime(model: bytes, arrays: list[Array]) -> bytes:
    """The same for an exported one, in QuantizeLinear and DequantizeLinear nodes."""
    from onnxruntime import quantization  # type: ignore[import-untyped]

    proto = onnx.load_from_string(model)
    feeds = iter([{value.name: x for value, x in zip(proto.graph.input, arrays, strict=True)}])
    reader = type("Reader", (), {"get_next": staticmethod(partial(next, feeds, None))})()
    outside = [node.name for node in proto.graph.node if not node.name.startswith("/network/")]
    with tempfile.TemporaryDirectory() as folder:
        path, types = Path(folder) / "model.onnx", {"activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(proto, path, reader, nodes_to_exclude=outside, **types)
        return path.read_bytes()


def quantized_resize(mode: str) -> Callable[[int], Rivals]:
    """Dequantize, double the size, quantize: what a quantized decoder holds between its convolutions."""
    text = f"""<ir_version: 9, opset_import: ["" : 18]> g (uint8[1,32,128,128] x) => (uint8[1,32,256,256] y)
        <float[4] scales = {{1,1,2,2}}, float step = {{0.02}}, uint8 zero = {{128}}> {{
        a = DequantizeLinear(x, step, zero)  b = Resize<mode="{mode}">(a, , scales)
        y = QuantizeLinear(b, step, zero) }}"""
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 128, 128), np.uint8)
    return partial(through_onnx, onnx.parser.parse_model(text).SerializeToString(), [pixels])

"""NVIDIA's assembler, from the nvidia-cuda-nvcc-cu12 wheel. It needs no GPU."""

import os
import re
import subprocess
import tempfile
from functools import cache
from importlib.metadata import files
from pathlib import Path

import resample_ir as rir


@cache
def _ptxas():
    return next(path.locate() for path in files("nvidia-cuda-nvcc-cu12") if path.name == "ptxas")


@cache
def local_bytes(ptx, arch):
    """The bytes of stack and of spills that its kernels need. It must assemble without a warning."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.ptx")
        source.write_text(ptx)
        command = [
            _ptxas(),
            "--verbose",
            "--warning-as-error",
            f"--gpu-name={arch}",
            source,
            "-o",
            os.devnull,
        ]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    counts = re.findall(
        r"(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill loads", run.stderr
    )
    assert len(counts) == len(re.findall(r"^\s*(?:\.visible )?\.entry ", ptx, re.MULTILINE))
    return sum(int(count) for kernel in counts for count in kernel)


def ptx_of(graph, arrays, arch):
    shapes = {value.name: array for value, array in zip(graph.inputs, arrays, strict=True)}
    return rir.compile(graph, target="cuda", arch=arch).dump("ptx", shapes)


def assert_assembles(graph, arrays, *architectures):
    for arch in architectures:
        assert local_bytes(ptx_of(graph, arrays, arch), arch) == 0

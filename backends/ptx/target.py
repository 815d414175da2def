"""The NVIDIA architectures that PTX can be made for."""

from resample_ir.ir.loops.target import Isa, Target
from resample_ir.support.errors import ResampleError

_CAPABILITIES = (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)


def find_target(arch: str) -> Target:
    names = [f"sm_{capability}" for capability in _CAPABILITIES]
    if arch not in names:
        raise ResampleError(f'"{arch}" is not a CUDA architecture; use {", ".join(names)}')
    return Target("nvptx64-nvidia-cuda", arch, "", Isa.PTX)


def nearest_architecture(major: int, minor: int) -> str:
    """The newest whose PTX a device of this compute capability runs."""
    older = [capability for capability in _CAPABILITIES if capability <= 10 * major + minor]
    if not older:
        raise ResampleError(f"this GPU has compute capability {major}.{minor}; 7.5 or newer is needed")
    return f"sm_{older[-1]}"

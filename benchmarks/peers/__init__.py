"""The peers. To add one, write a file with a function `ways` like those here, and list it in `PEERS`."""

from collections.abc import Sequence
from importlib import import_module

from benchmarks.runners import Job, Runner, Way


def _peer(name: str, file: str, *modules: str, torch_arithmetic: bool = False) -> tuple[str, Runner]:
    def prepare(job: Job) -> Sequence[Way]:
        # Imported late, since the library may not be installed.
        ways: Sequence[Way] = import_module(f"{__name__}.{file}").ways(job)
        return ways

    return name, Runner(name, prepare, torch_arithmetic, modules)


PEERS = dict(
    [
        _peer("eager", "eager", torch_arithmetic=True),
        _peer("torch.compile", "inductor"),
        _peer("onnxruntime", "onnxruntime", "onnxruntime", "onnxscript"),
        _peer("openvino", "openvino", "openvino", "onnxscript"),
        _peer("opencv", "opencv", "cv2"),
        _peer("pillow", "pillow"),
        _peer("cykooz", "cykooz", "cykooz_resizer"),
    ]
)

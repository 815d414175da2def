"""The check on `--against`, to make before the work."""

from pathlib import Path

from resample_ir.support.errors import ResampleError, located
from resample_ir.tools.verify.peers import find_peer


def check_against(path: Path | None) -> None:
    with located(f"--against: {path}"):
        if path and not path.is_file():
            raise ResampleError("there is no such file")
        if path and find_peer(path) is None:
            raise ResampleError("no framework runs this kind of file; give an ONNX or .pt2 model")

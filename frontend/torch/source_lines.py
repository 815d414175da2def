"""The line of the user's source that a node came from, in the stack trace that PyTorch keeps with it."""

import re

_FRAME = re.compile(r'^ *File "(.+)", line (\d{1,9})\b', re.MULTILINE)
# The last is the code that `torch.fx` generates.
_FRAMEWORK = re.compile(r"-packages/(torch|resample_ir)/|/torch/nn/|/torchvision/|^<eval_with_key>")
_INSTALLED = re.compile(r"/(site|dist)-packages/")


def line_in(stack_trace: str) -> str:
    """Such as "model.py:12", or empty. A graph is stored and shared, so it holds none of the user's folders.

    It is the innermost line that is not installed, or else that of the package which defines the model.
    It goes by paths alone, since the trace may be from another machine.
    """
    frames = [(file.replace("\\", "/"), number) for file, number in _FRAME.findall(stack_trace)]
    frames = [frame for frame in reversed(frames) if not _FRAMEWORK.search(frame[0])]
    if not frames:
        return ""
    file, number = min(frames, key=lambda frame: bool(_INSTALLED.search(frame[0])))
    return f"{file.rpartition('/')[2]}:{number}"

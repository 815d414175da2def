"""Test and time the compiler on an NVIDIA GPU, and write one report. It runs in parts.

The exit status is 1 if a test fails or one of our answers is wrong, and 2 if there is no GPU.
"""

import argparse
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

import resample_ir as rir
from benchmarks import report
from benchmarks.gpu import calls, workloads
from benchmarks.options import chosen
from resample_ir.runtime.cuda.device import find_device
from resample_ir.support.cores import default_threads

_BATCH = 16
_MOST_WORKERS = 12  # each holds a context on the card
_MOST_SECONDS = 540  # for one run of pytest
# They are named, since other tests import packages that a machine with a card may lack.
_TESTS = ("tests/gpu", "tests/passes/gradients/test_kernels.py")
_SANITIZED = {
    "memcheck": ("tests/gpu/test_kernels.py", "tests/gpu/test_launches.py", "-k", "not workloads"),
    "racecheck": ("tests/gpu/test_kernels.py", "-k", "every_schedule"),
}

Say = Callable[[str], None]


def _pytest(arguments: Sequence[str], say: Say, under: Sequence[str] = ()) -> bool:
    """Its lines are reported as they come, so that a run that is cut short leaves them."""
    workers = str(min(default_threads(), _MOST_WORKERS))
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "gpu", "-n", workers, *arguments]
    command, root = ["timeout", str(_MOST_SECONDS), *under, *pytest], Path(__file__).parents[2]
    say("```")
    with subprocess.Popen(
        command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as run:
        for line in run.stdout or ():
            say(line.rstrip())
    say("```")
    return run.returncode == 0


def _sanitize(tool: str, say: Say) -> bool:
    if not (sanitizer := shutil.which("compute-sanitizer")):
        say("compute-sanitizer, from the CUDA toolkit, is not on the PATH.")
        return False
    # PyTorch's pool would hide an overrun, and libraries probe the driver with calls that fail.
    environment = "env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"
    options = "--target-processes=all", "--error-exitcode=1", "--report-api-errors=no", "--launch-timeout=0"
    return _pytest(_SANITIZED[tool], say, [*environment, sanitizer, f"--tool={tool}", *options])


def _parts(names: Sequence[str]) -> dict[str, Callable[[Say], bool]]:
    return {
        "tests": partial(_pytest, _TESTS),
        **{tool: partial(_sanitize, tool) for tool in _SANITIZED},
        "workloads": partial(workloads.run, names, 1),
        "batched": partial(workloads.run, names, _BATCH),
        "calls": calls.run,
    }


def _missing() -> str | None:
    try:
        find_device(None)
    except rir.ResampleError as error:
        return str(error)
    return (
        None
        if torch.cuda.is_available()
        else f"torch {torch.__version__} cannot use it; install a CUDA build"
    )


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(_parts(()))}")
    parser.add_argument("--workloads", nargs="+", default=[], metavar="NAME", help="default: all")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="add what is printed to this Markdown file"
    )
    options = parser.parse_args(arguments)
    parts = _parts(chosen(parser, "workload", options.workloads, workloads.WORKLOADS))
    names = chosen(parser, "part", options.parts, parts)
    if cause := _missing():
        print(f"Nothing was run, since this needs an NVIDIA GPU: {cause}", file=sys.stderr)
        return 2

    def say(text: str) -> None:
        print(text, flush=True)
        if options.report:
            with options.report.open("a", encoding="utf-8") as file:
                print(text, file=file)

    say(f"# {torch.cuda.get_device_name()}\n\n{report.processor()}. {report.releases()}.")
    verdicts = []
    for name in names:
        say(f"\n## {name}\n")
        start = time.monotonic()
        try:
            verdicts.append(parts[name](say))
        except Exception:  # time on a card is scarce, so the other parts still run
            say(f"```\n{traceback.format_exc()}```")
            verdicts.append(False)
        say(f"\n{'Passed' if verdicts[-1] else 'FAILED'} in {time.monotonic() - start:.0f} s.")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Standard output and standard error. Text from a model is only ever shown as text."""

import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from resample_ir.support.errors import ResampleError

DIFFERS = 3  # the exit status when a comparison was made, and came out badly
INCONCLUSIVE = 4  # and when it showed nothing either way
USER_ERRORS = ResampleError, OSError, MemoryError
_MOST_LINES, _LONGEST_LINE = 40, 2000  # of an error
_LEXERS = {"llvm": "llvm", "asm": "gas", "ptx": "ptx"}
# Each group is named after its style.
_IR_TOKENS = re.compile(
    r"""(?P<dim>^\ *\#.*)
      | (?P<cyan>%(?:\w+|"(?:\\.|[^"\\])*"))
      | (?P<green>(?:base64)?"(?:\\.|[^"\\])*")
      | (?P<magenta>\b(?:rir|graph|let|return|from|at|as)\b)
      | (?P<yellow>\b(?:[fiu]\d+|bf16|bool)(?=\[))
      | (?P<bold>(?<==\ )\w+(?=\ [%{])|^\ *\w+(?=\ \{))
      | (?P<blue>\b\d[\d.]*(?:e[+-]?\d+)?)""",
    re.VERBOSE | re.MULTILINE,
)
_LONG_CONSTANT = re.compile(r'(?<=\(base64")([^"]{24})([^"]{40,}(?:"\s+"[^"]+)*)')


def write(text: str) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def printable(line: str) -> str:
    """With escapes for what a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def show(text: str, stage: str) -> None:
    """Highlighted on a terminal, with long constants cut short. Byte for byte anywhere else."""
    if not sys.stdout.isatty():
        write(text)
        return
    from rich.console import Console
    from rich.syntax import Syntax
    from rich.text import Text

    if stage in _LEXERS:
        styled = Syntax(text, _LEXERS[stage], theme="ansi_dark").highlight(text)
    else:
        styled = Text(_LONG_CONSTANT.sub(_cut_short, text))
        styled.highlight_regex(_IR_TOKENS)
    Console().print(styled, soft_wrap=True, end="")


def _cut_short(constant: re.Match[str]) -> str:
    rest = re.sub(r'["\s]', "", constant[2])
    return f"{constant[1]}... {len(rest)} more"


def tell(kind: str, message: str) -> None:
    """An error or a warning. An indented line continues the one above it."""
    for line in message.splitlines():
        print(printable(line if line.startswith(" ") else f"{kind}: {line}"), file=sys.stderr)


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Each call is a step, and gives the failures so far."""
    if not sys.stderr.isatty():
        yield lambda failures: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(), "{task.description}"
    with bars.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task("", total=total)
        yield lambda failures: bar.update(task, advance=1, description=f"{failures} failed" * bool(failures))


@contextmanager
def without_library_log() -> Iterator[None]:
    """It advises a caller from Python, and the commands say the same in their own terms."""
    log = logging.getLogger("resample_ir")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled


@contextmanager
def reporting_errors() -> Iterator[None]:
    """What a user's files can cause becomes a message and exit status 1. A bug keeps its traceback."""
    try:
        yield
    except BrokenPipeError:
        # Python flushes once more on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(128 + signal.SIGPIPE) from None
    except USER_ERRORS as error:
        tell("error", _shortened(describe(error)))
        raise typer.Exit(1) from None


def _shortened(message: str) -> str:
    """A model may have a fault in each of its nodes, and a name of any length."""
    lines, half = message.splitlines(), _LONGEST_LINE // 2
    shown = [x if len(x) <= _LONGEST_LINE else f"{x[:half]} ... {x[-half:]}" for x in lines[:_MOST_LINES]]
    if len(lines) > _MOST_LINES:
        shown.append(f"and {len(lines) - _MOST_LINES:,} more lines")
    return "\n".join(shown)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__

"""Standard output and standard error. Text from a model is only ever shown as text."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from resample_ir.ir.errors import ResampleError

_LEXERS = {"llvm": "llvm", "asm": "gas", "ptx": "ptx"}
# Each group is named after its style.
_IR_TOKENS = re.compile(
    r"""(?P<cyan>%(?:\w+|"(?:\\.|[^"\\])*"))
      | (?P<green>(?:base64)?"(?:\\.|[^"\\])*")
      | (?P<magenta>\b(?:rir|graph|return|from|as)\b)
      | (?P<yellow>\b(?:[fiu]\d+|bf16|bool)(?=\[))
      | (?P<bold>(?<==\ )\w+(?=\ [%{])|^\ *\w+(?=\ \{))
      | (?P<blue>\b\d[\d.]*(?:e[+-]?\d+)?)""",
    re.VERBOSE | re.MULTILINE,
)
_LONG_CONSTANT = re.compile(r'(?<=\(base64")([A-Za-z0-9+/]{24})([A-Za-z0-9+/=]{40,})(?=")')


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
        styled = Text(_LONG_CONSTANT.sub(lambda match: f"{match[1]}... {len(match[2])} more", text))
        styled.highlight_regex(_IR_TOKENS)
    Console().print(styled, soft_wrap=True, end="")


def tell(kind: str, message: str) -> None:
    """An error or a warning. An indented line continues the one above it."""
    for line in message.splitlines():
        print(printable(line if line.startswith(" ") else f"{kind}: {line}"), file=sys.stderr)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """What a user's files can cause becomes a message and exit status 1. A bug keeps its traceback."""
    try:
        yield
    except BrokenPipeError:
        # Python flushes once more on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(128 + signal.SIGPIPE) from None
    except (ResampleError, OSError, MemoryError) as error:
        tell("error", _describe(error))
        raise typer.Exit(1) from None


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__

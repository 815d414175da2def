"""The `resample-ir` command."""

import signal
import sys

from resample_ir.cli.commands import app


def main() -> None:
    # As an exception, so that a file that is half written is removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    app(prog_name="resample-ir")

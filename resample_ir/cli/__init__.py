"""The `resample-ir` command."""

from resample_ir.cli.commands import app


def main() -> None:
    app(prog_name="resample-ir")

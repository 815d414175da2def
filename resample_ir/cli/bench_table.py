"""The record of a benchmark, for people to read."""

import io
import shutil
import sys

from resample_ir.cli.terminal import printable
from resample_ir.tools.bench.record import Record
from resample_ir.tools.units import format_bytes, format_time
from resample_ir.tools.verify.peers import Verdict

_MOST_NODES = 8
_FIGURES = ("time", "share", "bytes", "GB/s")
_UNLIMITED_WIDTH = 100_000  # in a pipe, a kernel is one line


def format_record(record: Record) -> str:
    inputs = [f"input    {x['name']}: {x['type']}{', random' * x['random']}" for x in record["inputs"]]
    lines = [*inputs, f"threads  {record['threads']}", "", *_kernel_table(record["kernels"]), ""]
    return "".join(f"{printable(line).rstrip()}\n" for line in [*lines, *_totals(record)])


def _kernel_table(kernels: list[Record]) -> list[str]:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for title in _FIGURES:
        table.add_column(title, justify="right", no_wrap=True)
    for title in ("result", "schedule", "nodes"):
        table.add_column(title, overflow="fold")
    for x in kernels:
        figures = (
            format_time(x["seconds"]),
            f"{x['share']:.0%}",
            format_bytes(x["bytes"]),
            f"{x['gb_per_second']:.1f}",
        )
        table.add_row(*map(Text, (*figures, x["result"], x["schedule"], printable(_nodes(x)))))
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED_WIDTH
    text = io.StringIO()
    Console(file=text, width=width, height=1, color_system=None).print(table)
    return text.getvalue().splitlines()


def _nodes(kernel: Record) -> str:
    """The first few, and always the one that the kernel is named after."""
    nodes = kernel["nodes"]
    shown = [x for number, x in enumerate(nodes) if number < _MOST_NODES or x["name"] == kernel["name"]]
    parts = [f"{x['name']} ({', '.join(x['ops'])})" if x["name"] else ", ".join(x["ops"]) for x in shown]
    if len(shown) < len(nodes):
        parts.append(f"{len(nodes) - len(shown)} more")
    return ", ".join(parts) or "copy"


def _totals(record: Record) -> list[str]:
    moved, copy = record["bytes"], record["copy_seconds"]
    rows = [
        ("whole call", record["call_seconds"], "median"),
        ("first call", record["first_call_seconds"], "with compiling"),
        ("copy floor", copy, f"{format_bytes(moved)} at {moved / copy / 1e9:.1f} GB/s"),
        (record["peer"]["name"] or "peer", record["peer"]["seconds"], _peer_remark(record["peer"])),
    ]
    if split := record["split"]:
        share, where = split["seconds"] / record["call_seconds"], " and ".join(split["frameworks"])
        rows.insert(
            0, ("not compiled", split["seconds"], f"{share:.0%} of the call, in {where}: all but the kernels")
        )
    return [f"{label:<12}{'-' if t is None else format_time(t):>8}  {remark}" for label, t, remark in rows]


def _peer_remark(peer: Record) -> str:
    opening = {
        Verdict.AGREES: f"speed-up {peer['speedup'] or 0:.2f}x; the answers agree: ",
        Verdict.DIFFERS: "no speed-up is claimed, since the answers differ: ",
        Verdict.INCONCLUSIVE: "no speed-up is claimed, since the comparison is inconclusive: ",
        Verdict.FAILS: "it fails: ",
        Verdict.MISSING: "it is not installed; ",
        Verdict.NONE: "",
    }
    return f"{opening[peer['verdict']]}{peer['detail']}"

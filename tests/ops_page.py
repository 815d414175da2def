"""Writes docs/reference/ops.md from the converter tables. Run it as `python -m tests.ops_page`."""

from collections import defaultdict

from onnx import defs

from resample_ir import ResampleError
from resample_ir.frontend.onnx.schemas import find_schema
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.frontend.torch.aten import converters, table  # noqa: F401  # they fill the table
from tests.support.checks import ROOT

PAGE = ROOT / "docs" / "reference" / "ops.md"
TEMPLATE = """\
# Supported ops

`python -m tests.ops_page` writes this page from the converter tables.

## ONNX

[onnx.md](onnx.md) gives their rules and limits.

| Op | Opsets |
|---|---|
{onnx}

## PyTorch

These are the `aten` operators that the importer converts. [pytorch.md](pytorch.md) gives their rules and
limits.

| Operator | Overloads |
|---|---|
{aten}
"""


def is_accepted(op, opset):
    try:
        find_schema(op, opset)
    except ResampleError:
        return False
    return True


def onnx_rows():
    latest = defs.onnx_opset_version()
    for op in sorted(CONVERTERS):
        opsets = [opset for opset in range(1, latest + 1) if is_accepted(op, opset)]
        yield f"| {op} | {opsets[0]} {'and later' if opsets[-1] == latest else f'to {opsets[-1]}'} |"


def aten_rows():
    overloads = defaultdict(list)
    for target in sorted(table._CONVERTERS):
        if target.startswith("aten."):
            _, name, overload = target.split(".")
            overloads[name].append(overload)
    return (f"| `{name}` | {', '.join(overloads[name])} |" for name in sorted(overloads))


def page():
    return TEMPLATE.format(onnx="\n".join(onnx_rows()), aten="\n".join(aten_rows()))


if __name__ == "__main__":
    PAGE.write_text(page())

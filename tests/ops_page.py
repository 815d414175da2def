"""Writes docs/reference/ops.md from the converter tables. Run it as `python -m tests.ops_page`."""

from collections import defaultdict
from textwrap import fill

from onnx import defs

from resample_ir import ResampleError
from resample_ir.frontend.onnx.schemas import find_schema
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.frontend.torch.aten import converters, table  # noqa: F401  # they fill the table
from tests.support.checks import ROOT

PAGE = ROOT / "docs" / "reference" / "ops.md"
TEMPLATE = """\
# Supported ops

These are compiled, and any other stays with its framework. `python -m tests.ops_page` writes this page.

## ONNX

[ONNX models](onnx.md) gives their rules and limits.

| Opsets | Ops |
|---|---|
{onnx}

## PyTorch

These `aten` operators are what the functions and modules export to. [PyTorch models](pytorch.md) gives their
rules and limits.

{aten}
"""


def is_accepted(op, opset):
    try:
        find_schema(op, opset)
    except ResampleError:
        return False
    return True


def onnx_rows():
    latest, ops = defs.onnx_opset_version(), defaultdict(list)
    for op in sorted(CONVERTERS):
        opsets = [opset for opset in range(1, latest + 1) if is_accepted(op, opset)]
        ops[opsets[0], opsets[-1]].append(op)
    for (first, last), names in sorted(ops.items()):
        yield f"| {f'From {first}' if last == latest else f'{first} to {last}'} | {', '.join(names)} |"


def aten_names():
    names = {target.split(".")[1] for target in table._CONVERTERS if target.startswith("aten.")}
    return fill(", ".join(f"`{name}`" for name in sorted(names)), width=120)


def page():
    return TEMPLATE.format(onnx="\n".join(onnx_rows()), aten=aten_names())


if __name__ == "__main__":
    PAGE.write_text(page())

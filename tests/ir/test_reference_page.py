"""docs/reference/ir.md covers the whole IR."""

import re

import pytest

import resample_ir as rir
from resample_ir.ir.attributes import annotations
from resample_ir.ir.expr import FUNCTIONS
from resample_ir.ir.graph import Op, Stage
from resample_ir.ir.indexing import Border, Remap
from resample_ir.ir.ops.pool import Divisor, Window
from resample_ir.ir.ops.sample import SampledAxis
from resample_ir.ir.tables import recipes
from resample_ir.ir.types import DType
from tests.support.checks import ROOT, code_blocks

PAGE = (ROOT / "docs/reference/ir.md").read_text(encoding="utf-8")
EXAMPLES = code_blocks("docs/reference/ir.md", "rir")
OPS, INTERPOLATE = PAGE.split("## Ops\n")[1].split("## `interpolate`\n")
OP_ROWS = [row for table in OPS.split("\n\n") if table.startswith("| Op |") for row in table.splitlines()]


def words_in_code(text):
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return {word for span in spans for word in (span, *re.findall(r"\w+", span))}


@pytest.mark.parametrize("name", sorted(set(Op.registry) - {"interpolate"}))
def test_each_op_has_a_row_with_its_attributes(name):
    (row,) = (row for row in OP_ROWS if f"`{name}`" in row.split("|")[1])
    attributes = () if name == "kernel" else annotations(Op.registry[name])  # see architecture.md
    assert set(attributes) <= words_in_code(row)


def test_interpolate_has_every_attribute_and_value():
    records = (Op.registry["interpolate"], recipes.Axis, Remap)
    choices = (
        recipes.Filter,
        recipes.Coord,
        recipes.Arith,
        recipes.Rounding,
        recipes.Edge,
        recipes.FixedPoint,
    )
    assert {name for names in (*map(annotations, records), *choices) for name in names} <= words_in_code(
        INTERPOLATE
    )


def test_pooling_and_sampling_have_every_field_and_value():
    assert {*annotations(Window), *annotations(SampledAxis), *Divisor, *recipes.Combine} <= words_in_code(OPS)


def test_every_type_stage_border_and_function_is_there():
    assert {*DType, *Stage, *Border, *FUNCTIONS} <= words_in_code(PAGE)


def test_the_examples_are_what_the_printer_writes():
    assert EXAMPLES
    assert [str(rir.parse(text)) for text in EXAMPLES] == EXAMPLES

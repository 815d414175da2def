"""ONNX's own test of each operator."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import resample_ir as rir
from resample_ir.frontend.onnx.table import CONVERTERS
from resample_ir.frontend.onnx.tensors import TYPE_CODES
from tests.frontend.onnx.models import as_list
from tests.support.checks import runners

RESAMPLING_OPS = [
    *("Resize", "Upsample", "GridSample", "AffineGrid", "RoiAlign", "MaxRoiPool"),
    *("MaxPool", "AveragePool", "LpPool", "GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MaxUnpool"),
    *("DepthToSpace", "SpaceToDepth", "CenterCropPad"),
]
RESAMPLING_CASES = 140


@cache
def cases_by_op():
    """Collecting takes seconds and works only once in a process, so it waits for the first test."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    by_op = defaultdict(list)
    for case in sorted(cases, key=lambda case: case.name):
        if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
            by_op[case.model.graph.node[0].op_type].append(case)
    return by_op


def resampling_cases():
    return [case for op in RESAMPLING_OPS for case in cases_by_op()[op]]


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def is_within_our_limits(case):
    """As docs/reference/onnx.md states: our types, Mod on integers, scatters that overwrite, no blocks."""
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    if not types <= set(TYPE_CODES.values()):
        return False
    if any(x.name == "reduction" and x.s != b"none" for x in graph.node[0].attribute):
        return False
    if any(x.name == "block_size" and x.i for x in graph.node[0].attribute):
        return False
    return graph.node[0].op_type != "Mod" or arrays(case.data_sets[0][0])[0].dtype.kind != "f"


def check_case(case, constant_inputs=()):
    ((inputs, outputs),) = case.data_sets
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    feeds = dict(zip([value.name for value in model.graph.input], arrays(inputs), strict=True))
    for name in feeds.keys() & constant_inputs:
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    for name, run in runners(rir.from_onnx(model)).items():
        for result, expected in zip(as_list(run(**feeds)), arrays(outputs), strict=True):
            place = f"{case.name}, {name}"
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape), place
            if expected.dtype.kind in "iub":
                np.testing.assert_array_equal(result, expected, place)
            else:
                np.testing.assert_allclose(
                    result.astype(float), expected.astype(float), case.rtol, case.atol, err_msg=place
                )


def test_every_resampling_case_is_run():
    assert len(resampling_cases()) == RESAMPLING_CASES


@pytest.mark.parametrize("number", range(RESAMPLING_CASES))
def test_resampling_op_with_every_operand_as_an_input(number):
    check_case(resampling_cases()[number])


@pytest.mark.parametrize("op", sorted(CONVERTERS.keys() - set(RESAMPLING_OPS)))
def test_glue_op(op):
    cases = list(filter(is_within_our_limits, cases_by_op()[op]))
    assert cases
    for case in cases:
        # The cases feed even the axes as inputs, though they set the rank.
        check_case(case, constant_inputs={"axes", "W"})

"""ONNX's own test of each operator."""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import resample_ir as rir
from resample_ir.frontend.onnx.importer import CONVERTERS
from resample_ir.frontend.onnx.tensors import TYPE_CODES
from tests.onnx_frontend.models import as_list
from tests.support import runners

RESIZE_CASES = 40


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


def resize_cases():
    return cases_by_op()["Resize"] + cases_by_op()["Upsample"]


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def is_within_our_limits(case):
    """The limits that docs/onnx.md states: our types, Mod on integers, and Pow with one exponent."""
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    if not types <= set(TYPE_CODES.values()):
        return False
    inputs = arrays(case.data_sets[0][0])
    match graph.node[0].op_type:
        case "Mod":
            return inputs[0].dtype.kind != "f"
        case "Pow":
            return inputs[1].size == 1
    return True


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


def test_every_resize_case_is_run():
    assert len(resize_cases()) == RESIZE_CASES


@pytest.mark.parametrize("number", range(RESIZE_CASES))
def test_resize_with_scales_sizes_and_roi_as_inputs(number):
    check_case(resize_cases()[number])


@pytest.mark.parametrize("op", sorted(CONVERTERS.keys() - {"Resize", "Upsample"}))
def test_glue_op(op):
    cases = list(filter(is_within_our_limits, cases_by_op()[op]))
    assert cases
    for case in cases:
        # The cases feed even these as inputs, though axes set the rank and an exponent the code.
        check_case(case, constant_inputs={"y"} if op == "Pow" else {"axes"})

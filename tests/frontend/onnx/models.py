"""Making small ONNX models, and holding them to another implementation's answer."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import resample_ir as rir
from resample_ir.tools.compare import compare
from tests.support.checks import runners


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def random_bytes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def f32(*values):
    return np.array(values, np.float32)


def i64(*values):
    return np.array(values, np.int64)


def parsed_model(text, opsets):
    imports = ", ".join(f'"{domain}" : {version}' for domain, version in opsets.items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")


def text_model(inputs, body, opset=19, outputs="y", **constants):
    """A model from ONNX's textual syntax, with untyped outputs."""
    model = parsed_model(f"case ({inputs}) => ({outputs}) {{ {body} }}", {"": opset})
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items())
    return model


def resize_model(x, opset=19, *, op="Resize", dims=None, roi=None, scales=None, sizes=None, **attributes):
    """One node on an input like `x`, with constants for its other inputs."""
    if "coord" in attributes:
        attributes["coordinate_transformation_mode"] = attributes.pop("coord")
    given = {"roi": roi, "scales": scales, "sizes": sizes} if opset >= 11 else {"scales": scales}
    names = [name if value is not None else "" for name, value in given.items()]
    element_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], **attributes)],
        "case",
        [helper.make_tensor_value_info("x", element_type, dims or x.shape)],
        [helper.make_tensor_value_info("y", element_type, None)],
        [numpy_helper.from_array(given[name], name) for name in names if name],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def node_model(op, feeds, opset=22, *, outputs=("y",), symbolic=False, **attributes):
    """One node on inputs like `feeds`. With `symbolic`, no length is known before the call."""
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if symbolic else x.shape
        )
        for name, x in feeds.items()
    ]
    node = helper.make_node(op, list(feeds), outputs, **attributes)
    graph = helper.make_graph([node], "case", inputs, list(map(helper.make_empty_tensor_value_info, outputs)))
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def reference(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, feeds)


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def check_graph(graph, calls, tolerance=0):
    """Each call is the inputs by name, and the list of results that they must give."""
    for name, run in runners(graph).items():
        for feeds, expected in calls:
            for result, wanted in zip(as_list(run(**feeds)), expected, strict=True):
                report = compare(result, np.asarray(wanted), tolerance)
                assert report, f"{name}: {report}"
                assert result.flags.c_contiguous, name


def check_model(model, oracle, *all_feeds, tolerance=0):
    graph = rir.from_onnx(model)
    check_graph(graph, [(feeds, oracle(model, feeds)) for feeds in all_feeds], tolerance)
    return graph


def refusal(function, *arguments, **named):
    with pytest.raises(rir.ResampleError) as caught:
        function(*arguments, **named)
    return str(caught.value)

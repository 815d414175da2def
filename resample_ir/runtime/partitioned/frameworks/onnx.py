"""Running externs in onnxruntime: a region is rebuilt as a model, whose one session serves all sizes."""

import ctypes
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
from onnx import GraphProto, ModelProto, defs, helper, numpy_helper

from resample_ir.frontend.onnx.contrib import EXTENSION_DOMAINS
from resample_ir.frontend.onnx.externs import as_node, opsets_of
from resample_ir.frontend.onnx.inference import LengthNames
from resample_ir.frontend.onnx.opaque import as_opaque
from resample_ir.frontend.onnx.operators import full_name, opset_imports
from resample_ir.frontend.onnx.schemas import OLDEST_OPSET
from resample_ir.frontend.onnx.subgraphs import nested_nodes
from resample_ir.ir.attributes import expressions, substituted
from resample_ir.ir.expr import Bindings, substitute
from resample_ir.ir.graph import Graph, Node, Value
from resample_ir.ir.ops.extern import Extern
from resample_ir.ir.ops.sources import Param
from resample_ir.ir.text.names import quote
from resample_ir.ir.types import Array, Opaque, format_shape
from resample_ir.runtime.partitioned.frameworks import RegionCall
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.recent import Recent

try:
    import onnxruntime  # type: ignore[import-untyped]
except ImportError:
    raise ResampleError("part of this model runs in onnxruntime; install the onnxruntime extra") from None

_MOST_SESSIONS = 4  # one for each set of params that calls replace
_all_sessions: WeakSet[Any] = WeakSet()


def _abandon_sessions() -> None:
    """Freeing one in a forked child, even at exit, would wait for ever for threads that the child lacks."""
    for session in _all_sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)


class OnnxHost:
    def __init__(self, region: Graph, threads: int) -> None:
        # onnxruntime starts all its threads at once, whether or not there is work for them.
        self._region, self._threads = region, min(threads, os.cpu_count() or 1)
        values = (*region.inputs, *(result for node in region.nodes for result in node.results))
        self._names = {value: f"v{number}" for number, value in enumerate(values)}
        self._params = {x.op.key: self._names[x.result] for x in region.nodes if isinstance(x.op, Param)}
        # The sources that vary with the sizes are fed. All others are initializers, which it can prepack.
        self._sized = [x for x in region.nodes if not isinstance(x.op, Extern) and list(expressions(x.op))]
        self._untyped = [self._names[x] for x in region.inputs if x.type == Opaque()]
        self._sessions: Recent[Any] = Recent(_MOST_SESSIONS)

    def prepare(self, bindings: Bindings) -> RegionCall:
        inputs = [self._names[value] for value in self._region.inputs]
        outputs = [self._names[value] for value in self._region.outputs]
        for node in self._region.nodes:
            _refuse_empty_filter(node, bindings)
        sizes = {}
        for node in self._sized:
            with located(node.place):
                sizes[self._names[node.result]] = substituted(node.op, bindings).results()[0]

        def call(arrays: Sequence[Any], params: Mapping[str, Array]) -> Sequence[Any]:
            replaced = {self._params[key]: array for key, array in params.items() if key in self._params}
            feeds = sizes | replaced | dict(zip(inputs, arrays, strict=True))
            session = self._session(frozenset(replaced), tuple(_type_of(feeds[x]) for x in self._untyped))
            try:
                results: list[Any] = session.run(outputs, {k: _dense(x) for k, x in feeds.items()})
            except Exception as error:  # its exceptions share no base class
                raise self._failure(error) from error
            for value, result in zip(self._region.outputs, results, strict=True):
                if not value.is_opaque and result.ndim != value.rank:
                    raise self._wrong_rank(value, result)
            return results

        return call

    def _session(self, replaced: frozenset[str], fed_types: tuple[Opaque, ...]) -> Any:
        key = (os.getpid(), replaced, fed_types)
        if (session := self._sessions.get(key)) is not None:
            return session
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = self._threads, 1
        options.log_severity_level = 4  # what fails is raised
        # Its threads spin between the nodes of a run, but sleep while our kernels have the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        model = self._model(replaced, dict(zip(self._untyped, fed_types, strict=True)))
        if any(entry.domain in EXTENSION_DOMAINS for entry in model.opset_import):
            options.register_custom_ops_library(_extensions_library())
        try:
            session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise self._failure(error) from error
        _all_sessions.add(session)
        return self._sessions.add(key, session)

    def _model(self, replaced: Collection[str], fed_types: Mapping[str, Opaque]) -> ModelProto:
        graph, names, lengths = GraphProto(name="region"), self._names, LengthNames()
        fed, outputs = {*self._region.inputs, *(node.result for node in self._sized)}, self._region.outputs
        stated: dict[str, int] = {}
        for node in self._region.nodes:
            if isinstance(node.op, Extern):
                with located(node.place):
                    operands, results = ([names[x] for x in xs] for xs in (node.operands, node.results))
                    graph.node.append(as_node(node.op, operands, results))
                    stated |= opsets_of(node.op)
                graph.node[-1].name = f"{node.origin.name}#{len(graph.node)}"  # unique, as it demands
            elif names[node.result] in replaced:
                fed.add(node.result)
            elif node.result not in fed:
                graph.initializer.append(numpy_helper.from_array(node.op.results()[0], names[node.result]))
        # Its optimizer needs ranks and channel counts, which it could not infer from a shape that is fed.
        for value, name in names.items():
            if value in fed:
                graph.input.append(lengths.declaration(name, fed_types.get(name, value.type)))
            elif not value.is_opaque:
                (graph.output if value in outputs else graph.value_info).append(
                    lengths.declaration(name, value.type)
                )
            elif value in outputs:
                graph.output.add(name=name)
        opsets = opset_imports(stated | {"": self._opset(graph)})
        version = max(helper.find_min_ir_version_for(opsets, ignore_unknown=True), 4)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version)

    def _opset(self, graph: GraphProto) -> int:
        """The oldest in which every op means the same, since onnxruntime lags behind onnx."""
        stated = (opsets_of(x.op)[""] for x in self._region.nodes if isinstance(x.op, Extern))
        ops = {
            (full_name(x), opset)
            for node, opset in zip(graph.node, stated, strict=True)
            for x in nested_nodes([node])
        }
        forms = {
            (name, defs.get_schema(name, opset).since_version) for name, opset in ops if defs.has(name, opset)
        }
        opset = max([OLDEST_OPSET, *(since for _, since in forms)])
        for name, since in forms:
            if defs.get_schema(name, opset).since_version != since:
                raise ResampleError(
                    f"{name} of opset {since} cannot run beside ops of opset {opset}; use one opset"
                )
        return opset

    def _wrong_rank(self, value: Value, result: Array) -> ResampleError:
        (node,) = (node for node in self._region.nodes if value in node.results)
        return ResampleError(
            f"{node.place}: expected rank {value.rank}, got shape {format_shape(result.shape)}"
        )

    def _failure(self, error: Exception) -> ResampleError:
        cause = " ".join(str(error).split())
        return ResampleError(f"part of {quote(self._region.name)} failed in onnxruntime: {cause}")


def _refuse_empty_filter(node: Node, bindings: Bindings) -> None:
    """onnxruntime would never return."""
    if isinstance(node.op, Extern) and node.op.operator == "Conv":
        lengths = (length for weights in node.operands[1:2] for length in weights.shape[2:])
        if any(substitute(length, bindings) == 0 for length in lengths):
            raise ResampleError(f"{node.place}: the filter has an axis of length 0")


def _extensions_library() -> str:
    try:
        import onnxruntime_extensions  # type: ignore[import-not-found]
    except ImportError:
        raise ResampleError("this model has ops of the package onnxruntime-extensions; install it") from None
    return str(onnxruntime_extensions.get_library_path())


def _type_of(value: Any) -> Opaque:
    """For what an op without a schema has made in an earlier region."""
    if isinstance(value, np.ndarray):
        return as_opaque(helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), None))
    if isinstance(value, list) and value:
        return Opaque(spelling=f"seq({_type_of(value[0]).spelling})")
    raise ResampleError("a value that passes between two regions has no known type; declare it in value_info")


def _dense(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_dense, value))
    is_scattered = isinstance(value, np.ndarray) and not (value.flags.c_contiguous and value.flags.aligned)
    return np.array(value, order="C") if is_scattered else value

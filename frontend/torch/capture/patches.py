"""Every change that we make to PyTorch's private tables, and the means of any to one of its classes.

Each lasts for one block, and is then undone. They bear on the whole process, so a caller holds
`export.one_at_a_time`.
`tests/frontend/torch/test_private_names.py` names the releases of torch whose tables these are.
"""

import contextlib
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from operator import setitem
from typing import Any

import torch
from torch import _meta_registrations
from torch._C import DispatchKey
from torch._decomp import decomposition_table
from torch._library.fake_impl import FakeImplCtx

from resample_ir.frontend.torch.aten import table as converter_table
from resample_ir.frontend.torch.capture import shape_rules
from resample_ir.frontend.torch.capture.places import is_models, stack_from


@contextlib.contextmanager
def attribute_replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


def transforms_as_in_eager() -> contextlib.AbstractContextManager[None]:
    """torchvision's transforms ask whether they are being compiled, and then round some sizes differently."""
    is_compiling = torch.compiler.is_compiling

    def answer() -> bool:
        asker = str(sys._getframe(1).f_globals.get("__name__"))
        return is_compiling() and not asker.startswith("torchvision.transforms.")

    return attribute_replaced(torch.compiler, "is_compiling", answer)


def models_frames_recorded() -> contextlib.AbstractContextManager[None]:
    """Export's stack traces hold only methods named `forward`, so a plain function would have no lines."""

    def frames(*_: Any) -> traceback.StackSummary:
        stack = reversed(stack_from(sys._getframe()))
        return traceback.StackSummary.extract((frame, line) for frame, line in stack if is_models(frame))

    return attribute_replaced(torch.fx.proxy.TracerBase, "_filter_traceback_frames", frames)


@contextlib.contextmanager
def symbolic_shape_rules() -> Iterator[None]:
    with contextlib.ExitStack() as restore:

        def override(table: dict[Any, Any], key: Any, rule: Any) -> None:
            restore.callback(
                partial(setitem, table, key, table[key]) if key in table else partial(table.pop, key)
            )
            table[key] = rule

        def override_kernel(op: Any, key: DispatchKey, rule: Any) -> None:
            op._dispatch_cache.clear()
            restore.callback(op._dispatch_cache.clear)
            override(op.py_kernels, key, rule)

        for op, rule in shape_rules.RULES.items():
            override(decomposition_table, op, rule)  # for symbolic sizes
            override_kernel(op, DispatchKey.Meta, rule)  # for fixed ones
        override_kernel(
            torch.ops.aten.max_pool1d.default, DispatchKey.CompositeImplicitAutograd, shape_rules.max_pool1d
        )
        override(vars(_meta_registrations), "pooling_output_shape_pad_lr", shape_rules.pooled_length)
        # This takes a length to be at least 2, and export would assert that of torchvision's `nms`.
        restore.enter_context(
            attribute_replaced(FakeImplCtx, "create_unbacked_symint", FakeImplCtx.new_dynamic_size)
        )
        yield


@contextlib.contextmanager
def upsampling_kept() -> Iterator[None]:
    """Set aside the Python kernels that break up the default overloads, whatever the table says."""
    keys = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
    names = (name for name in dir(torch._C._nn) if "upsample_" in name)
    saved = {op: dict(op.py_kernels) for op in (getattr(torch.ops.aten, name).default for name in names)}
    # torch lists the ops that have such kernels once for the whole process, and trusts that list.
    composite = torch._export.utils._collect_all_valid_cia_ops_for_aten_namespace()
    listed = composite & saved.keys()
    composite -= listed
    for op in saved:
        for key in keys:
            op.py_kernels.pop(key, None)
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        composite |= listed
        for op, kernels in saved.items():
            op.py_kernels.update(kernels)
            op._dispatch_cache.clear()


def only_relevant_composites(
    program: torch.export.ExportedProgram,
) -> contextlib.AbstractContextManager[None]:
    """To keep composite operators whole, torch finds and patches some 500, which takes longer than the trace.

    It need only keep those in the program, and those with converters, which breaking up another may give.
    """

    def relevant() -> set[Any]:
        modules = (x for x in program.graph_module.modules() if isinstance(x, torch.fx.GraphModule))
        targets = {node.target for module in modules for node in module.graph.nodes}
        used = (op for op in targets if isinstance(op, torch._ops.OpOverload))
        in_aten = torch._export.utils._collect_all_valid_cia_ops_for_aten_namespace()
        return {
            *filter(torch._export.utils._is_preservable_cia_op, used),
            *(op for op in in_aten if converter_table.is_supported(str(op))),
        }

    return attribute_replaced(torch.export.exported_program, "_collect_all_valid_cia_ops", relevant)

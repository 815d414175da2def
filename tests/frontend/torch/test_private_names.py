"""The private names of PyTorch that we rely on. A new release may drop any of them without notice."""

import ast
import pkgutil
import re
from operator import attrgetter

import pytest
import torch
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from resample_ir.frontend.torch.capture.roundings import ROUNDING_METHODS
from tests.support.checks import ROOT

KNOWN_RELEASES = ("2.13", "2.14")

# The source reaches these through a variable or a string, where a search of it cannot tell whose they are.
MEMBERS = {
    "torch": (
        lambda: torch,
        "_C._autograd._pop_saved_tensors_default_hooks _C._autograd._push_saved_tensors_default_hooks "
        "_C._autograd._top_saved_tensors_default_hooks _C._len_torch_dispatch_stack "
        "_C._len_torch_function_stack _C.DispatchKey.Autograd _C.DispatchKey.CompositeImplicitAutograd "
        "_C.DispatchKey.Meta _meta_registrations.pooling_output_shape_pad_lr "
        "autograd.forward_ad._current_level _refs._reshape_view_helper "
        "fx.proxy.TracerBase._filter_traceback_frames "
        "export.exported_program._collect_all_valid_cia_ops",
    ),
    "a symbolic number": (lambda: SymNode, " ".join(ROUNDING_METHODS)),
    "a shape environment": (ShapeEnv, "_get_sloc produce_guards_verbose var_to_range_sloc var_to_sources"),
    "an operator": (lambda: torch.ops.aten.add.Tensor, "_dispatch_cache _op _opname _schema py_kernels"),
    "a tensor": (lambda: torch.zeros(1), "_version"),
    "a layer": (
        torch.nn.Module,
        "_buffers _forward_hooks _forward_pre_hooks _get_backward_hooks _get_backward_pre_hooks _modules "
        "_parameters",
    ),
    "a graph module": (lambda: torch.fx.symbolic_trace(torch.nn.ReLU()), "_code _graph"),
    "an exported program": (lambda: torch.export.export(torch.nn.ReLU(), (torch.zeros(2),)), "_guards_code"),
}


def spelled_out():
    """Each private name that the source writes in full, from `torch` on, with a file that does."""
    found = {}
    for folder in ("frontend", "resample_ir"):
        for path in (ROOT / folder).rglob("*.py"):
            text = path.read_text(encoding="utf-8")
            for node in ast.walk(ast.parse(text)) if "torch" in text else ():
                for name in dotted_names(node):
                    if re.fullmatch(r"torch(\.\w+)+", name) and re.search(r"\._[^_]", name):
                        found[name] = path.relative_to(ROOT)
    return found


def dotted_names(node):
    match node:
        case ast.ImportFrom():
            return [f"{node.module}.{alias.name}" for alias in node.names]
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.Attribute():
            return [ast.unparse(node)]
    return []


def lacks(find, name):
    try:
        find(name)
    except (AttributeError, ImportError):
        return True
    return False


def complaint(gone):
    known = " and ".join(KNOWN_RELEASES)
    return f"torch {torch.__version__} lacks {', '.join(gone)}; resample_ir was written for torch {known}"


def test_the_release_of_torch_is_known():
    release = ".".join(torch.__version__.split(".")[:2])
    assert release in KNOWN_RELEASES, (
        f"torch {release} is new: check frontend/torch/capture/patches.py and its callers against it, "
        "run tests/frontend/torch, and add it to KNOWN_RELEASES"
    )


def test_each_private_name_in_the_source_exists():
    names = spelled_out()
    assert "torch._decomp.decomposition_table" in names
    gone = [f"{name} (used in {path})" for name, path in names.items() if lacks(pkgutil.resolve_name, name)]
    assert not gone, complaint(gone)


@pytest.mark.parametrize("owner", MEMBERS)
def test_each_private_member_exists(owner):
    make, names = MEMBERS[owner]
    example = make()
    gone = [f"{name} of {owner}" for name in names.split() if lacks(lambda x: attrgetter(x)(example), name)]
    assert not gone, complaint(gone)


def test_a_name_that_is_gone_is_reported_with_its_file(monkeypatch):
    monkeypatch.delattr("torch._export.utils._collect_all_valid_cia_ops_for_aten_namespace")
    with pytest.raises(AssertionError, match=r"lacks torch\S+_aten_namespace \(used in \S+/patches\.py\)"):
        test_each_private_name_in_the_source_exists()

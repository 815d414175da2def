"""A graph as an object file and a C header, for programs that have no Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from resample_ir.backends.llvm.export.header import header_text
from resample_ir.backends.llvm.export.interface import symbol_prefix
from resample_ir.backends.llvm.export.linking import object_code
from resample_ir.ir.graph import Graph
from resample_ir.runtime.c_export.pinning import exported
from resample_ir.support.errors import ResampleError
from resample_ir.support.files import write_atomically


def export_object(
    graph: Graph, path: Path, arch: str | None, threads: int | None, shapes: Mapping[str, Any]
) -> Path:
    """Write the object file `path` and, beside it, the header whose path is the result.

    `shapes` is that of `Module.dump`. If it leaves a size open, the object takes that from each call. The
    file's stem names the functions: `m.o` has `rir_m_create`, `rir_m_run` and `rir_m_destroy`.
    """
    if path.suffix.lower() != ".o":
        raise ResampleError(f"{path}: the name of an object file must end in .o")
    export, prefix = exported(graph, arch, threads, shapes), symbol_prefix(path.stem)
    header = path.with_suffix(".h")
    write_atomically({path: object_code(export, prefix), header: header_text(export, prefix).encode()})
    return header

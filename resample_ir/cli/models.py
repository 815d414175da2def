"""A model file, with the options to compile it with."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from resample_ir.api import graphs as api
from resample_ir.backends.llvm.core.jit import is_foreign
from resample_ir.cli import terminal
from resample_ir.frontend.files import read_model_bytes
from resample_ir.frontend.saved import read_saved
from resample_ir.ir.graph import Graph
from resample_ir.ir.ops.extern import has_externs
from resample_ir.runtime.module import Module
from resample_ir.support.errors import located


@dataclass(frozen=True)
class Model:
    path: Path
    graph: Graph
    target: str = "cpu"
    arch: str | None = None
    threads: int | None = None
    strict: bool = False

    def compile(self, part: Graph | None = None) -> Module:
        """The whole model, or a `part` of it with the same options."""
        with terminal.without_library_log():
            module = api.compile(part or self.graph, self.target, self.arch, self.threads, self.strict)
        if part is None and has_externs(self.graph):
            terminal.tell("note", str(module))
        return module


def open_model(
    path: Path,
    target: str | None = None,
    arch: str | None = None,
    threads: int | None = None,
    strict: bool | None = None,
    *,
    to_run: bool = False,
) -> Model:
    """An option that is None is the one in the file, if that is a saved module."""
    if path.suffix.lower() != ".rirm":
        return Model(path, api.load(path), "cpu" if target is None else target, arch, threads, bool(strict))
    with located(str(path)):
        saved = read_saved(read_model_bytes(path))
        if target not in (None, saved.target):  # these two mean nothing to another target
            saved = replace(saved, arch=None, threads=None)
        if to_run and arch is None and saved.target == "cpu" and is_foreign(saved.arch):
            terminal.tell(
                "warning", f"{path}: compiling for this processor, which cannot run {saved.arch} code"
            )
            saved = replace(saved, arch=None)
    given: dict[str, Any] = {"target": target, "arch": arch, "threads": threads, "strict": strict}
    model = Model(path, saved.graph, saved.target, saved.arch, saved.threads, saved.strict)
    return replace(model, **{key: option for key, option in given.items() if option is not None})

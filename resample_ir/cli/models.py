"""From a model file and the options on a command line to a model."""

from dataclasses import replace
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
from resample_ir.tools.models import Model


class _AnnouncedModel(Model):
    """It says on standard error how it is split, in place of the library's log."""

    def compile(self, part: Graph | None = None) -> Module:
        with terminal.without_library_log():
            module = super().compile(part)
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
        return _AnnouncedModel(
            path, api.load(path), "cpu" if target is None else target, arch, threads, bool(strict)
        )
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
    model = _AnnouncedModel(path, saved.graph, saved.target, saved.arch, saved.threads, saved.strict)
    return replace(model, **{key: option for key, option in given.items() if option is not None})

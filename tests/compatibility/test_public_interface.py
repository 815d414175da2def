"""What has been released. A change here that a documented program can notice needs a step in CHANGELOG.md."""

import inspect
import tomllib
from operator import attrgetter

import pytest
import typer

import resample_ir as rir
import resample_ir.onnx_backend
from resample_ir.cli import app
from resample_ir.support import limits
from tests.support.checks import ROOT

CLASSES = ["Graph", "Module", "ResampleError"]
FUNCTIONS = {
    "compile": "(graph, target='cpu', arch=None, threads=None, strict=False)",
    "evaluate": "(graph, /, *inputs, **named_inputs)",
    "from_onnx": "(model_proto)",
    "from_torch": "(model, example_inputs=None, dynamic_shapes=None)",
    "jit": "(function=None, threads=None)",
    "load": "(path)",
    "load_module": "(path)",
    "parse": "(text)",
    "resize": "(x, size=None, *, scale=None, box=None, axes=None, mode=None, like=None, "
    "antialias=None, align_corners=None, size_rule=None, alpha=None, out=None, threads=None)",
    "vjp": "(graph)",
    "warp": "(x, matrix=None, *, flow=None, grid=None, size=None, axes=None, mode='linear', "
    "padding='constant', fill=0, out=None, threads=None)",
    "yuv_to_rgb": "(y, u, v, matrix='bt601', full_range=False, *, out=None, threads=None)",
}
MEMBERS = {
    "Module.__call__": "(self, /, *inputs, out=None, **named_inputs)",
    "Module.dump": "(self, stage, shapes=None)",
    "Module.map": "(self, /, *inputs, out=None, **named_inputs)",
    "Module.save": "(self, path)",
    "onnx_backend.is_compatible": "(model, device='CPU', **kwargs)",
    "onnx_backend.prepare": "(model, device='CPU', **kwargs)",
    "onnx_backend.run_model": "(model, inputs, device='CPU', **kwargs)",
    "onnx_backend.run_node": "(node, inputs, device='CPU', outputs_info=None, **kwargs)",
    "onnx_backend.supports_device": "(device)",
}
PROPERTIES = ["graph", "kernels", "stages"]
# The arguments in order, then the flags. Brackets mark an optional argument, and "!" a required flag.
_TARGET = "--target --arch --threads"
COMMANDS = {
    "run": f"path [inputs...] --output/-o! --format --overwrite --clip --white --value {_TARGET} "
    "--strict/--no-strict",
    "verify": f"path [inputs...] --shape --value --white --against --diff {_TARGET} --strict/--no-strict",
    "bench": f"path [inputs...] --shape --value --white --against --seconds --json {_TARGET}",
    "dump": f"path --stage --output/-o --html --overwrite --grad --shape --value {_TARGET} "
    "--strict/--no-strict",
    "convert": "path --output/-o!",
    "compile": f"path --output/-o! --overwrite --shape --value {_TARGET} --strict/--no-strict",
    "identify": "before after",
    "opt": f"path --pass! --output/-o --shape --value {_TARGET}",
}
LIMITS = (
    "RANK NODES NESTING FILE_BYTES EXPANSION TENSOR_BYTES TABLE_TAPS EXPRESSION_DEPTH EXPRESSION_TERMS "
    "IMAGE_PIXELS"
)


def test_the_public_names():
    assert sorted(rir.__all__) == sorted([*CLASSES, *FUNCTIONS])
    methods = [name.removeprefix("Module.") for name in MEMBERS if name.startswith("Module.")]
    public = [name for name in dir(rir.Module) if name == "__call__" or not name.startswith("_")]
    assert public == sorted([*methods, *PROPERTIES])


@pytest.mark.parametrize(("name", "expected"), (FUNCTIONS | MEMBERS).items())
def test_the_arguments(name, expected):
    parameters = inspect.signature(attrgetter(name)(rir)).parameters.values()
    assert str(inspect.Signature([x.replace(annotation=x.empty) for x in parameters])) == expected


def usage(command):
    arguments, flags = [], []
    for x in command.params:
        if x.param_type_name == "argument":
            arguments.append(x.name if x.required else f"[{x.name}{'...' * (x.nargs < 0)}]")
        else:
            flags.append("/".join([*x.opts, *x.secondary_opts]) + "!" * x.required)
    return " ".join([*arguments, *flags])


def test_the_commands_and_their_flags():
    group = typer.main.get_command(app)
    assert usage(group) == "--version"
    assert {name: usage(command) for name, command in group.commands.items()} == COMMANDS


def test_the_entry_points_and_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert list(project["scripts"]) == ["resample-ir"]
    assert list(project["entry-points"]["torch_dynamo_backends"]) == ["resample_ir"]
    assert {"torch", "onnxruntime", "cuda"} <= set(project["optional-dependencies"])


def test_the_environment_variables():
    variables = {x.variable for x in vars(limits).values() if isinstance(x, limits.Limit)}
    assert variables == {f"RESAMPLE_IR_MAX_{name}" for name in LIMITS.split()}

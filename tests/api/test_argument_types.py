"""A wrong type of argument to a public function is refused like any other bad input."""

import io

import pytest

import resample_ir as rir

TEXT = "rir 1 import\ngraph f(%x: f32[n]) {\n  return %x\n}\n"
GRAPH = rir.parse(TEXT)
MODULE = rir.compile(GRAPH)
TAKING_A_PATH = [rir.load, rir.load_module, MODULE.save]


@pytest.mark.parametrize("function", TAKING_A_PATH)
@pytest.mark.parametrize(
    "path", [None, 3, b"m.rirm", io.BytesIO(), GRAPH, "m\0.rirm"], ids=lambda x: type(x).__name__
)
def test_a_path(function, path):
    with pytest.raises(rir.ResampleError, match="a path"):
        function(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rir.parse(TEXT.encode()), "expected IR text as a str, not bytes"),
        (lambda: rir.parse(GRAPH), "expected IR text as a str, not Graph"),
        (lambda: rir.compile(TEXT), "expected a Graph, not str"),
        (lambda: rir.compile(GRAPH, ["cpu"]), "there is no target"),
        (lambda: rir.compile(GRAPH, arch=["x86-64-v3"]), "arch must be a str"),
        (lambda: rir.compile(GRAPH, "cuda", arch=90), "arch must be a str"),
        (lambda: rir.compile(GRAPH, threads="2"), "threads must be a whole number"),
        (lambda: rir.compile(GRAPH, strict="no"), "strict must be True or False"),
        (lambda: MODULE.dump(["fuse"]), "has no stage"),
        (lambda: MODULE.dump("tile", [(3,)]), "shapes must be a dict"),
        (lambda: MODULE.dump("tile", {"x": 3}), '"x"'),
        (lambda: MODULE.dump("tile", {"x": ("3",)}), '"x"'),
        (lambda: MODULE.dump("tile", {0: (3,)}), "no input"),
    ],
)
def test_any_other(call, message):
    with pytest.raises(rir.ResampleError, match=message):
        call()

"""`run` on arrays, and how its output is written."""

import errno
from pathlib import Path

import numpy as np
import pytest

from tests.cli.command import fail, succeed, write_model

A, B = np.float32([5, 7]), np.float32([1, 3])


@pytest.fixture(autouse=True)
def _files(_in_an_empty_folder):
    write_model("%a: f32[n], %b: f32[n]", "%0 = sub %a, %b : f32[n]", "return %0")
    for name, array in {"a": A, "b": B, "k=1": B, "swapped": B.astype(">f4"), "wide": np.float64(B)}.items():
        np.save(name, array)
    np.save("pickled.npy", np.array([None, None]))
    np.savez("pickled.npz", b=np.array([None, None]))
    np.savez("both.npz", b=B, a=A)
    np.savez_compressed("just_a.npz", a=A)
    np.savez("unnamed.npz", B)
    for name in ("b.npy", "both.npz"):
        Path(f"cut_{name}").write_bytes(Path(name).read_bytes()[:-4])


@pytest.mark.parametrize(
    "inputs",
    [
        "a.npy b.npy",
        "b=b.npy a=a.npy",
        "b.npy a=a.npy",
        "both.npz",
        "b.npy just_a.npz",
        "a=both.npz b=unnamed.npz",
        "a.npy k=1.npy",
        "a.npy b=k=1.npy",
        "a.npy swapped.npy",
        "b.npy --value a=5,7",
        "a.npy b.npy --threads 2 --target cpu",
    ],
)
def test_ways_to_give_inputs(inputs):
    assert succeed(f"run m.rir {inputs} -o out.npy") == ""
    result = np.load("out.npy")
    assert (result.dtype, result.tolist()) == (np.float32, [4, 4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.npy -o y.npy", 'input "b" is missing; the model takes "a": f32[n], "b": f32[n]'),
        ("a.npy b.npy b.npy -o y.npy", "b.npy: no input is left for this file"),
        ("both.npz a=a.npy -o y.npy", 'input "a" is given twice'),
        ("a.npy c=b.npy -o y.npy", '"c=b.npy" names neither a file nor an input'),
        ("a.npy unnamed.npz -o y.npy", 'its array "arr_0" is not an input'),
        ("a.npy wide.npy -o y.npy", 'input "b": expected f32[n] with n = 2, got f64[2]'),
        ("a.npy absent.npy -o b.npy", "absent.npy: No such file"),
        ("a.npy pickled.npy -o y.npy", "pickled.npy: cannot read it as NumPy data"),
        ("a.npy pickled.npz -o y.npy", "pickled.npz: cannot read it as NumPy data"),
        ("a.npy cut_b.npy -o y.npy", "cut_b.npy: cannot read it as NumPy data"),
        ("cut_both.npz -o y.npy", "cut_both.npz: cannot read it as NumPy data"),
        ("a.npy m.rir -o y.npy", "m.rir: it is not .npy, .npz or an image"),
        ("a.npy b.npy -o y.txt", "must end in one of .npy, .npz, .png"),
        ("a.npy b.npy -o y.png", "shape [2], which is not one image"),
        ("a.npy b=b.npy -o b.npy", "would overwrite b.npy"),
    ],
)
def test_refusals(arguments, message):
    assert message in fail(f"run m.rir {arguments}")


@pytest.mark.parametrize(
    ("outputs", "names"),
    [('%a as "file", %0 as "a/b"', ["file", "a/b"]), ("%a, %0", ["output_0", "output_1"])],
)
def test_several_outputs_go_to_an_archive(outputs, names):
    write_model("%a: f32[n]", "%0 = neg %a : f32[n]", f"return {outputs}")
    assert "the model has 2 outputs" in fail("run m.rir a.npy -o y.npy")
    succeed("run m.rir a.npy -o y.npz")
    with np.load("y.npz") as archive:
        assert [(name, x.tolist()) for name, x in archive.items()] == [
            (names[0], [5, 7]),
            (names[1], [-5, -7]),
        ]


def test_bf16_is_f32_in_files():
    write_model("%a: bf16[n]", "%0 = neg %a : bf16[n]", "return %0")
    succeed("run m.rir a.npy -o y.npy")
    assert np.load("y.npy").tobytes() == (-A).tobytes()


def test_a_large_integer_value_is_exact():
    write_model("%k: i64[]", "%0 = neg %k : i64[]", "return %0")
    succeed(f"run m.rir --value k={2**62 + 1} -o y.npy")
    assert np.load("y.npy").item() == -(2**62) - 1


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_not_overwritten_under_another_name(link):
    link(Path("y.npy"), "a.npy")
    assert "would overwrite a.npy" in fail("run m.rir a.npy b.npy -o y.npy")


def test_an_old_output_keeps_its_permissions_and_its_links():
    Path("wide.npy").chmod(0o600)
    Path("y.npy").symlink_to("wide.npy")
    succeed("run m.rir a.npy b.npy -o y.npy")
    assert np.load("wide.npy").tolist() == [4, 4]
    assert Path("wide.npy").stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_output(monkeypatch):
    write_bytes = Path.write_bytes

    def write_half(path, data):
        write_bytes(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert "wide.npy: cannot write it: No space left" in fail("run m.rir a.npy b.npy -o wide.npy")

"""Pairs of models whose results differ by more than rounding, in ways that a tolerance could hide."""

from typing import NamedTuple

import numpy as np
import onnxruntime

from tests.cli.command import write_onnx

DIFFERS, INCONCLUSIVE = 3, 4
NOISE = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
WITH_AN_OUTLIER = np.where(np.arange(NOISE.size).reshape(NOISE.shape) == 0, np.float32(1e9), NOISE)
CONSTANTS = """float[4] half_more = {1, 1, 1.5, 1.5}, float[4] twice = {1, 1, 2, 2},
    float[4] odd = {1, 1, 1.7, 2.3}, int64[4] sizes = {1, 3, 160, 48}, float[4] fifth_more = {1, 1, 1.2, 1.2},
    int64[1] one = {1}, int64[1] end = {3},
    float half = {0.5}, float big = {1e5}, float hair = {1e-7}, float zero = {0},
    float[2, 3, 1, 1] weights = {1, 2, -1, 0.5, -2, 1}"""
LINEAR = 'Resize <mode = "linear">'
# Each sample is halfway between two pixels, and float32 holds it exactly.
TIES = np.stack(np.meshgrid(*[(np.arange(32) * 2 + 1) / 32 - 1] * 2), -1)
CONSTANTS += f", float[1, 32, 32, 2] ties = {{{', '.join(map(str, TIES.ravel()))}}}"


class Pair(NamedTuple):
    body: str
    old: str
    new: str  # which the other model has in place of `old`
    status: int
    x: np.ndarray = NOISE
    result: str = "float"
    agrees_with_itself: bool = True


def _tie_rules(lengths, old, new, coordinates="half_pixel"):
    attributes = f'nearest_mode = "{old}", coordinate_transformation_mode = "{coordinates}"'
    return Pair(f"y = Resize <{attributes}> (x, , {lengths})", f'"{old}"', f'"{new}"', DIFFERS)


LOOKALIKES = {
    "ties at a scale": _tie_rules("half_more", "round_prefer_floor", "round_prefer_ceil"),
    "ties at sizes": _tie_rules(", sizes", "round_prefer_ceil", "round_prefer_floor"),
    "ties at an inexact scale": _tie_rules(
        "fifth_more", "round_prefer_floor", "round_prefer_ceil", "asymmetric"
    ),
    "ties of a grid": Pair(
        'g = Add (ties, zero) y = GridSample <mode = "nearest"> (x, g)', "zero", "hair", DIFFERS
    ),
    "ties of an argmax": Pair(
        f"a = {LINEAR} (x, , odd) y = ArgMax <axis = 1> (a)",
        "axis = 1",
        "axis = 1, select_last_index = 1",
        INCONCLUSIVE,
        NOISE[:, [0, 0, 1]],
        "int64",
    ),
    "exact halves": Pair(
        f"a = {LINEAR} (x, , twice) b = Add (a, half) y = Floor (b)",
        "Floor (b)",
        "Round (a)",
        DIFFERS,
        np.floor(NOISE * 255),
    ),
    "an offset": Pair(
        f"a = Add (x, big) y = {LINEAR} (a, , odd)",
        "linear",
        "nearest",
        INCONCLUSIVE,
        agrees_with_itself=False,
    ),
    "an outlier": Pair(
        'a = Resize <mode = "cubic", cubic_coeff_a = -0.75> (x, , odd) y = Slice (a, one, end, one)',
        "-0.75",
        "-0.5",
        INCONCLUSIVE,
        WITH_AN_OUTLIER,
    ),
    "a mask of bytes": Pair(
        f"y = {LINEAR} (x, , odd)", "linear", "nearest", INCONCLUSIVE, np.uint8(NOISE < 0.5), "uint8", False
    ),
    "a split model": Pair(
        f"a = Add (x, big) b = {LINEAR} (a, , odd) c = Sub (b, big) y = Conv (c, weights)",
        "linear",
        "nearest",
        INCONCLUSIVE,
        agrees_with_itself=False,
    ),
}
_NAN = f"a = {LINEAR} (x, , odd) b = Neg (a) c = Sqrt (b)"
VOID = {
    "NaN": ("float", f"{_NAN} y = Identity (c)"),
    "infinity": ("float", "a = Div (x, zero) y = Resize (a, , twice)"),
    "a cast": ("int32", f"{_NAN} y = Cast <to = 6> (c)"),
    "a comparison": ("bool", f"{_NAN} d = Less (c, half) y = Not (d)"),
    "an argmax": ("int64", f"{_NAN} d = ArgMax <axis = 1> (c) y = Transpose (d)"),
}


def write_lookalikes(name):
    """Writes m.onnx, other.onnx and x.npy, and gives the exit status that `verify` must have for the pair."""
    pair, answers = LOOKALIKES[name], []
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3  # each model leaves most of the constants unused
    source = "uint8" if pair.x.dtype == np.uint8 else "float"
    for path, body in {"m.onnx": pair.body, "other.onnx": pair.body.replace(pair.old, pair.new)}.items():
        write_onnx(path, f"{source}[1, 3, 64, 64] x", f"{pair.result}[n, c, h, w] y", body, CONSTANTS)
        answers += onnxruntime.InferenceSession(path, quiet).run(None, {"x": np.ascontiguousarray(pair.x)})
    assert np.mean(answers[0] != answers[1]) > 0.02
    np.save("x.npy", pair.x)
    return pair.status


def write_void(name):
    result, body = VOID[name]
    write_onnx("m.onnx", "float[1, 3, 9, 11] x", f"{result}[n, c, h, w] y", body, CONSTANTS)

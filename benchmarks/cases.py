"""The cases of the sweep. A description says all there is to a case, so it can also be written by hand.

model, inputs = case("bicubic u8 nhwc 1x3x480x641 to 224x224").build()
model, inputs = case("max_pool f32 nchw 2x64x56x57 by k3s2p1").build()  # window, stride and padding
model, inputs = case(17, seed=0).build()
"""

import math
import re
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import torch

from benchmarks.checks import Rule
from benchmarks.models import AffineWarp, AveragePool, FlowWarp, InFloat32, MaxPool, Resize, Size
from benchmarks.workloads import Workload, random_bytes, random_matrices, smooth_flow

RESIZES = ("nearest", "bilinear", "bicubic", "bilinear_aa", "bicubic_aa", "area")
POOLS = ("avg_pool", "max_pool")
WARPS = ("affine_warp", "flow_warp")
OPS = (*RESIZES, *POOLS, *WARPS)
DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "u8": torch.uint8,
    "f64": torch.float64,
}
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

_DTYPE_WEIGHTS = (4, 1, 1, 3, 1)
_CHANNELS = (1, 3, 3, 4, 21, 64)
_BATCHES = (1, 1, 1, 2, 4, 8)
_ROUND_SCALES = (1 / 16, 1 / 8, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1.5, 2, 3, 4, 8)
_SHORTEST, _LONGEST = 16, 1500
_MOST_ELEMENTS = 3 * _LONGEST**2  # of the input, and of the output

_DESCRIPTION = re.compile(
    rf"({'|'.join(OPS)}) ({'|'.join(DTYPES)}) ({'|'.join(LAYOUTS)}) ((?:\d+x){{3}}\d+)"
    r"(?: to (\d+x\d+)| by k(\d+)s(\d+)p(\d+))?"
)


class Window(NamedTuple):
    length: int
    stride: int
    padding: int


_WINDOWS = [
    *(Window(length, length, 0) for length in (2, 2, 3, 4, 8, 16)),
    *(
        Window(length, stride, length // 2)
        for length, stride in ((3, 1), (3, 2), (3, 2), (5, 1), (5, 2), (7, 4))
    ),
    Window(3, 2, 0),
]


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    layout: str
    shape: Size  # NCHW, whatever the layout
    size: Size | None = None  # of the output of a resize or an affine warp
    window: Window | None = None  # of a pool

    def __str__(self) -> str:
        size = f" to {'x'.join(map(str, self.size))}" if self.size else ""
        window = " by k{}s{}p{}".format(*self.window) if self.window else ""
        return f"{self.op} {self.dtype} {self.layout} {'x'.join(map(str, self.shape))}{size}{window}"

    @property
    def in_float32(self) -> bool:
        """Whether eager has no kernel for this type or, for a warp, would hold coordinates in it."""
        if self.dtype == "u8":
            return self.op in ("area", "avg_pool", *WARPS)
        return self.dtype in ("f16", "bf16") and self.op in ("bilinear_aa", "bicubic_aa", *WARPS)

    @property
    def rule(self) -> Rule:
        # A float that is rounded to a byte can land on either side of a half, as a computed coordinate can.
        rounded = self.in_float32 and self.dtype == "u8"
        return Rule(
            exact=self.op in ("nearest", "max_pool"), computed_coordinates=self.op in WARPS or rounded
        )

    def build(self) -> Workload:
        """The model and its inputs, which are the same every time."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            x = random_bytes(*self.shape) if self.dtype == "u8" else torch.randn(self.shape)
            model, others = self._op()
        x = x.to(DTYPES[self.dtype]).contiguous(memory_format=LAYOUTS[self.layout])
        return InFloat32(model) if self.in_float32 else model, (x, *others)

    def _op(self) -> Workload:
        """The op, and its inputs after the image."""
        batch, _, height, width = self.shape
        coordinates = torch.float64 if self.dtype == "f64" else torch.float32
        if self.window:
            return MaxPool(*self.window) if self.op == "max_pool" else AveragePool(*self.window), ()
        if self.op == "affine_warp":
            return AffineWarp(self.size), (random_matrices(batch, 2).to(coordinates),)
        if self.op == "flow_warp":
            return FlowWarp(height, width, coordinates), (
                smooth_flow(batch, (height, width)).to(coordinates),
            )
        return Resize(self.op.removesuffix("_aa"), self.size, antialias=self.op.endswith("_aa")), ()


def case(which: int | str, seed: int = 0) -> Case:
    """The case with this description, or the one with this number in the sweep of `seed`."""
    return _parsed(which) if isinstance(which, str) else _drawn(which, seed)


def _parsed(description: str) -> Case:
    if found := _DESCRIPTION.fullmatch(description):
        op, dtype, layout, shape, size, *window = found.groups()
        if bool(window[0]) == (op in POOLS) and bool(size) == (op in (*RESIZES, "affine_warp")):
            pool = Window(*map(int, window)) if window[0] else None
            return Case(op, dtype, layout, _lengths(shape), _lengths(size) if size else None, pool)
    raise ValueError(f'"{description}" is not a case such as "bicubic u8 nhwc 1x3x480x641 to 224x224"')


def _lengths(text: str) -> Size:
    return tuple(map(int, text.split("x")))


def _drawn(number: int, seed: int) -> Case:
    """Each number has a generator of its own, so that no case depends on those before it."""
    random = Random(f"{seed}/{number}")
    op = OPS[number % len(OPS)]
    [dtype] = random.choices(list(DTYPES), _DTYPE_WEIGHTS)
    channels = random.choice(_CHANNELS)
    layout = random.choice(list(LAYOUTS)) if channels > 1 else "nchw"
    window = random.choice(_WINDOWS) if op in POOLS else None
    resizes = not window and op != "flow_warp"
    down = _scale(random) if resizes else 1
    across = _scale(random) if resizes and random.random() < 0.3 else down
    while True:
        batch, height = random.choice(_BATCHES), round(_log_uniform(random, _SHORTEST, _LONGEST))
        width = min(max(round(height * _log_uniform(random, 0.5, 2.5)), _SHORTEST), _LONGEST)
        size = round(height * down), round(width * across)
        # Eager's filters are wrong at an output width of 1.
        if min(size) > 1 and batch * channels * max(height * width, math.prod(size)) <= _MOST_ELEMENTS:
            return Case(
                op, dtype, layout, (batch, channels, height, width), size if resizes else None, window
            )


def _scale(random: Random) -> float:
    return random.choice(_ROUND_SCALES) if random.random() < 0.5 else _log_uniform(random, 1 / 16, 8)


def _log_uniform(random: Random, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))

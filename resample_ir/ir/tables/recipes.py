"""The vocabulary in which an importer states its framework's resampling rules."""

from enum import StrEnum

from resample_ir.ir.expr import Condition, Dim, Expr, Scalar
from resample_ir.ir.indexing import Remap
from resample_ir.support.records import record


class Combine(StrEnum):
    """What an output makes of its taps."""

    SUM = "sum"
    MAX = "max"
    ARGMAX = "argmax"


class Filter(StrEnum):
    NEAREST = "nearest"
    LINEAR = "linear"
    CUBIC = "cubic"
    LANCZOS = "lanczos"
    BOX = "box"
    HAMMING = "hamming"
    MITCHELL = "mitchell"  # Mitchell and Netravali's cubic, with B = C = 1/3
    GAUSSIAN = "gaussian"  # sigma is half a pixel, and it ends at three sigmas
    B_SPLINE = "b_spline"  # the cubic B-spline, which smooths
    SPLINE = "spline"  # the cubic spline through the pixels, cut off after `lobes` of them on each side
    BLURRED_LINEAR = "blurred_linear"  # linear, after a Gaussian blur with sigma = (1 / s - 1) / 2
    # The rest have no coordinates.
    AREA = "area"  # equal weights on [floor(j n / m), ceil((j + 1) n / m))
    OVERLAP = "overlap"  # each pixel by how much of it lies in [j / s, (j + 1) / s)
    OVERLAP_PAIR = "overlap_pair"  # the first of those pixels by its overlap, and the next by the rest


class Coord(StrEnum):
    """The source coordinate x of output j, for n inputs, m outputs and scale s. Centres are integers."""

    HALF_PIXEL = "half_pixel"  # (j + 1/2) / s - 1/2
    HALF_PIXEL_SYMMETRIC = "half_pixel_symmetric"  # the same, plus (n - m / s) / 2
    HALF_PIXEL_UNSHIFTED = "half_pixel_unshifted"  # (j + 1/2) / s
    HALF_PIXEL_CORNER_SCALE = "half_pixel_corner_scale"  # half_pixel, with (n - 1) / (m - 1) for 1 / s
    ASYMMETRIC = "asymmetric"  # j / s
    ALIGN_CORNERS = "align_corners"  # j (n - 1) / (m - 1)
    ROI = "roi"  # (n - 1) (begin + j (end - begin) / (m - 1))


class Arith(StrEnum):
    """The arithmetic that coordinates are computed in. It decides which pixel is nearest."""

    EXACT = "exact"
    F64 = "f64"
    F64_NARROWED = "f64_narrowed"  # f64, but rounded to f32 before the floor is taken
    F64_ROUNDED = "f64_rounded"  # f64, and the result is rounded to f32
    F64_SUMMED = "f64_summed"  # each coordinate is the one before plus 1 / s
    F32 = "f32"  # 1 / s and its product with j are rounded
    F32_FUSED = "f32_fused"  # 1 / s is rounded, then one fused multiply-add
    F32_CLOSED = "f32_closed"  # f32, and a tap on the lower rim of a window counts too
    F32_STEPPED = "f32_stepped"  # f32, and the result is rounded to 1/1024 of a pixel

    @property
    def rounds_step(self) -> bool:
        return self in (Arith.F32, Arith.F32_FUSED, Arith.F32_CLOSED, Arith.F32_STEPPED)

    @property
    def narrows_before_floor(self) -> bool:
        return self in (Arith.F64_NARROWED, Arith.F32_FUSED)

    @property
    def rounds_windows(self) -> bool:
        """Whether an antialiasing filter's first and last taps are found in this arithmetic too."""
        return self in (Arith.F32, Arith.F32_CLOSED, Arith.F64)


class Rounding(StrEnum):
    """Which pixel is nearest to a coordinate."""

    FLOOR = "floor"
    CEIL = "ceil"
    HALF_DOWN = "half_down"
    HALF_UP = "half_up"


class Edge(StrEnum):
    CLAMP = "clamp"  # a tap outside the source reads the edge pixel
    RENORMALIZE = "renormalize"  # it is dropped, and the others are divided by their sum
    MIRROR = "mirror"  # it reads its reflection about the centre of the edge pixel


class FixedPoint(StrEnum):
    """How u8 pixels are filtered with integer weights."""

    INT16 = "int16"  # as many fraction bits, up to 22, as keep the axis's weights within int16
    INT32 = "int32"  # always 22 fraction bits
    Q11 = "q11"  # 11 fraction bits, for two taps on each of two axes, with 16 bits between the passes

    def narrowing(self, is_first: bool) -> "Narrowing":
        if self is not FixedPoint.Q11:
            return Narrowing.ROUND
        return Narrowing.KEEP if is_first else Narrowing.TRUNCATE


class Narrowing(StrEnum):
    """How a pass in fixed point gets from its products to its result."""

    ROUND = "round"  # their sum is rounded, and clipped to u8
    KEEP = "keep"  # their sum loses `KEPT_SHIFT` bits, and is left as u16 for the next pass
    TRUNCATE = "truncate"  # each loses its low 16 bits, and their sum is rounded to u8


Q11_BITS, KEPT_SHIFT = 11, 4
TRUNCATED_BITS = 2 * Q11_BITS - KEPT_SHIFT - 16  # the fraction bits that such a product still has


@record()
class Axis:
    """How one axis is resampled. `scale` is outputs per input, and need not be `size` over the length."""

    axis: int
    size: Dim
    scale: Scalar
    coord: Coord | Expr
    arith: Arith | Expr = Arith.EXACT
    rounding: Rounding | Expr = Rounding.FLOOR
    roi: tuple[Scalar, ...] = ()  # begin and end, as fractions of the axis
    copy: Condition = False  # when true the axis keeps its pixels, whatever the scale
    before: tuple[Remap, ...] = ()  # index maps applied to the source, in order
    after: tuple[Remap, ...] = ()  # and to the result
    span: tuple[Scalar, ...] = ()  # the start and the length, in pixels, of the part that the outputs cover


@record()
class Recipe:
    """The rules that all axes of one resize share."""

    filter: Filter | Expr
    antialias: bool = False  # widen the filter by 1 / scale when shrinking
    edge: Edge = Edge.CLAMP
    cubic_a: float = -0.75
    lobes: int = 3  # of the Lanczos filter, or of the spline
    fixed_point: FixedPoint | None = None
    fill: float | None = None  # the result where a coordinate is outside [0, n - 1]

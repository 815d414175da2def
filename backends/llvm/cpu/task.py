"""One task of a CPU kernel: a position on the outer axes, a strip of rows and a tile of each."""

from resample_ir.backends.llvm.core.builder import Builder, Val
from resample_ir.backends.llvm.kernel.arguments import Arguments


class Task:
    def __init__(self, b: Builder, args: Arguments, outer_axes: int, number: Val) -> None:
        self.b, self.args = b, args
        digits = []
        for count in [
            args("strips"),
            args("tiles"),
            *(args("extent", i) for i in reversed(range(outer_axes - 1))),
        ]:
            quotient = number / count
            digits.append(number - quotient * count)
            number = quotient
        strip, self.tile, *planes = digits
        self.planes = planes[::-1]
        self.x_start = self.tile * args("tile")
        self.x_stop = (self.x_start + args("tile")).at_most(args("extent", "x"))
        self.y_start = strip * args("strip")
        self.y_stop = (self.y_start + args("strip")).at_most(args("extent", outer_axes - 1))

"""How large a model or an image may be. docs/reference/limits.md lists the variables that set it."""

import os
import re

from resample_ir.support.caching import cached_property
from resample_ir.support.errors import ResampleError, located
from resample_ir.support.records import record


@record()
class Limit:
    variable: str
    default: int
    ceiling: int = 2**56  # keeps every count, and every byte offset, well inside 64 bits

    @cached_property
    def value(self) -> int:
        text = os.environ.get(self.variable) or str(self.default)
        if not (re.fullmatch(r"[0-9]{1,18}", text) and 1 <= int(text) <= self.ceiling):
            raise ResampleError(f"{self.variable} is {text!a}; set it to a number from 1 to {self.ceiling}")
        return int(text)

    def exceeded(self, cause: str) -> ResampleError:
        return ResampleError(f"{cause}; the limit is {self.value:,}, and {self.variable} sets it")

    def check(self, amount: int, cause: str) -> None:
        """`cause` has a `{}` for the amount."""
        if amount > self.value:
            raise self.exceeded(cause.format(f"{amount:,}"))


RANK = Limit("RESAMPLE_IR_MAX_RANK", 32, ceiling=64)  # NumPy has no more
NODES = Limit("RESAMPLE_IR_MAX_NODES", 250_000)
FILE_BYTES = Limit("RESAMPLE_IR_MAX_FILE_BYTES", 2**34)
TENSOR_BYTES = Limit("RESAMPLE_IR_MAX_TENSOR_BYTES", 2**46)
TABLE_TAPS = Limit("RESAMPLE_IR_MAX_TABLE_TAPS", 2**28)
IMAGE_PIXELS = Limit("RESAMPLE_IR_MAX_IMAGE_PIXELS", 2**28)
EXPANSION = Limit("RESAMPLE_IR_MAX_EXPANSION", 20)  # what a file unpacks to, as a multiple of its size
EXPRESSION_TERMS = Limit("RESAMPLE_IR_MAX_EXPRESSION_TERMS", 100_000)
# What walks these two recurses.
EXPRESSION_DEPTH = Limit("RESAMPLE_IR_MAX_EXPRESSION_DEPTH", 150, ceiling=250)
NESTING = Limit("RESAMPLE_IR_MAX_NESTING", 200, ceiling=300)


def check_nesting(text: str, strings_span_lines: bool = False) -> None:
    """For IR text, JSON and ONNX's textual syntax, which agree on brackets, strings and comments."""
    plain = r'[^"\\]' if strings_span_lines else r'[^"\\\n]'
    depth = 0
    for token in re.finditer(rf'([(\[{{])|([)\]}}])|"(?:{plain}+|\\.)*+"?|#[^\n]*', text, re.DOTALL):
        if token.lastindex == 2:
            depth -= 1
        elif token.lastindex == 1 and (depth := depth + 1) > NESTING.value:
            line = text.count("\n", 0, token.start()) + 1
            with located(f"line {line}"):
                raise NESTING.exceeded("its brackets are nested too deeply")


class Allowance:
    """The bytes that may still be unpacked from a file of `size` bytes. Any file may unpack to `free`."""

    def __init__(self, size: int, free: int) -> None:
        self.size, self._free, self._spent = size, free, 0

    def spend(self, count: int) -> None:
        self._spent += count
        if self._spent > self._free + EXPANSION.value * self.size:
            raise EXPANSION.exceeded(
                f"it would unpack to {count:,} bytes, which makes the model "
                f"{self._spent // self.size:,} times the size of its file, as a zip bomb does"
            )
        FILE_BYTES.check(self._spent, "it would make the model unpack to {} bytes")

"""An interpreter for the PTX that LLVM emits, so that GPU kernels can be tested without a GPU.

It is stricter than a device: what a GPU would get away with by luck raises `Fault`. Text that it does
not understand raises `ParseError` when the `Kernel` is made.
"""

from .machine import Kernel
from .memory import Fault, Memory
from .parser import ParseError

__all__ = ["Fault", "Kernel", "Memory", "ParseError"]

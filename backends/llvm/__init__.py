"""LLVM emission: the pieces that every target shares, and the CPU kernels."""

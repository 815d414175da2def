"""Tracing a function of NumPy arrays, for `rir.jit`. It runs on stand-ins, which emit nodes as it goes."""

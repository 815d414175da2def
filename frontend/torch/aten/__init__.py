"""The converters of PyTorch's operators. They need no torch."""

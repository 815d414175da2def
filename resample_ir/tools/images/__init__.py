"""Image files as tensors, and tensors as image files."""

"""What tracing Python code takes, whether it computes with PyTorch or with NumPy."""

"""What is checked and timed on an NVIDIA GPU."""

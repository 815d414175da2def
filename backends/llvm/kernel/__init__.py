"""The parts of a kernel that the CPU and the GPU share."""

"""CPU kernels, their launches, and the threads that run them."""

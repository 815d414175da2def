"""GPU kernels, as PTX. They share all but their schedules and skeletons with the CPU's."""

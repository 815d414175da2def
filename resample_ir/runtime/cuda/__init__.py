"""Running PTX through NVIDIA's driver. Nothing here needs the driver until a module is called."""

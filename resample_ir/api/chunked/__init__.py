"""`resize` and `warp` of a Dask array. Nothing here is imported until one is given."""

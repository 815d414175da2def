"""From kernels to loop nests."""

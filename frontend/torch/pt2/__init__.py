"""Reading `.pt2` files. That needs no torch."""

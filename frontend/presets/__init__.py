"""The graphs behind `resize` and `warp`, by the rules of a named library."""

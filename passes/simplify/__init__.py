"""The passes of stage `simplify`."""

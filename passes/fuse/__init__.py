"""The passes of stage `fuse`."""

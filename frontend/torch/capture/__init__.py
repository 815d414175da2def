"""Importing a live model so that it comes to no harm, and so that later calls can check the trace.

`rehearsal` runs the model in eager PyTorch while `reach` notes the Python state that it reads and `accesses`
the tensors. `trace` then exports it and holds the result to the rehearsal. What was noted becomes a `guard`.
`symbolic` exports it with its sizes left open, and `ways` does so for each side of its branches on them.
"""

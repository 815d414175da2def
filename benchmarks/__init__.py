"""A race of compiled modules against other runtimes. Run it with `python -m benchmarks`."""

"""Helpers that the test modules share."""

import resample_ir as rir


def runners(graph):
    """Every way to run `graph`, by name. Each must give the framework's answer."""
    reparsed = rir.parse(str(graph))
    assert str(reparsed) == str(graph)
    module = rir.compile(graph)
    return {
        "compiled": module,
        "interpreter": lambda *args, **named: rir.evaluate(graph, *args, **named),
        "interpreter, after printing and parsing": lambda *args, **named: rir.evaluate(
            reparsed, *args, **named
        ),
    }

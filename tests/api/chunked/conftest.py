from functools import cache

import pytest

import resample_ir as rir


class Interpreted:
    def __init__(self, graph, *_):
        self.graph = graph

    def __call__(self, *inputs, out=None):
        return rir.evaluate(self.graph, *inputs)


@pytest.fixture
def interpreted(monkeypatch):
    """Graphs are not compiled, for the whole or for chunks, so that a test can afford hundreds."""
    from resample_ir.api import resizing, warping

    monkeypatch.setattr(resizing, "_module", lambda *key: Interpreted(resizing.resize_graph(*key[:3])))
    monkeypatch.setattr(warping, "compiled_warp", lambda recipe, *_: Interpreted(warping.warp_graph(recipe)))
    for module in (resizing, warping):
        monkeypatch.setattr(module, "are_plain", lambda *_: False)  # which keeps them out of the short cuts
    monkeypatch.setattr(
        "resample_ir.api.chunked.tasks._module", cache(lambda text, _: Interpreted(rir.parse(text)))
    )

"""PyTorch's own random generators."""

import contextlib
from collections.abc import Iterator, Sequence

import torch


@contextlib.contextmanager
def torch_draws_undone(tensors: Sequence[torch.Tensor]) -> Iterator[None]:
    """They stay in the graph, so a model may draw from them."""
    with torch.random.fork_rng(list({x.get_device() for x in tensors if x.is_cuda})):
        yield

"""Reading and setting the state of random generators, whose libraries each spell that differently."""

import pickle
import random
from typing import Any

import numpy as np

from resample_ir.support.hosts import is_torch

GENERATOR_TYPES = (random.Random, np.random.RandomState, np.random.Generator)


class Generator:
    """One that a model may draw from, which remembers the state that it had at first."""

    def __init__(self, name: str, source: Any) -> None:
        self.name, self._source = name, source
        self._first = self._state()

    def fingerprint(self) -> bytes:
        state = self._state()
        return pickle.dumps(state.tolist() if is_torch(state) else state)

    def _state(self) -> Any:
        source = self._source
        if isinstance(source, np.random.Generator):
            return source.bit_generator.state
        return source.getstate() if hasattr(source, "getstate") else source.get_state()

    def restore(self) -> None:
        source = self._source
        if isinstance(source, np.random.Generator):
            source.bit_generator.state = self._first
        else:
            (source.setstate if hasattr(source, "setstate") else source.set_state)(self._first)

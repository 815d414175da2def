"""A bounded cache."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from resample_ir.support.forks import kept_across_forks

Item = TypeVar("Item")
_lock = kept_across_forks(threading.RLock())


class Recent(Generic[Item]):
    """The `most` items that were used last. Any number of threads may share it."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._items: OrderedDict[Hashable, Item] = OrderedDict()

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: Hashable) -> Item | None:
        with _lock:
            if (item := self._items.get(key)) is not None:
                self._items.move_to_end(key)
            return item

    def add(self, key: Hashable, item: Item) -> Item:
        """`item`, or the one that another thread added first."""
        with _lock:
            item = self._items.setdefault(key, item)
            if len(self._items) > self._most:
                self._items.popitem(last=False)
            return item

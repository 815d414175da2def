"""A bounded cache."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Recent(Generic[Item]):
    """The `most` items that were used last.

    Any number of threads may share it without a lock, since each step is one operation of the dictionary.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._items: OrderedDict[Hashable, Item] = OrderedDict()
        self._latest: tuple[object, Item | None] = (self, None)  # comparing with it is quicker than hashing

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: Hashable) -> Item | None:
        latest, item = self._latest
        if latest != key and (item := self._items.get(key)) is not None:
            self._latest = key, item
            try:  # noqa: SIM105 (`suppress` takes longer than the rest of this method)
                self._items.move_to_end(key)
            except KeyError:  # another thread has just dropped it
                pass
        return item

    def add(self, key: Hashable, item: Item) -> Item:
        """`item`, or the one that another thread added first."""
        item = self._items.setdefault(key, item)
        self._latest = key, item
        if len(self._items) > self._most:
            self._items.popitem(last=False)
        return item

    def clear(self) -> None:
        self._items.clear()
        self._latest = self, None

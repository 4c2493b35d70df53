"""A cache that is bounded in bytes and in entries."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_BYTES = 64 << 20
_MOST_ENTRIES = 4096
"""A small fleet's values are so small that bytes alone would keep every one-off rule for days."""


class Cache:
    """When it is full, the oldest go first. Keeping track of use would triple the cost of a hit."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        value: T = (self._entries.get(key) or self._add(key, build()))[0]
        return value

    def items(self) -> list[tuple[Hashable, Any]]:
        return [(key, entry[0]) for key, entry in list(self._entries.items())]

    def discard(self, key: Hashable) -> None:
        self._bytes -= self._entries.pop(key, (None, 0))[1]

    def _add(self, key: Hashable, value: Any) -> tuple[Any, int]:
        # Keys hold tenants' text, so they count too.
        size = max(len(repr(key)) + getattr(value, "nbytes", 0), _MOST_BYTES // _MOST_ENTRIES)
        self.discard(key)  # building it may have added it
        while self._entries and self._bytes + size > _MOST_BYTES:
            self.discard(next(iter(self._entries)))
        self._entries[key], self._bytes = (value, size), self._bytes + size
        return value, size

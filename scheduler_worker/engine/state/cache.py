"""A cache that is bounded in bytes and in entries."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import FIFOCache

T = TypeVar("T")

_MOST_BYTES = 64 << 20
_MOST_ENTRIES = 4096
"""A small fleet's values are so small that bytes alone would keep every one-off rule for days."""


class Cache:
    """When it is full, the oldest go first. Keeping track of use would triple the cost of a hit."""

    def __init__(self) -> None:
        self._entries: FIFOCache[Hashable, tuple[Any, int]] = FIFOCache(
            _MOST_BYTES, getsizeof=lambda entry: entry[1]
        )

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        value: T
        try:
            value = self._entries[key][0]
        except KeyError:
            value = build()
            # Keys hold tenants' text, so they count too.
            size = len(repr(key)) + getattr(value, "nbytes", 0)
            self._entries[key] = value, min(max(size, _MOST_BYTES // _MOST_ENTRIES), _MOST_BYTES)
        return value

    def items(self) -> list[tuple[Hashable, Any]]:
        return [(key, entry[0]) for key, entry in list(self._entries.items())]

    def discard(self, key: Hashable) -> None:
        del self._entries[key]

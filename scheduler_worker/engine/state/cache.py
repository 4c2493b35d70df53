"""A cache that is bounded in bytes and in entries."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")

_BUDGET_BYTES = 64 << 20
_MOST_ENTRIES = 4096
"""A small fleet's values are so small that bytes alone would keep every one-off rule for days."""


class Memo:
    """Keeps values derived from the fleet. When it is full, the oldest go first."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, int]] = {}
        self._bytes = 0

    def get(self, key: Hashable, build: Callable[[], T]) -> T:
        entry = self._entries.get(key)
        if entry is None:
            value = build()
            # Keys hold tenants' text, so they count too.
            size = len(repr(key)) + getattr(value, "nbytes", 0)
            while self._lacks_room(size):
                self._bytes -= self._entries.pop(next(iter(self._entries)))[1]
            entry = self._entries[key] = (value, size)
            self._bytes += size
        found: T = entry[0]
        return found

    def clear(self) -> None:
        self._entries.clear()
        self._bytes = 0

    def _lacks_room(self, size: int) -> bool:
        count = len(self._entries)
        return count >= _MOST_ENTRIES or (count > 0 and self._bytes + size > _BUDGET_BYTES)

"""Long lists, a part at a time."""

from typing import Annotated, NamedTuple

from fastapi import Query

Start = Annotated[int, Query(ge=0, le=10**9)]
ROWS = 50


class Part(NamedTuple):
    start: int
    size: int
    total: int

    @property
    def span(self) -> slice:
        return slice(self.start, min(self.start + self.size, self.total))


def part(start: int, total: int, size: int = ROWS) -> Part:
    """The last one, if the list has shrunk to before `start`."""
    return Part(start if start < total else max(0, total - 1) // size * size, size, total)

"""How many VMs of each kind a cell runs. `ledger/lua/lib/mix.lua` keeps the same counts.

A kind is the text NODES/PAGE_KB/RESOURCE/AMOUNT/..., with its resources in name order.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.engine.state.allocation import PROJECT, Allocation

MOST_KINDS = 64
"""Only so many of the commonest are read."""
LONGEST_KIND = 256
"""In bytes. A kind with a longer text is not counted."""
_MOST_UNCOUNTED = 5000


class Kind(NamedTuple):
    nodes: int
    page_kb: int
    """With `nodes`, zero if it has none."""
    resources: dict[str, int]


class Mix:
    """It costs next to nothing until it is asked, which only `least-waste` does."""

    def __init__(self, read: Callable[[], Mapping[str, int]] | None = None) -> None:
        """`read` gives the counts to start from: at least those of the commonest kinds."""
        self._read = read
        self._uncounted: list[tuple[Allocation, int]] = []
        self._counts: dict[str, int] = {}
        self._ranked: list[tuple[int, str]] = []
        self._commonest: dict[str, int] | None = None
        """Kept while only their counts change."""

    def add(self, allocation: Allocation, sign: int) -> None:
        self._uncounted.append((allocation, sign))
        if len(self._uncounted) >= _MOST_UNCOUNTED:
            self._catch_up()

    def read(self) -> None:
        """Get the counts to start from now, rather than when they are first needed."""
        if self._read:
            for kind, count in self._read().items():
                self._count(kind, count)
            self._read = None

    def commonest(self) -> dict[str, int]:
        """In the order of their texts. Of two that are as common, the later text gets in."""
        self.read()
        self._catch_up()
        if self._commonest is None:
            top = sorted((kind, count) for count, kind in self._ranked[-MOST_KINDS:] if count > 0)
            self._commonest = dict(top)
        return self._commonest.copy()

    def _catch_up(self) -> None:
        for allocation, sign in self._uncounted:
            if kind := kind_of(allocation):
                self._count(kind, sign)
        self._uncounted.clear()

    def _count(self, kind: str, difference: int) -> None:
        if before := self._counts.pop(kind, 0):
            del self._ranked[bisect_left(self._ranked, (before, kind))]
        # A kind that has not been read may count below zero.
        if count := before + difference:
            self._counts[kind] = count
            insort(self._ranked, (count, kind))
        if self._commonest and kind in self._commonest and difference > 0:
            self._commonest[kind] = count
        else:
            self._commonest = None


def kind_of(allocation: Allocation) -> str | None:
    """None for usage that is no VM."""
    site = allocation["site"]
    nodes, amounts = site.get("numa"), site["charges"][PROJECT + allocation["project"]]
    layout = (len(nodes), nodes[0].get("page_kb", 0)) if nodes else (0, 0)
    return _text(layout, *amounts.items()) if INSTANCES in amounts else None


def read_kind(text: str) -> Kind:
    nodes, page_kb, *rest = text.split("/")
    return Kind(int(nodes), int(page_kb), dict(zip(rest[::2], map(int, rest[1::2]), strict=True)))


@lru_cache(1024)
def _text(layout: tuple[int, int], *amounts: tuple[str, int]) -> str | None:
    parts = [part for each in sorted(amounts) if each[0] != INSTANCES for part in each]
    text = "/".join(map(str, (*layout, *parts)))
    return text if len(text.encode()) <= LONGEST_KIND else None

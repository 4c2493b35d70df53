"""What a VM needs beside CPU and memory, each from one of several places: disk, leases, devices."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

Supply = tuple[str, ...]
"""A kind, then the IDs that tell it from the others: `("network", "3")`."""


class Need(NamedTuple):
    shortage: str
    """What to tell the VM's owner if no supply has enough."""
    amount: int
    supplies: Sequence[Supply]
    """The best first."""
    apart: str | None = None
    """Needs that share this value take different supplies."""


class ShortageError(Exception):
    """No supply meets a need."""


class Supplies:
    def __init__(self) -> None:
        self.free: Counter[Supply] = Counter()

    def choose(self, needs: Iterable[Need]) -> list[Supply]:
        """For each need, its first supply with enough left. It takes nothing."""
        chosen = []
        taken: dict[Supply, int] = {}
        closed = set()
        for need in needs:
            for supply in need.supplies:
                left = self.free[supply] - taken.get(supply, 0)
                if max(left, 0) >= need.amount and (need.apart, supply) not in closed:
                    break
            else:
                raise ShortageError(need.shortage)
            chosen.append(supply)
            taken[supply] = taken.get(supply, 0) + need.amount
            if need.apart is not None:
                closed.add((need.apart, supply))
        return chosen

    def take(self, needs: Sequence[Need]) -> list[Supply]:
        chosen = self.choose(needs)
        for need, supply in zip(needs, chosen, strict=True):
            self.free[supply] -= need.amount
        return chosen

"""Which hosts have room for one shape of VM, and how full it would leave them.

This is the hot path. Both answers depend on each host alone, so they are kept for each shape and
worked out again only for the hosts whose usage has changed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.arrays import Mask, Rows, Scores
from scheduler_worker.engine.demand import Demand
from scheduler_worker.engine.fleet import Fleet


class Headroom:
    def __init__(self, fleet: Fleet, resources: dict[str, int], strategy: Strategy) -> None:
        self._hosts, self._pack = fleet.hosts, strategy == "pack"
        self._needs = [
            (fleet.hosts.columns[resource], amount, _inverse_capacity(fleet, resource))
            for resource, amount in resources.items()
            if resource in fleet.hosts.columns
        ]
        self.fits: Mask = np.ones(len(fleet.hosts), bool)
        """As far as the host's own inventory goes: its pools are another filter's."""
        self.scores: Scores = np.ones(len(fleet.hosts), np.float32)
        self.nbytes = self.fits.nbytes + self.scores.nbytes
        self._compute(slice(None))

    def refresh(self) -> None:
        if self._changes != self._hosts.changes:
            self._compute(self._hosts.changed_since(self._changes))

    def _compute(self, rows: Rows | slice) -> None:
        self._changes: int = self._hosts.changes
        fits: Any = True
        share: Any = 1.0
        for column, amount, inverse in self._needs:
            left = column.free[rows] - amount
            fits = fits & (left >= column.floor[rows])
            share = np.fmin(share, left * inverse[rows])
        share = np.maximum(share, 0)
        self.fits[rows] = fits
        self.scores[rows] = 1 - share if self._pack else share


def headroom(demand: Demand, fleet: Fleet) -> Headroom:
    found = fleet.by_usage.get(
        (demand.shape, demand.strategy), lambda: Headroom(fleet, demand.resources, demand.strategy)
    )
    found.refresh()
    return found


def _inverse_capacity(fleet: Fleet, resource: str) -> NDArray[np.float64]:
    """Not a number where a host has none of the resource, so that `fmin` passes it over."""

    def build() -> NDArray[np.float64]:
        capacity = fleet.hosts.columns[resource].capacity
        return 1 / np.where(capacity > 0, capacity, np.nan)

    return fleet.by_definition.get(("inverse", resource), build)

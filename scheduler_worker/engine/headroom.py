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
        stocked = [resource for resource in resources if resource in fleet.hosts.columns]
        self._columns = [fleet.hosts.columns[resource] for resource in stocked]
        self._amounts = [np.array(resources[resource]) for resource in stocked]
        self._weights = fleet.by_definition.get(
            ("weights", *stocked), lambda: _weights(fleet, stocked)
        )
        self.fits: Mask = np.ones(len(fleet.hosts), bool)
        """As far as the host's own inventory goes: its pools are another filter's."""
        self.scores: Scores = np.ones(len(fleet.hosts), np.float32)
        """For `spread` the mean share left of the resources asked for; for `pack`, the rest."""
        self.nbytes = self.fits.nbytes + self.scores.nbytes
        self._compute(slice(None))

    def refresh(self) -> None:
        if self._changes != self._hosts.changes:
            self._compute(self._hosts.changed_since(self._changes))

    def _compute(self, rows: Rows | slice) -> None:
        self._changes: int = self._hosts.changes
        fits: Any = True
        share: Any = 0.0
        for column, amount, weight in zip(self._columns, self._amounts, self._weights, strict=True):
            left = column.free[rows] - amount
            fits = fits & (left >= column.floor[rows])
            share = share + np.maximum(left, 0) * weight[rows]
        self.fits[rows] = fits
        self.scores[rows] = 1 - share if self._pack else share


def headroom(demand: Demand, fleet: Fleet) -> Headroom:
    found = fleet.by_usage.get(
        (demand.shape, demand.strategy), lambda: Headroom(fleet, demand.resources, demand.strategy)
    )
    found.refresh()
    return found


def _weights(fleet: Fleet, resources: list[str]) -> NDArray[np.float64]:
    """By resource and host, what a free thousandth adds to the mean over those that it has."""
    capacity = np.array([fleet.hosts.columns[name].capacity for name in resources], np.float64)
    capacity = capacity.reshape(len(resources), len(fleet.hosts))
    has = capacity > 0
    weights: NDArray[np.float64] = has / np.maximum(capacity * has.sum(axis=0), 1)
    return weights

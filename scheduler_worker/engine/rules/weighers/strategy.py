"""`spread` prefers the host with the largest share left after the VM, and `pack` the smallest.

The share is the mean over those resources asked for that the host has itself. It is the share free
now, which is the same for every size of VM and is kept up to date host by host, less the share that
this size takes, which usage does not change. So a decision costs one subtraction over the fleet.

`least-waste` is in `rules/waste/`. It falls back on `pack`.
"""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.rules.waste import loss
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.columns import ABSENT
from scheduler_worker.engine.state.table import Table
from scheduler_worker.engine.state.world import World

_ONE = np.float32(1)


def _scores(demand: Demand, world: World, fits: Mask) -> Scores:
    fleet, needs = world.fleet, demand.resources
    shares = fleet.cached(("free share", *needs), lambda: _Shares(fleet.hosts, list(needs)))
    taken = fleet.cached(("share taken", *needs.items()), lambda: shares.taken_by(needs))
    left = shares.left_after(taken)
    if demand.strategy == "spread":
        return left
    fullness: Scores = np.subtract(_ONE, left, out=left)
    return fullness if demand.strategy == "pack" else loss.scores(demand, world, fits, fullness)


class _Shares:
    def __init__(self, hosts: Table, resources: list[str]) -> None:
        self._hosts = hosts
        capacities = {r: hosts.column(r).capacity for r in resources if r in hosts.resources}
        count = sum((capacity > 0).astype(np.float64) for capacity in capacities.values())
        self._weights = {
            resource: (capacity > 0) / np.maximum(capacity * count, 1)
            for resource, capacity in capacities.items()
        }
        """For each resource, what one thousandth of it adds to a host's mean."""
        self.nbytes = len(hosts) * (4 + 8 * len(capacities))
        self._changes = hosts.changes
        self._free = self._compute()

    def taken_by(self, needs: dict[str, int]) -> Scores:
        taken = np.zeros(len(self._hosts))
        for resource, weight in self._weights.items():
            taken += needs[resource] * weight
        return taken.astype(np.float32)

    def left_after(self, taken: Scores) -> Scores:
        self._catch_up()
        gone: Scores = np.minimum(taken, self._free)  # so that none is left below zero
        return np.subtract(self._free, gone, out=gone)

    def _catch_up(self) -> None:
        hosts = self._hosts
        rows, self._changes = hosts.changed_since(self._changes), hosts.changes
        if rows is None:
            self._free = self._compute()
        for row in set(rows or ()):
            # The same sum in the same order as below, so that a result has no history.
            share, name = 0.0, hosts.names[row]
            stocks, used = hosts.stocks_of(name), hosts.used_by(name)
            for resource, weight in self._weights.items():
                capacity, taken = stocks.get(resource, ABSENT).capacity, used.get(resource, 0)
                if taken < capacity:
                    share += (capacity - taken if taken > 0 else capacity) * weight.item(row)
            self._free[row] = share

    def _compute(self) -> Scores:
        share = np.zeros(len(self._hosts))
        for resource, weight in self._weights.items():
            # What a moving VM holds counts as free, and can be more than its host now has.
            column = self._hosts.column(resource)
            share += np.clip(column.free, 0, column.capacity) * weight
        return share.astype(np.float32)


WEIGHER = Weigher("strategy", _scores)

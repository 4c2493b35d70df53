"""`spread` prefers the host with the largest share left after the VM, and `pack` the smallest.

The share is the mean over those resources asked for that the host has itself. It is the share free
now, which is the same for every size of VM and is kept up to date host by host, less the share that
this size takes, which usage does not change. So a decision costs one subtraction over the fleet.
"""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.columns import Owners
from scheduler_worker.engine.state.world import World

_ONE = np.float32(1)


def strategy(demand: Demand, world: World, fits: Mask) -> Scores:
    hosts, memo, needs = world.fleet.hosts, world.fleet.by_usage, demand.resources
    shares = memo.get(("free", *needs), lambda: _Shares(hosts, list(needs)))
    left = shares.left_after(memo.get(demand.shape, lambda: shares.taken_by(needs)))
    if demand.strategy == "pack":
        np.subtract(_ONE, left, out=left)
    return left


class _Shares:
    def __init__(self, hosts: Owners, resources: list[str]) -> None:
        self._hosts = hosts
        columns = {name: hosts.columns[name] for name in resources if name in hosts.columns}
        count = sum((column.capacity > 0).astype(np.float64) for column in columns.values())
        self._terms = [
            (name, column.free, (column.capacity > 0) / np.maximum(column.capacity * count, 1))
            for name, column in columns.items()
        ]
        """For each resource, what is free and what one thousandth of it adds to the mean."""
        self.nbytes = len(hosts) * (8 + 8 * len(columns))
        self._changes = hosts.changes
        self._free = self._compute()
        # NumPy takes the maximum of two arrays four times as fast as that of an array and a number.
        self._zeros = np.zeros(len(hosts), np.float32)

    def taken_by(self, needs: dict[str, int]) -> Scores:
        taken = np.zeros(len(self._hosts))
        for name, _, weight in self._terms:
            taken += needs[name] * weight
        return taken.astype(np.float32)

    def left_after(self, taken: Scores) -> Scores:
        self._catch_up()
        left: Scores = self._free - taken
        return np.maximum(left, self._zeros, out=left)

    def _catch_up(self) -> None:
        rows = self._hosts.changed_since(self._changes)
        self._changes = self._hosts.changes
        if rows is None:
            self._free = self._compute()
        for row in rows or ():
            # The same sum in the same order as below, so that a result has no history.
            share = 0.0
            for _, free, weight in self._terms:
                share += max(free.item(row), 0) * weight.item(row)
            self._free[row] = share

    def _compute(self) -> Scores:
        share = np.zeros(len(self._hosts))
        for _, free, weight in self._terms:
            share += np.maximum(free, 0) * weight
        return share.astype(np.float32)

"""How full some hosts are: what a rebalance evens out, and reports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.table import Table

BALANCED = ("vcpu", "memory_mb")

Floats = NDArray[np.float64]


class Load(NamedTuple):
    """Its tables have a line for each of `BALANCED`, and a column for each host."""

    names: Sequence[str]
    """Of all the fleet's hosts, by row."""
    rows: Rows
    per_unit: Floats
    """The share of the host that one thousandth takes: 0 if it has none of the resource."""
    shares: Floats
    in_use: Mask

    @property
    def counts(self) -> Floats:
        """For each resource, how many hosts have it; at least 1, to divide by."""
        counts: Floats = np.maximum(np.count_nonzero(self.per_unit, axis=1), 1.0)
        return counts

    @property
    def means(self) -> Floats:
        means: Floats = self.shares.sum(axis=1) / self.counts
        return means

    @property
    def deviations(self) -> Floats:
        return deviation(self.shares.sum(axis=1), (self.shares**2).sum(axis=1), self.counts)


def measure(hosts: Table, rows: Rows) -> Load:
    columns = [hosts.column(resource) for resource in BALANCED]
    capacity = np.array([column.capacity[rows] for column in columns])
    used = capacity - np.array([column.free[rows] for column in columns])
    per_unit = (capacity > 0) / np.maximum(capacity, 1)
    count = hosts.column(INSTANCES)
    in_use = count.free[rows] < count.capacity[rows]
    return Load(hosts.names, rows, per_unit, used * per_unit, in_use)


def deviation(total: Floats, squares: Floats, count: Floats) -> Floats:
    """The standard deviation of `count` values, from their sum and the sum of their squares."""
    found: Floats = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return found

"""The optimum for a small cluster, by integer programming.

It judges only where the VMs end up. No order of moves need reach that, so it may be out of reach.
"""

from collections import Counter

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from tests.benchmarks.moves.clusters import RESOURCES


class _Program:
    """Its variables: for each size of VM and each host, how many end up there, and how many of
    those came from elsewhere; and for each host, a flag."""

    def __init__(self, cluster):
        hosts = cluster["hosts"]
        placed = Counter((tuple(vm[key] for key in RESOURCES), vm["host"]) for vm in cluster["vms"])
        sizes = sorted({size for size, _ in placed})
        self.now = np.array([[placed[size, host["name"]] for host in hosts] for size in sizes])
        self.capacity = np.array([[host[key] for host in hosts] for key in RESOURCES])
        cells = self.now.size
        self.there, self.came, self.flag = np.split(
            np.eye(2 * cells + len(hosts)), [cells, 2 * cells]
        )
        by_size = self.there.reshape(len(sizes), len(hosts), -1)
        self.used = np.einsum("sr,shv->rhv", sizes, by_size)
        totals = self.now.sum(axis=1)
        self.rules = [LinearConstraint(by_size.sum(axis=1), totals, totals)]

    def least(self, objective, *rules):
        bounds = Bounds(0, np.where(self.flag.any(axis=0), 1, np.inf))
        found = milp(objective, constraints=[*self.rules, *rules], integrality=1, bounds=bounds)
        assert found.status in (0, 2), found.message  # solved, or shown to have no solution
        return round(found.fun) if found.success else None


def fewest_moves(cluster, wanted):
    """After which a VM of this size fits the flagged host; None if no moves will do."""
    p = _Program(cluster)
    return p.least(
        p.came.sum(axis=0),
        LinearConstraint(p.there - p.came, ub=p.now.ravel()),
        LinearConstraint(p.flag.sum(axis=0), 1, 1),
        *(
            LinearConstraint(used + wanted[key] * p.flag, ub=capacity)
            for key, used, capacity in zip(RESOURCES, p.used, p.capacity, strict=True)
        ),
    )


def fewest_hosts(cluster):
    p = _Program(cluster)
    only_if_flagged = (
        LinearConstraint(used - capacity[:, None] * p.flag, ub=0)
        for used, capacity in zip(p.used, p.capacity, strict=True)
    )
    return p.least(p.flag.sum(axis=0), *only_if_flagged)

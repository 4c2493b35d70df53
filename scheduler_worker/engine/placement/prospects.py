"""Which hosts to search for victims, and in what order, told from their counters alone."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from math import inf

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.contract.limits import MAX_PRIORITY
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.stepwise import Obstacles
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.supply import drawing_on
from scheduler_worker.engine.state.allocation import (
    ONE,
    PREEMPTIBLE,
    Allocation,
    band,
    pools_of,
)
from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.world import World

MOST_NEIGHBOURS = 64

_BANDS = {
    band(sign << power) for sign in (-1, 0, 1) for power in range(MAX_PRIORITY.bit_length() + 1)
}

Estimates = NDArray[np.float64]


class Prospects:
    def __init__(
        self, priority: int, being_left: Iterable[str], world: World, pay: Callable[[int], None]
    ) -> None:
        """`being_left` are the hosts of VMs that were named already."""
        self._priority, self._fleet, self._pay = priority, world.fleet, pay
        rows = world.fleet.hosts.rows
        self._being_left = {rows[host] for host in being_left if host in rows}
        self._estimates: dict[Hashable, tuple[Estimates, Estimates]] = {}

    def rows(self, demand: Demand, obstacles: Obstacles, within: Mask) -> Iterator[int]:
        """The likeliest to cost least first, and those that a group forbids last."""
        if demand.key not in self._estimates:
            self._estimates[demand.key] = self._estimate(obstacles)
        priorities, counts = self._estimates[demand.key]
        rows = np.flatnonzero(within & obstacles.suitable & (priorities < np.inf))
        keys = counts[rows], priorities[rows], ~obstacles.groups_allow[rows]
        return map(int, rows[np.lexsort(keys)])

    def correct(self, demand: Demand, row: int, priority: float = inf, count: float = 0) -> None:
        """Note a host's true cost, or that it will not do, for the request's further instances."""
        priorities, counts = self._estimates[demand.key]
        priorities[row], counts[row] = priority, count

    def neighbours(
        self, demand: Demand, obstacles: Obstacles, row: int
    ) -> tuple[list[str], Callable[[Allocation], bool]]:
        """The other hosts whose VMs may keep a demand off this one, and a test of those VMs."""
        fleet, host = self._fleet, self._fleet.hosts.names[row]
        pools = fleet.properties[host].pools
        short = [
            r for r, n in obstacles.missing.items() if n[row] and not fleet.hosts.lists(host, r)
        ]
        barred = () if obstacles.groups_allow[row] else demand.groups
        groups = [each for each in barred if POLICIES[each["policy"]].is_hard]
        if not (short or groups):
            return [], lambda vm: False
        self._pay(costs.of_obstacles(demand, fleet))
        near = np.zeros(len(fleet.hosts), bool)
        for resource in short:
            listed = np.zeros(len(fleet.pools), bool)
            listed[[fleet.pools.rows[pool] for pool in pools if pool in fleet.pools.rows]] = True
            near |= drawing_on(listed, resource, fleet)
        for member in groups:
            codes = fleet.scope(member["scope"]).codes
            near |= codes == codes[row]
        near[row] = False
        names = {member["name"] for member in groups}

        def is_in_the_way(vm: Allocation) -> bool:
            theirs = vm.get("groups", ()) if vm["project"] == demand.project else ()
            drawn = pools_of(vm["site"])
            in_a_pool = any(drawn.get(resource) in pools for resource in short)
            return in_a_pool or any(member["name"] in names for member in theirs)

        rows = self._least_important[near[self._least_important]][:MOST_NEIGHBOURS]
        return [fleet.hosts.names[each] for each in rows.tolist()], is_in_the_way

    @cached_property
    def _bands(self) -> dict[int, list[int]]:
        """By row, the bands below the request's priority in which a host has VMs, lowest first."""
        hosts, found = self._fleet.hosts, {}
        counters = {_counter(each, INSTANCES): each for each in _BANDS if each < self._priority}
        self._pay(len(hosts) // 2)
        for row, name in enumerate(hosts.names):
            if PREEMPTIBLE in (used := hosts.used_by(name)):
                self._pay(3 + len(used) // 10)
                if bands := [counters[each] for each in used if each in counters]:
                    found[row] = sorted(bands)
        return found

    @cached_property
    def _least_important(self) -> Rows:
        lowest = {row: bands[0] for row, bands in self._bands.items()}
        first = lowest | dict.fromkeys(self._being_left, -inf)
        return np.array(sorted(first, key=lambda row: (first[row], row)), np.intp)

    def _estimate(self, obstacles: Obstacles) -> tuple[Estimates, Estimates]:
        """For each host, about how important the victims would be, and how many."""
        hosts = self._fleet.hosts
        own = {r: missing * hosts.column(r).present for r, missing in obstacles.missing.items()}
        priorities, counts = np.full(len(hosts), np.inf), np.zeros(len(hosts))
        rows = np.array([row for row in self._bands if obstacles.suitable[row]], np.intp)
        usages = [hosts.used_by(hosts.names[row]) for row in rows.tolist()]
        freed = {resource: np.zeros(len(rows)) for resource in (*own, INSTANCES)}
        for each in sorted(set().union(*self._bands.values())):
            self._pay(len(freed) * (10 + len(rows) // 4))
            for resource in freed:
                counter = _counter(each, resource)
                freed[resource] += [used.get(counter, 0) for used in usages]
            shares = [own[r][rows] / np.maximum(freed[r], 0.5) for r in own]
            share = np.max([np.zeros(len(rows)), *shares], axis=0)
            will_do = (share <= 1) & (freed[INSTANCES] > 0) & (priorities[rows] == np.inf)
            priorities[rows[will_do]] = each
            counts[rows[will_do]] = np.ceil(share * freed[INSTANCES] / ONE)[will_do]
        if len(self._least_important):
            # What holds back a host that has room of its own is a pool or a group.
            has_room = sum(own.values(), np.zeros(len(hosts))) == 0
            priorities[has_room] = np.minimum(priorities[has_room], self._priority)
        priorities[list(self._being_left)] = -np.inf
        return priorities, counts


def _counter(band: int, resource: str) -> str:
    return f"{PREEMPTIBLE}/{band}/{resource}"

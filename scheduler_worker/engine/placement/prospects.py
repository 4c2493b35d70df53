"""Which hosts to search for victims, and in what order, told from their counters alone."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from math import ceil, inf

import numpy as np

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.stepwise import Obstacles
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.supply import drawing_on
from scheduler_worker.engine.state.allocation import (
    ONE,
    PREEMPTIBLE,
    Allocation,
    pools_of,
)
from scheduler_worker.engine.state.arrays import Mask, Rows
from scheduler_worker.engine.state.world import World

MOST_NEIGHBOURS = 64

Bands = list[tuple[int, dict[str, int]]]
"""What a host's preemptible VMs use, by band of priority, lowest first."""


class Prospects:
    def __init__(
        self, priority: int, being_left: Iterable[str], world: World, pay: Callable[[int], None]
    ) -> None:
        """`being_left` are the hosts of VMs that were named already."""
        self._priority, self._fleet, self._pay = priority, world.fleet, pay
        rows = world.fleet.hosts.rows
        self._being_left = {rows[host] for host in being_left if host in rows}
        self._orders: dict[Hashable, Rows] = {}
        self._ruled_out: defaultdict[Hashable, set[int]] = defaultdict(set)

    def rows(self, demand: Demand, obstacles: Obstacles, within: Mask) -> Iterator[int]:
        """The likeliest to cost least first, and those that a group forbids last."""
        if demand.key not in self._orders:
            self._orders[demand.key] = self._order(demand, obstacles)
        order, ruled_out = self._orders[demand.key], self._ruled_out[demand.key]
        for allowed in (obstacles.groups_allow, ~obstacles.groups_allow):
            rows = order[(within & obstacles.suitable & allowed)[order]]
            yield from (row for row in map(int, rows) if row not in ruled_out)

    def rule_out(self, demand: Demand, row: int) -> None:
        self._ruled_out[demand.key].add(row)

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
    def _bands(self) -> dict[int, Bands]:
        """By row, for the hosts that may have a VM of lower priority to stop."""
        hosts, found = self._fleet.hosts, {}
        self._pay(len(hosts) // 2)
        for row, name in enumerate(hosts.names):
            if PREEMPTIBLE in (used := hosts.used_by(name)):
                self._pay(len(used) // 2)
                bands: defaultdict[int, dict[str, int]] = defaultdict(dict)
                for counter, amount in used.items():
                    if counter.startswith(f"{PREEMPTIBLE}/"):
                        *_, band, resource = counter.split("/")
                        bands[int(band)][resource] = amount
                if lower := sorted(each for each in bands.items() if each[0] < self._priority):
                    found[row] = lower
        return found

    @cached_property
    def _least_important(self) -> Rows:
        lowest = {row: bands[0][0] for row, bands in self._bands.items()}
        first = lowest | dict.fromkeys(self._being_left, -inf)
        return np.array(sorted(first, key=lambda row: (first[row], row)), np.intp)

    def _order(self, demand: Demand, obstacles: Obstacles) -> Rows:
        fleet = self._fleet
        own = {
            resource: missing * fleet.hosts.column(resource).present
            for resource, missing in obstacles.missing.items()
        }
        bands, counts = np.full(len(fleet.hosts), np.inf), np.zeros(len(fleet.hosts))
        rows = [row for row in self._bands if obstacles.suitable[row]]
        self._pay(len(rows) * (3 + len(own)))
        for row in rows:
            missing = {name: amount for name, each in own.items() if (amount := each.item(row))}
            bands[row], counts[row] = _estimate(self._bands[row], missing)
        # What holds back a host that has room of its own is a pool or a group.
        has_room = ~np.any(list(own.values()), axis=0) if own else np.ones(len(bands), bool)
        if len(self._least_important):
            bands[has_room] = np.minimum(bands[has_room], self._priority)
        bands[list(self._being_left)] = -np.inf
        order = np.lexsort((counts, bands))
        return order[bands[order] < np.inf]


def _estimate(bands: Bands, missing: dict[str, int]) -> tuple[float, int]:
    """The highest band that must go to free these amounts, and about how many VMs."""
    freed = dict.fromkeys([*missing, INSTANCES], 0)
    for band, used in bands:
        for resource in freed:
            freed[resource] += used.get(resource, 0)
        if all(freed[resource] >= amount for resource, amount in missing.items()):
            share = max((amount / freed[name] for name, amount in missing.items()), default=0)
            return band, ceil(share * freed[INSTANCES] / ONE)
    return inf, 0

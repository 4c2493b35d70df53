"""Whether some hosts' VMs would surely find room elsewhere, told by counting and not by planning.

A move that keeps its pools takes nothing but room on one host. So if each of n VMs could go to n
hosts, all can go, in any order. In a healthy fleet that settles nearly every host's loss.
"""

from collections.abc import Collection, Hashable

import numpy as np

from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.engine.analysis.steps import a_move
from scheduler_worker.engine.placement.choice import discount_source
from scheduler_worker.engine.placement.demands import demands
from scheduler_worker.engine.placement.layouts import as_it_lies
from scheduler_worker.engine.rules.demand import POOLS
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.registry import fitting
from scheduler_worker.engine.state.allocation import Allocation, pools_of, resources_of
from scheduler_worker.engine.state.world import World

_NOT_ITS_KIND = ("site", "groups", "revision", "since", "settled")


class Headroom:
    """The world must not change between questions."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._kept: dict[str, list[str]] = {}
        """For each kind of VM, the host attributes that its move must keep."""
        self._options: dict[Hashable, int] = {}

    def surely_absorbs(self, hosts: Collection[str], vms: Collection[str]) -> bool:
        """False means only that counting cannot tell."""
        if self._world.policy.filters:  # a site's own filter may look at anything
            return False
        allocations = {name: self._world.instances[name] for name in vms}
        groups = [key for allocation in allocations.values() for key in _hard_groups(allocation)]
        # One member's move can close, or open, a whole domain to another.
        if len(set(groups)) < len(groups) or any("target" in each for each in allocations.values()):
            return False
        needed = len(hosts) + len(vms)
        return all(self._count(name, each) >= needed for name, each in allocations.items())

    def _count(self, name: str, allocation: Allocation) -> int:
        """At least how many hosts would take a VM. It is worked out once for VMs of one kind."""
        if _hard_groups(allocation):
            return self._count_afresh(name)[0]
        site = allocation["site"]
        rest = {key: value for key, value in allocation.items() if key not in _NOT_ITS_KIND}
        kind = repr((rest, resources_of(site), pools_of(site), as_it_lies(None, site)))

        def key() -> Hashable:
            values = [self._world.fleet.value(site["host"], each) for each in self._kept[kind]]
            return kind, repr(values)

        if kind not in self._kept or key() not in self._options:
            count, self._kept[kind] = self._count_afresh(name)
            self._options[key()] = count
        return self._options[key()]

    def _count_afresh(self, name: str) -> tuple[int, list[str]]:
        world = self._world
        try:
            [demand] = demands(a_move([name], keep=[POOLS]), world)
        except InvalidRequestError:
            return 0, []
        with world.trial():
            discount_source(demand, world)
            fits = fitting(demand, world)
        return int(np.count_nonzero(fits)), [each for each in demand.keep if each != POOLS]


def _hard_groups(allocation: Allocation) -> list[tuple[str, str]]:
    members = allocation.get("groups", ())
    return [(allocation["project"], m["name"]) for m in members if POLICIES[m["policy"]].is_hard]

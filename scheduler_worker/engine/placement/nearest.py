"""Where a VM would fit soonest: the place on which least must still come free."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import Choice, choose
from scheduler_worker.engine.placement.stepwise import Obstacles, only
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import HOST, POOL, Charges, Site, footprint
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.hardware.counters import MEMORY, PAGED
from scheduler_worker.engine.state.reservations import KEPT, kept
from scheduler_worker.engine.state.world import World

_MOST_HOSTS_TRIED = 64
_MOST_PLACES_COMPARED = 16
"""Among one host's nodes and devices."""


class Nearest:
    def __init__(self, instance_ids: Sequence[str], world: World, budget: Budget) -> None:
        self._instance_ids, self._world, self._budget = instance_ids, world, budget
        self.lack = 0.0
        """The shares of their resources that its choices so far lack, summed."""

    def clear(self, demand: Demand, within: Mask) -> Choice | None:
        """A place as if the VMs there had left. What is kept for others stays taken."""
        world = self._world
        if not self._budget.spend(costs.of_obstacles(demand, world.fleet)):
            return None
        obstacles = Obstacles(demand, world)
        lack = obstacles.lack()
        rows = np.flatnonzero(within & obstacles.suitable & obstacles.groups_allow)
        for row in rows[np.argsort(lack[rows], kind="stable")][:_MOST_HOSTS_TRIED].tolist():
            host = world.fleet.hosts.names[row]
            short = [name for name, missing in obstacles.missing.items() if missing[row]]
            with world.trial():
                world.discount(self._could_come_free(host, short))
                choices = list(self._places(demand, host))
            if choices:
                self.lack += lack.item(row)
                return min(choices, key=lambda choice: _parts_lacking(choice.site, world.fleet))
        return None

    def _places(self, demand: Demand, host: str) -> Iterator[Choice]:
        for skip in range(_MOST_PLACES_COMPARED):
            is_paid = self._budget.spend_on_choice(demand)
            if not (
                choice := is_paid and choose(demand, self._world, only(host, self._world), skip)
            ):
                return
            yield choice
            if "numa" not in choice.site and "devices" not in choice.site:
                return

    def _could_come_free(self, host: str, short: Sequence[str]) -> Charges:
        """What other VMs use of the host, and in its pools of the resources that it is short of."""
        fleet, instances = self._world.fleet, self._world.instances
        pools = [pool for pool in fleet.properties[host].pools if pool in fleet.pools.rows]
        owners = {POOL + pool: fleet.pools.used_by(pool) for pool in pools}
        charges = {
            owner: {
                name: amount - used.get(kept(name), 0)
                for name, amount in used.items()
                if not name.startswith(KEPT) and (owner.startswith(HOST) or name in short)
            }
            for owner, used in (owners | {HOST + host: _counters(host, fleet)}).items()
        }
        for own in (instances[name] for name in self._instance_ids if name in instances):
            for owner, amounts in footprint(own).items():
                for name in amounts.keys() & charges.get(owner, ()):
                    charges[owner][name] -= amounts[name]
        return charges


def _counters(host: str, fleet: Fleet) -> Mapping[str, int]:
    """As its account has them: with its hardware's, and huge pages apart from other memory."""
    plain = fleet.hosts.used_by(host)
    if host not in fleet.hardware.hosts:
        return plain
    own = fleet.hardware.hosts[host].usage()
    return {**plain, **own, MEMORY: plain.get(MEMORY, 0) - own.get(PAGED, 0)}


def _parts_lacking(site: Site, fleet: Fleet) -> float:
    """The shares of a site's nodes, threads and devices that are in use, summed."""
    if (machine := fleet.hardware.hosts.get(site["host"])) is None:
        return 0
    return sum(
        max(0, machine.used(counter) + amount - limit) / amount
        for counter, amount in site["charges"][HOST + site["host"]].items()
        if (limit := machine.limit(counter)) is not None
    )

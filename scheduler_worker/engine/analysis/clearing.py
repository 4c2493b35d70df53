"""Making room on a host, by moving as few of its VMs as will do."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.contract.requests import Strategy
from scheduler_worker.engine.analysis.mover import Mover, Unit, because, count
from scheduler_worker.engine.analysis.steps import Step
from scheduler_worker.engine.placement import costs
from scheduler_worker.engine.placement.budget import Budget
from scheduler_worker.engine.placement.choice import choose
from scheduler_worker.engine.placement.stepwise import Obstacles
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.engine.state.allocation import ONE
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World

_HOSTS_AT_ONCE = 16

Lack = Callable[[], Mapping[str, int]]
"""The amounts that a host has still to free; none once it is done."""


@dataclass(frozen=True)
class Clearing:
    """Each method leaves in the world the moves that it returns, and nothing else."""

    mover: Mover
    budget: Budget
    onto: Mask
    """Where the VMs that are in the way may go."""
    depth: int = 1
    """How many times over room may be made for a VM that is itself in the way."""
    strategy: Strategy | None = "pack"
    """For them; None for their own."""

    def make_room(self, demand: Demand, within: Mask) -> list[Step] | None:
        """The fewest moves that it finds after which a demand fits one of these hosts."""
        world, fleet = self.mover.world, self.mover.world.fleet
        if not (
            self.budget.spend(costs.of_obstacles(demand, fleet)) and is_scattered(demand, fleet)
        ):
            return None
        try:
            for hosts in _nearly_fitting(demand, within, world):
                vms = sum(fleet.hosts.used(host, INSTANCES) for host in hosts) // ONE
                if not self.budget.spend(costs.of_reading_vms(vms) + costs.of_sizing(2 * vms)):
                    break
                self.mover.load(hosts)
                # A second move to allow the first is a last resort.
                for depth in range(self.depth + 1):
                    if steps := replace(self, depth=depth)._on_the_best(demand, hosts):
                        return steps
        except PluginError:
            pass
        return None

    def clear(self, host: str, lack: Lack, spared: Sequence[Unit] = ()) -> list[Step]:
        """Move VMs off a host until it lacks nothing, or no move helps."""
        mover, world, steps = self.mover, self.mover.world, []
        away = replace(self, onto=self.onto & ~mover.mask([host]))
        units = [unit for unit in mover.units_on(host) if unit not in spared]
        mark, before = world.mark(), {n: world.instances[n] for unit in units for n in unit}
        gone = []
        while (missing := lack()) and (unit := self._most_helpful(units, missing)):
            units.remove(unit)
            if moved := away.move(unit, away.onto):
                steps += moved
                gone.append(unit)
        # A later move may have made an earlier one needless.
        for unit in () if missing else gone[:-1]:
            with world.trial():
                for name in unit:
                    world.set(name, before[name])
                is_needless = not lack()
            if is_needless:
                world.undo_to(mark)
                return self.clear(host, lack, [*spared, unit])
        return steps

    def move(self, unit: Unit, within: Mask) -> list[Step]:
        """To one of these hosts that has room, or else to one on which room is made."""
        mover, world = self.mover, self.mover.world
        wanted = mover.demands(unit, self.strategy, self.budget)
        if step := mover.move(wanted, within):
            return [step]
        mark, deeper = world.mark(), replace(self, depth=self.depth - 1)
        first = self.depth and len(wanted) == 1 and deeper.make_room(wanted[0], within)
        if first and (step := mover.move(wanted, within)):
            return [*first, step]
        world.undo_to(mark)
        return []

    def _on_the_best(self, demand: Demand, hosts: list[str]) -> list[Step] | None:
        mover, world = self.mover, self.mover.world
        lacks = {host: partial(_lack, demand, host, mover) for host in hosts}
        fewest = {host: self._at_least(host, demand) for host in hosts}
        best, most = None, math.inf
        for host in sorted(hosts, key=fewest.__getitem__):
            if fewest[host] + self.depth >= most:
                break
            with world.trial():
                steps = self.clear(host, lacks[host])
                if steps and count(steps) < most and not lacks[host]():
                    ends = {n: world.instances[n] for step in steps for n in step.instance_ids}
                    best, most = (host, steps, ends), count(steps)
        if best is None:
            return None
        host, steps, ends = best
        for name, allocation in ends.items():
            world.set(name, allocation)
        return [for_the_sake_of(f"makes room on {host} for {demand.instance_id}", s) for s in steps]

    def _at_least(self, host: str, demand: Demand) -> float:
        """How many moves it takes to free each amount, were there room for any VM elsewhere."""
        mover, units = self.mover, self.mover.units_on(host)
        if not (missing := _shortfall(demand, host, mover.world)):
            return 1 if self._fits_without(units, host, demand) else math.inf
        sizes, needed = list(map(mover.size, units)), []
        for resource, amount in missing.items():
            freed = np.cumsum(sorted((size[resource] for size in sizes), reverse=True))
            enough = int(np.searchsorted(freed, amount))
            needed.append(enough + 1 if enough < len(sizes) else math.inf)
        return max(needed)

    def _fits_without(self, units: list[Unit], host: str, demand: Demand) -> bool:
        """A host may be refused for what no move changes, such as its unconfirmed builds."""
        world = self.mover.world
        cost = costs.of_setting_aside(len(units)) + costs.of_choice(demand, world.fleet)
        if not self.budget.spend(cost):
            return False
        with world.trial():
            for name in chain(*units):
                world.set(name, None)
            return not _lack(demand, host, self.mover)

    def _most_helpful(self, units: list[Unit], missing: Mapping[str, int]) -> Unit | None:
        """The one that frees most of what is missing for each move; of equals, the cheapest."""
        if not self.budget.spend(costs.of_sizing(len(units))):
            return None

        def freed(unit: Unit) -> float:
            size = self.mover.size(unit)
            return sum(min(size[r], amount) / amount for r, amount in missing.items()) / len(unit)

        helps = [(share, unit) for unit in units if (share := freed(unit))]
        most = max((share for share, _ in helps), default=0)
        return min((u for share, u in helps if share == most), key=self.mover.cost, default=None)


def for_the_sake_of(reason: str, step: Step) -> Step:
    """A step that makes room for another keeps its own reason."""
    return step if step.why.startswith("makes room") else because(reason, step)


def _lack(demand: Demand, host: str, mover: Mover) -> Mapping[str, int]:
    if missing := _shortfall(demand, host, mover.world):
        return missing
    # The totals are enough, but they may lie badly among the host's nodes and devices.
    return {} if choose(demand, mover.world, mover.mask([host])) else demand.resources


def _shortfall(demand: Demand, host: str, world: World) -> dict[str, int]:
    table = world.fleet.hosts
    return {
        resource: missing
        for resource, amount in demand.resources.items()
        if (stock := table.stock(host, resource)).is_enforced
        and (missing := amount + table.used(host, resource) - stock.capacity) > 0
    }


def is_scattered(demand: Demand, fleet: Fleet) -> bool:
    """Whether the hosts have enough between them. If not the cell is full, and no move helps."""
    return all(
        fleet.hosts.column(resource).spare().sum(dtype=float, where=fleet.ready) >= amount
        for resource, amount in demand.resources.items()
        if resource not in fleet.pools.resources
    )


def _nearly_fitting(demand: Demand, within: Mask, world: World) -> Iterator[list[str]]:
    """The hosts that only their VMs keep from fitting, a few at a time; the least lacking first."""
    table, obstacles = world.fleet.hosts, Obstacles(demand, world)
    suitable = within & obstacles.suitable & obstacles.groups_allow
    for resource, missing in obstacles.missing.items():
        suitable &= table.column(resource).present | (missing == 0)  # no move frees a pool's room
    rows = np.flatnonzero(suitable)
    rows = rows[np.argsort(obstacles.lack()[rows], kind="stable")]
    for start in range(0, len(rows), _HOSTS_AT_ONCE):
        yield [table.names[row] for row in rows[start : start + _HOSTS_AT_ONCE]]

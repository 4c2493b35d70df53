"""Hosts for a request's instances one after another, with a way to clear room for each."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from scheduler_worker.engine.placement.attempt import Attempt
from scheduler_worker.engine.placement.choice import Choice, choose, discount_source
from scheduler_worker.engine.rules import supply
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.plugins import PluginError
from scheduler_worker.engine.rules.registry import all_checks
from scheduler_worker.engine.rules.rule import Stage
from scheduler_worker.engine.rules.slots import affinity_areas
from scheduler_worker.engine.state.allocation import Allocation, Site, footprint
from scheduler_worker.engine.state.arrays import Amounts, Mask
from scheduler_worker.engine.state.world import World

Clear = Callable[[Demand, Mask], Choice | None]
"""Gives a place on one of these hosts, none of which has room, if room can be had there."""


def stepwise(
    attempt: Attempt,
    demands: Sequence[Demand],
    world: World,
    hosts: Mapping[str, str],
    clear: Clear | None = None,
) -> list[Choice]:
    """Leaves the claims in the world if every demand got one, and nothing otherwise.

    An instance that is in `hosts` may have only that one. It never takes a choice back, but
    starts again in the next domain that the request's new affinity groups could have.
    """
    budget, mark = attempt.budget(demands), world.mark()
    areas = affinity_areas(demands[0], world)
    untried, everywhere = np.ones(len(areas), bool), np.ones(len(areas), bool)
    while untried.any():
        attempt.free_failed_boots(demands)
        choices: list[Choice] = []
        for demand in demands:
            within = everywhere if choices else untried
            if demand.instance_id in hosts:
                within = within & only(hosts[demand.instance_id], world)
            choice = budget.spend_on_choice(demand) and _choose(demand, world, within, clear)
            if not choice:
                break
            attempt.claim(demand, choice)
            choices.append(choice)
        else:
            return choices
        world.undo_to(mark)
        if not choices:
            break
        untried &= areas != areas[choices[0].row]
    return []


def _choose(demand: Demand, world: World, within: Mask, clear: Clear | None) -> Choice | None:
    try:
        return choose(demand, world, within) or (clear(demand, within) if clear else None)
    except PluginError:
        return None  # the request's refusal tells of it


def only(host: str, world: World) -> Mask:
    mask = np.zeros(len(world.fleet.hosts), bool)
    if host in world.fleet.hosts.rows:
        mask[world.fleet.hosts.rows[host]] = True
    return mask


class Obstacles:
    """What stands between one demand and each host."""

    def __init__(self, demand: Demand, world: World) -> None:
        fleet = world.fleet
        self.suitable: Mask = np.ones(len(fleet.hosts), bool)
        """The hosts that would do but for room, and for the members of a group that are there."""
        self.groups_allow: Mask = np.ones(len(fleet.hosts), bool)
        self.missing: dict[str, Amounts] = {}
        """By resource, how much must come free on each host, or in the best of its pools."""
        self._resources = demand.resources
        binding = {each["name"] for each in demand.groups if POLICIES[each["policy"]].binds_members}
        with world.trial():
            discount_source(demand, world)
            for rule, check in all_checks(demand, world):
                if rule.stage < Stage.ROOM or (
                    rule.stage == Stage.GROUP and check.subject in binding
                ):
                    self.suitable &= check.passes
                elif rule.stage == Stage.GROUP:
                    self.groups_allow &= check.passes
            for resource, amount in demand.resources.items():
                column, spare = fleet.hosts.column(resource), supply.spare(demand, resource, fleet)
                free = np.where(column.present, column.free - column.floor, spare)
                self.missing[resource] = np.maximum(amount - free, 0)

    def lack(self) -> NDArray[np.float64]:
        """For each host, the missing shares of the resources, summed."""
        shares = (self.missing[name] / amount for name, amount in self._resources.items())
        return sum(shares, np.zeros(len(self.suitable)))


def meets(claims: Iterable[Allocation]) -> Callable[[Site], bool]:
    """Tells whether a site shares an owner with these claims: their project, for a group."""
    owners = {owner for claim in claims for owner in footprint(claim)}
    return lambda site: not owners.isdisjoint(site["charges"])

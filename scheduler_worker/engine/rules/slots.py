"""How many copies of one VM would fit, counted without placing them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters import builds
from scheduler_worker.engine.rules.groups import POLICIES, rule_text
from scheduler_worker.engine.rules.groups.policy import look_up
from scheduler_worker.engine.rules.hardware import copies as on_hardware
from scheduler_worker.engine.rules.supply import pool_spare
from scheduler_worker.engine.state.arrays import PLENTY, Amounts, Mask, Rows
from scheduler_worker.engine.state.world import World


class SharedLimit(NamedTuple):
    """Hosts that draw on the same allowance: a domain's, or a pool's."""

    text: str
    codes: Rows
    """For each host, which allowance it draws on."""
    allowances: Amounts
    exact: bool = True


def host_limits(demand: Demand, world: World) -> Iterator[tuple[str, Amounts]]:
    """For each rule that limits hosts one by one, its text and how many copies each may take."""
    for resource, amount in demand.resources.items():
        column = world.fleet.hosts.column(resource)
        own = (column.free - column.floor) // amount
        if resource in world.fleet.pools.resources:
            copies, lists, list_of_host = _pool_copies(demand, resource, world)
            pooled = np.append(copies, 0)[lists].sum(axis=1).take(list_of_host)
            own = np.where(column.present, own, pooled)
        yield resource, own
    yield from on_hardware.limits(demand, world.fleet)
    if (left := builds.builds_left(demand, world)) is not None:
        yield builds.TEXT, left
    for limit in _group_limits(demand, world):
        yield limit.text, limit.allowances.take(limit.codes)


def host_slots(demand: Demand, world: World, fits: Mask) -> Amounts:
    """How many copies each fitting host could take if no other host took any."""
    slots: Amounts = fits * np.int64(PLENTY)
    for _, limit in host_limits(demand, world):
        np.minimum(slots, limit, out=slots)
    np.maximum(slots, 0, out=slots)
    return slots


def shared_limits(demand: Demand, world: World) -> list[SharedLimit]:
    domains = [each for each in _group_limits(demand, world) if np.bincount(each.codes).max() > 1]
    pooled = [name for name in demand.resources if name in world.fleet.pools.resources]
    return domains + [_pool_limit(demand, name, world) for name in pooled]


def is_exact(limits: list[SharedLimit]) -> bool:
    """Whether `most_in_areas` is reached by placing copies in any order.

    It is while hosts share at most one kind of allowance. Two kinds can cross, as racks and power
    feeds do, and then an early choice can spoil a later one.
    """
    return len(limits) < 2 and all(limit.exact for limit in limits)


def most_in_areas(areas: Rows, slots: Amounts, limits: list[SharedLimit]) -> Amounts:
    """An upper bound on the copies that fit in each area of hosts, taking each area alone."""
    most = np.bincount(areas, slots)
    for limit in limits:
        width = len(limit.allowances)
        pairs, pair_of_host = np.unique(areas * width + limit.codes, return_inverse=True)
        in_pair = np.minimum(np.bincount(pair_of_host, slots), limit.allowances[pairs % width])
        most = np.minimum(most, np.bincount(pairs // width, in_pair))
    return most.astype(np.int64)


def affinity_areas(demand: Demand, world: World) -> Rows:
    """Hosts numbered so that two share an area if every new affinity group could span them."""
    areas = np.zeros(len(world.fleet.hosts), np.intp)
    for member in demand.groups:
        if POLICIES[member["policy"]].binds_members:
            group, scope = look_up(member, demand, world)
            if not group.others(scope, demand.moving_together).size:
                areas = np.unique(areas * len(scope.values) + scope.codes, return_inverse=True)[1]
    return areas


def _group_limits(demand: Demand, world: World) -> Iterator[SharedLimit]:
    for member in demand.groups:
        if (left := POLICIES[member["policy"]].allowances(member, demand, world)) is not None:
            yield SharedLimit(rule_text(member), world.fleet.scope(member["scope"]).codes, left)


def _pool_copies(demand: Demand, resource: str, world: World) -> tuple[Amounts, Rows, Rows]:
    """How many copies each pool holds, and `Fleet.pool_lists` cut down to the usable pools."""
    fleet, amount = world.fleet, demand.resources[resource]
    column = fleet.pools.column(resource)
    roomy = pool_spare(demand, resource, fleet) >= amount
    copies = np.minimum((column.free - column.floor) // amount, PLENTY) * roomy
    lists, list_of_host = fleet.pool_lists()
    usable = np.where(np.append(roomy, False)[lists], lists, -1)
    # A host that has the resource itself gets the last list, which is empty.
    usable = np.append(usable, np.full_like(usable[:1], -1), axis=0)
    return copies, usable, np.where(fleet.hosts.column(resource).present, len(lists), list_of_host)


def _pool_limit(demand: Demand, resource: str, world: World) -> SharedLimit:
    copies, lists, list_of_host = _pool_copies(demand, resource, world)
    # Hosts that list the same usable pools draw on one allowance: the sum of those pools.
    in_use, list_of_host = np.unique(list_of_host, return_inverse=True)
    distinct, codes = np.unique(lists[in_use], axis=0, return_inverse=True)
    members = [set(pools) - {-1} for pools in distinct.tolist()]
    if sum(map(len, members)) == len(set().union(*members)):
        sums = [copies[list(pools)].sum() if pools else PLENTY for pools in members]
        return SharedLimit(resource, codes.ravel()[list_of_host], np.array(sums))
    # The lists overlap, so all that can be said quickly is what the pools hold together.
    pooled = np.where((lists[in_use] >= 0).any(axis=1), 1, 0)[list_of_host]
    return SharedLimit(resource, pooled, np.array([PLENTY, copies.sum()]), exact=False)

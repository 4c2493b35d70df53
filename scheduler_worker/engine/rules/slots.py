"""How many copies of one VM would fit, counted without placing them."""

from typing import NamedTuple

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters.builds import RULE as BUILDS_RULE
from scheduler_worker.engine.rules.filters.builds import builds_left
from scheduler_worker.engine.rules.filters.groups import rule_name
from scheduler_worker.engine.state.arrays import Amounts, Mask, Rows
from scheduler_worker.engine.state.world import World

PLENTY = 10**9
"""The count where nothing sets a limit."""


class SharedLimit(NamedTuple):
    """Hosts that draw on the same allowance: a domain's, or a pool's."""

    rule: str
    codes: Rows
    """For each host, which allowance it draws on."""
    allowances: Amounts
    exact: bool = True


def host_limits(demand: Demand, world: World) -> dict[str, Amounts]:
    """For each rule that limits hosts one by one, how many copies it lets each take."""
    limits = {}
    for resource, amount in demand.resources.items():
        column = world.fleet.hosts.column(resource)
        limits[resource] = (column.free - column.floor) // amount
        if resource in world.fleet.pools.columns:
            copies, usable = _pool_copies(resource, amount, world)
            pooled = np.append(copies, 0)[usable].sum(axis=1)
            limits[resource] = np.where(column.present, limits[resource], pooled)
    if (builds := builds_left(demand, world)) is not None:
        limits[BUILDS_RULE] = builds
    for limit in _group_limits(demand, world):
        limits[limit.rule] = limit.allowances.take(limit.codes)
    return limits


def host_slots(demand: Demand, world: World, fits: Mask) -> Amounts:
    """How many copies each fitting host could take if no other host took any."""
    slots: Amounts = fits * np.int64(PLENTY)
    for limit in host_limits(demand, world).values():
        np.minimum(slots, limit, out=slots)
    np.maximum(slots, 0, out=slots)
    return slots


def shared_limits(demand: Demand, world: World) -> list[SharedLimit]:
    hosts = len(world.fleet.hosts)
    domains = [each for each in _group_limits(demand, world) if len(each.allowances) < hosts]
    pooled = [name for name in demand.resources if name in world.fleet.pools.columns]
    return domains + [_pool_limit(name, demand.resources[name], world) for name in pooled]


def is_exact(limits: list[SharedLimit]) -> bool:
    """Whether `most_in_cells` is reached by placing copies in any order.

    It is while hosts share at most one kind of allowance. Two kinds can cross, as racks and power
    feeds do, and then an early choice can spoil a later one.
    """
    return len(limits) < 2 and all(limit.exact for limit in limits)


def most_in_cells(cells: Rows, slots: Amounts, limits: list[SharedLimit]) -> Amounts:
    """An upper bound on the copies that fit in each cell of hosts, taking each cell alone."""
    most = np.bincount(cells, slots)
    for limit in limits:
        width = len(limit.allowances)
        pairs, pair_of_host = np.unique(cells * width + limit.codes, return_inverse=True)
        in_pair = np.minimum(np.bincount(pair_of_host, slots), limit.allowances[pairs % width])
        most = np.minimum(most, np.bincount(pairs // width, in_pair))
    return most.astype(np.int64)


def affinity_cells(demand: Demand, world: World) -> Rows:
    """Hosts numbered so that two share a number if every new affinity group could span them."""
    cells = np.zeros(len(world.fleet.hosts), np.intp)
    for member in demand.groups:
        if member["policy"] != "affinity":
            continue
        occupied = world.group(demand.project, member["name"]).domains.values()
        if all(members.keys() <= demand.companions for members in occupied):
            scope = world.fleet.scope(member["scope"])
            cells = np.unique(cells * len(scope.domains) + scope.codes, return_inverse=True)[1]
    return cells


def _group_limits(demand: Demand, world: World) -> list[SharedLimit]:
    limits = []
    for member in demand.groups:
        if member["policy"] == "anti-affinity":
            most, scope = member["max_per_domain"], world.fleet.scope(member["scope"])
            left = {
                domain: max(0, most - len(members.keys() - {demand.instance_id}))
                for domain, members in world.group(demand.project, member["name"]).domains.items()
            }
            table = scope.table(left, most, np.int64)
            limits.append(SharedLimit(rule_name(member), scope.codes, table))
    return limits


def _pool_copies(resource: str, amount: int, world: World) -> tuple[Amounts, Rows]:
    """How many copies each pool holds, and each host's usable pools, padded with -1."""
    fleet = world.fleet
    column = fleet.pools.columns[resource]
    roomy = fleet.pool_spare(resource) >= amount
    copies = np.minimum((column.free - column.floor) // amount, PLENTY) * roomy
    listed = fleet.pool_rows()
    usable = np.append(roomy, False)[listed] & ~fleet.hosts.column(resource).present[:, None]
    return copies, np.where(usable, listed, -1)


def _pool_limit(resource: str, amount: int, world: World) -> SharedLimit:
    copies, usable = _pool_copies(resource, amount, world)
    # Hosts that list the same usable pools draw on one allowance: the sum of those pools.
    sets, codes = np.unique(usable, axis=0, return_inverse=True)
    members = [set(pools) - {-1} for pools in sets.tolist()]
    if sum(map(len, members)) == len(set().union(*members)):
        sums = [copies[list(pools)].sum() if pools else PLENTY for pools in members]
        return SharedLimit(resource, codes.ravel(), np.array(sums))
    # The sets overlap, so all that can be said quickly is what the pools hold together.
    pooled = np.where((usable >= 0).any(axis=1), 1, 0)
    return SharedLimit(resource, pooled, np.array([PLENTY, copies.sum()]), exact=False)

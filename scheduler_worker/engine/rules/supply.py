"""What hosts and their pools can give one demand. Every rule reads the pools through this."""

import numpy as np

from scheduler_worker.engine.rules.demand import POOLS, Demand
from scheduler_worker.engine.rules.suppliers import suppliers
from scheduler_worker.engine.state.arrays import Amounts, Mask
from scheduler_worker.engine.state.fleet import Fleet


def usable_pools(demand: Demand, resource: str, fleet: Fleet) -> Mask:
    """The pools from which a demand may draw a resource."""
    if resource in demand.source_resources and POOLS in demand.keep:
        # What is on its host's own disks stays out of pools.
        usable = _only(demand.source_pools.get(resource), fleet)
    else:
        usable = np.ones(len(fleet.pools), bool)
    for condition in demand.constraints if fleet.pool_attributes else ():
        if (found := suppliers(condition, fleet)) and found.resource == resource:
            usable &= found.pools
    return usable


def pool_spare(demand: Demand, resource: str, fleet: Fleet) -> Amounts:
    """The most that a demand could take now from each pool."""
    pools = fleet.pools
    spare = pools.column(resource).spare()
    for name, low in pools.low.items():
        if resource in low:
            # Data that stays where it is takes no more of what is really free.
            stays = demand.source_pools.get(resource) == name
            held = demand.source_resources[resource] if stays else 0
            spare[pools.rows[name]] = min(spare[pools.rows[name]], held)
    return spare * usable_pools(demand, resource, fleet)


def spare(demand: Demand, resource: str, fleet: Fleet) -> Amounts:
    """The most that a demand could take now on each host, its pools included."""
    own = fleet.hosts.column(resource).spare()
    if resource not in fleet.pools.resources:
        return own
    return _or_best_pool(resource, own, pool_spare(demand, resource, fleet), fleet)


def largest(demand: Demand, resource: str, fleet: Fleet) -> Amounts:
    """The most that a demand could take on each host if everything were empty."""
    own = fleet.hosts.column(resource).largest
    if resource not in fleet.pools.resources:
        return own
    by_pool = fleet.pools.column(resource).largest * usable_pools(demand, resource, fleet)
    return _or_best_pool(resource, own, by_pool, fleet)


def drawing_on(pools: Mask, resource: str, fleet: Fleet) -> Mask:
    """The hosts that lack a resource themselves, and reach any of these pools."""

    def build() -> Mask:
        lists, list_of_host = fleet.pool_lists()
        reaches: Mask = np.append(pools, False)[lists].max(axis=1).take(list_of_host)
        return reaches & ~fleet.hosts.column(resource).present

    return fleet.cached(("drawing on", resource, pools.tobytes()), build)


def keeping_pools(demand: Demand, fleet: Fleet, *, with_room: bool = False) -> Mask:
    """The hosts on which a VM could go on using each of its pools."""
    hosts = np.ones(len(fleet.hosts), bool)
    for resource, pool in demand.source_pools.items():
        if amount := demand.resources.get(resource):
            current = _only(pool, fleet)
            if with_room:
                current &= pool_spare(demand, resource, fleet) >= amount
            hosts &= drawing_on(current, resource, fleet)
    return hosts


def _only(pool: str | None, fleet: Fleet) -> Mask:
    only = np.zeros(len(fleet.pools), bool)
    if pool and pool in fleet.pools.rows:
        only[fleet.pools.rows[pool]] = True
    return only


def _or_best_pool(resource: str, own: Amounts, by_pool: Amounts, fleet: Fleet) -> Amounts:
    lists, list_of_host = fleet.pool_lists()
    pooled = np.append(by_pool, 0)[lists].max(axis=1).take(list_of_host)
    return np.where(fleet.hosts.column(resource).present, own, pooled)

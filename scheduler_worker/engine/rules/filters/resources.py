"""Each resource must be there, on the host or in one of its pools."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.contract.fields import Json, from_milli
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


def size(demand: Demand, world: World) -> Iterator[Check]:
    """The host would hold the VM if it were empty."""
    fleet = world.fleet
    for resource, amount in demand.resources.items():
        passes = fleet.largest(resource) >= amount
        yield Check(resource, passes, partial(_detail, fleet, resource, amount))


def room(demand: Demand, world: World) -> Iterator[Check]:
    """The host has room now or, for what it lacks, one of its pools has."""
    fleet = world.fleet
    for resource, amount in demand.resources.items():
        passes = fleet.hosts.column(resource).has_room(amount)
        if resource in fleet.pools.columns:
            roomy = fleet.pool_spare(resource) >= amount
            key = ("supplied", resource, roomy.tobytes())
            passes |= fleet.by_definition.get(key, partial(_supplied, fleet, resource, roomy))
        yield Check(resource, passes, partial(_detail, fleet, resource, amount))


def _supplied(fleet: Fleet, resource: str, roomy: Mask) -> Mask:
    pooled: Mask = np.append(roomy, False)[fleet.pool_rows()].max(axis=1)
    return pooled & ~fleet.hosts.column(resource).present


def _detail(fleet: Fleet, resource: str, amount: int, row: int) -> Json:
    detail: Json = {
        "needed": from_milli(amount),
        "available": from_milli(fleet.spare(resource).item(row)),
    }
    if (largest := fleet.largest(resource).item(row)) < amount:
        detail["at_most"] = from_milli(largest)
    elif not fleet.hosts.column(resource).present[row]:
        pools = fleet.traits[fleet.hosts.names[row]].pools
        if low := [pool for pool in pools if resource in fleet.pools.low.get(pool, ())]:
            detail["pools_under_min_free"] = low
    return detail

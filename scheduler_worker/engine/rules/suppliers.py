"""Constraints on what supplies a resource: `disk_gb.tier = ssd` tests the pool, if it is pooled."""

from typing import NamedTuple

from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet


class Suppliers(NamedTuple):
    resource: str
    pools: Mask


def tested_resource(condition: Condition, fleet: Fleet) -> str | None:
    """The pooled resource whose name starts every attribute that a constraint tests."""
    if not fleet.pool_attributes:
        return None

    def find() -> str:
        names = [str(test.attribute).partition(".") for test in condition.constraint.tests()]
        resource = names[0][0]
        is_shared = all(start == resource and rest for start, _, rest in names)
        return resource if is_shared and resource in fleet.pools.resources else ""

    return fleet.cached(("tested resource", condition), find) or None


def suppliers(condition: Condition, fleet: Fleet) -> Suppliers | None:
    """The pools that meet a constraint, unless it is about hosts alone."""
    if (resource := tested_resource(condition, fleet)) is None:
        return None
    stocked = fleet.pools.column(resource).present
    return Suppliers(resource, meeting(condition, fleet.pools_as_hosts()) & stocked)

"""A project's limits."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from scheduler_worker.contract.fields import INSTANCES
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import ONE, resources_of
from scheduler_worker.engine.state.world import World


class Excess(NamedTuple):
    resource: str
    needed: int
    used: int
    limit: int


def over_quota(demands: Sequence[Demand], world: World) -> list[Excess]:
    """The limits that these demands would pass. What an instance already has costs nothing."""
    quota = world.fleet.quotas.get(demands[0].project)
    if quota is None:
        return []
    needed: Counter[str] = Counter()
    for demand in demands:
        old = world.instances.get(demand.instance_id)
        has = Counter({**resources_of(old["site"]), INSTANCES: ONE} if old else {})
        needed += Counter({**demand.resources, INSTANCES: ONE}) - has
    used = quota.get("used", {})
    return [
        Excess(resource, needed[resource], used.get(resource, 0), limit)
        for resource, limit in sorted(quota.get("limits", {}).items())
        if needed[resource] and used.get(resource, 0) + needed[resource] > limit
    ]

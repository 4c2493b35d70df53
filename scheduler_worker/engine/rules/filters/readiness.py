"""A cordoned or silent host takes no new VM."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.world import World


def readiness(demand: Demand, world: World) -> Iterator[Check]:
    hosts = world.fleet.hosts
    yield Check("cordoned", ~hosts.cordoned)
    yield Check("stale", hosts.fresh_until >= world.fleet.now)

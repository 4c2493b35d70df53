"""A cordoned, unhealthy or silent host takes no new VM."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Filter, RuleId, Stage
from scheduler_worker.engine.state.world import World

CORDONED, STALE = RuleId("readiness", "cordoned"), RuleId("readiness", "stale")


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    if world.fleet.all_ready:
        return
    yield Check("cordoned", world.fleet.uncordoned, None, CORDONED.subject)
    if not (healthy := world.fleet.hosts.healthy).all():
        yield Check("unhealthy", healthy, None, "unhealthy")
    yield Check("stale", world.fleet.fresh, None, STALE.subject)


FILTER = Filter("readiness", Stage.READY, _checks)

"""A host boots only so many VMs at once."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters.resources import NoRoom
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.allocation import BUILDS, ONE
from scheduler_worker.engine.state.arrays import Amounts
from scheduler_worker.engine.state.world import World

TEXT = "unconfirmed builds"


def builds_left(demand: Demand, world: World) -> Amounts | None:
    """How many more holds each host may take, if that limits this demand."""
    if not demand.held or world.policy.max_builds is None:
        return None
    # The counter has no capacity, so what is "free" is the negative of its usage.
    return world.policy.max_builds + world.fleet.hosts.column(BUILDS).free // ONE


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    if (left := builds_left(demand, world)) is not None:
        yield Check(TEXT, left > 0, lambda row: NoRoom("builds", needed=1, available=0))


FILTER = Filter("builds", Stage.ROOM, _checks, needs="held")

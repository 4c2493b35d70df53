"""A host that lists projects takes only theirs."""

from collections.abc import Iterator

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.world import World


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    def admits(projects: frozenset[str] | None) -> bool:
        return projects is None or demand.project in projects

    reserved_for = world.fleet.reserved_for()
    if any(reserved_for.values):
        passes = world.fleet.where(reserved_for, demand.project, lambda: admits)
        yield Check("reserved for other projects", passes)


FILTER = Filter("projects", Stage.RULES, _checks, inputs=("project",))

"""The rules that refuse hosts. A host is counted under the first that it fails."""

from collections.abc import Iterable

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters.avoided import avoided
from scheduler_worker.engine.rules.filters.builds import builds
from scheduler_worker.engine.rules.filters.constraints import constraints
from scheduler_worker.engine.rules.filters.groups import groups, scoped
from scheduler_worker.engine.rules.filters.min_free import min_free
from scheduler_worker.engine.rules.filters.projects import projects
from scheduler_worker.engine.rules.filters.readiness import readiness
from scheduler_worker.engine.rules.filters.resources import room, size
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.world import World

FILTERS: dict[Filter, Stage] = {
    avoided: Stage.RULES,
    projects: Stage.RULES,
    constraints: Stage.RULES,
    scoped: Stage.RULES,
    size: Stage.SIZE,
    readiness: Stage.READY,
    room: Stage.ROOM,
    min_free: Stage.ROOM,
    builds: Stage.ROOM,
    groups: Stage.GROUP,
}

# These give one answer for a demand's rules until a host's definition or readiness changes.
_STEADY = (constraints, scoped, readiness)
# A host with room is large enough, so `size` matters only to an explanation.
_LIVE = tuple(each for each in FILTERS if each not in (*_STEADY, size))


def fitting(demand: Demand, world: World) -> Mask:
    """The hosts that pass every filter."""
    fleet = world.fleet
    steady = fleet.by_status.get(
        demand.rules_key, lambda: _narrow(np.ones(len(fleet.hosts), bool), _STEADY, demand, world)
    )
    return _narrow(steady.copy(), _LIVE, demand, world)


def all_checks(demand: Demand, world: World) -> list[tuple[Stage, Check]]:
    """Every rule with its own result, in order: the slow way, for explanations."""
    return [(stage, check) for each, stage in FILTERS.items() for check in each(demand, world)]


def _narrow(mask: Mask, filters: Iterable[Filter], demand: Demand, world: World) -> Mask:
    for each in filters:
        for check in each(demand, world):
            mask &= check.passes
    return mask

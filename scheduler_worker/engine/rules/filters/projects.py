"""A host that lists projects takes only theirs."""

from collections.abc import Iterator

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.arrays import Mask
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import World


def projects(demand: Demand, world: World) -> Iterator[Check]:
    fleet = world.fleet
    reserved = fleet.by_definition.get("reserved", lambda: _reserved(fleet))
    if not reserved:
        return

    def build() -> Mask:
        passes = np.ones(len(fleet.hosts), bool)
        for allowed, rows in reserved.items():
            passes[rows] = demand.project in allowed
        return passes

    passes = fleet.by_definition.get(("project", demand.project), build)
    yield Check("reserved for other projects", passes)


def _reserved(fleet: Fleet) -> dict[frozenset[str], list[int]]:
    rows: dict[frozenset[str], list[int]] = {}
    for name, traits in fleet.traits.items():
        if traits.projects:
            rows.setdefault(traits.projects, []).append(fleet.hosts.rows[name])
    return rows

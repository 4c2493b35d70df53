"""A move leaves its host, and a retry goes to none that it has tried."""

from collections.abc import Iterator

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.world import World


def avoided(demand: Demand, world: World) -> Iterator[Check]:
    rows = world.fleet.hosts.rows
    for rule in dict.fromkeys(demand.avoid.values()) if demand.avoid else ():
        passes = np.ones(len(rows), bool)
        passes[[rows[h] for h, why in demand.avoid.items() if why == rule and h in rows]] = False
        yield Check(rule, passes)

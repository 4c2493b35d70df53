"""A move leaves its host, and a retry goes to none that it has tried."""

from collections.abc import Iterator

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check, Filter, Stage
from scheduler_worker.engine.state.world import World


def _checks(demand: Demand, world: World) -> Iterator[Check]:
    rows = world.fleet.hosts.rows
    by_reason: dict[str, list[int]] = {}
    for host, reason in demand.excluded.items():
        if host in rows:
            by_reason.setdefault(reason, []).append(rows[host])
    for reason, refused in by_reason.items():
        passes = np.ones(len(rows), bool)
        passes[refused] = False
        yield Check(reason, passes, subject=reason)


FILTER = Filter("excluded", Stage.RULES, _checks, needs="excluded")

"""Soft affinity and anti-affinity: domains with the most, or the fewest, members come first."""

import numpy as np

from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def soft_groups(demand: Demand, world: World, fits: Mask) -> Scores | None:
    soft = [member for member in demand.groups if member["policy"] not in HARD_POLICIES]
    if not soft:
        return None
    total = _scores(soft[0], demand, world)
    for member in soft[1:]:
        total = total + _scores(member, demand, world)
    return total / np.float32(len(soft))


def _scores(member: Membership, demand: Demand, world: World) -> Scores:
    counts = {
        domain: len(members) - (demand.instance_id in members)
        for domain, members in world.group(demand.project, member["name"]).domains.items()
    }
    most = max(counts.values(), default=0)
    scope = world.fleet.scope(member["scope"])
    table = scope.table(counts, 0, np.float32)
    if member["policy"] == "soft-affinity":
        return scope.to_hosts(table / max(most, 1))
    # A host in no domain may share one with any member, so it scores 0, below the fullest.
    scores: Scores = scope.to_hosts(1 - table / (most + 1)) * scope.covered
    return scores

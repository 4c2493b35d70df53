"""Soft affinity and anti-affinity: the mean of what each such group prefers."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    total, count = None, 0
    for member in demand.groups:
        if (scores := POLICIES[member["policy"]].prefers(member, demand, world)) is not None:
            total, count = scores if total is None else total + scores, count + 1
    return None if total is None else total / np.float32(count)


WEIGHER = Weigher("soft_groups", _scores, needs="groups")

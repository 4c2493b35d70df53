"""Leave a hard group room to grow."""

from functools import partial

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.rules.slots import host_slots
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    slots = partial(host_slots, demand, world, fits)
    asked = (POLICIES[m["policy"]].room_to_grow(m, demand, world, slots) for m in demand.groups)
    parts = [scores for scores in asked if scores is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    mean: Scores = np.mean(parts, axis=0)
    return mean


WEIGHER = Weigher("growth", _scores, needs="groups")

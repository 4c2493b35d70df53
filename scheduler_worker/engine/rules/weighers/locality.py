"""A VM stays near its data: a resize on its own host, and a move on its own pools."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.rules.supply import keeping_pools
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    if demand.source is None:
        return None
    home = world.fleet.hosts.rows.get(demand.source["host"])
    can_stay = home is not None and fits[home]
    if not (can_stay or demand.source_pools):
        return None
    scores = keeping_pools(demand, world.fleet, with_room=True).astype(np.float32)
    if can_stay:
        # Its own host counts for half, and its pools for the other half.
        scores[home] += 1
        scores /= 2
    return scores


WEIGHER = Weigher("locality", _scores, needs="source")

"""The summed weights of the preferences that a host meets, from the worst sum to the best."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand, fingerprint
from scheduler_worker.engine.rules.filters.constraints import meeting
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def preferences(demand: Demand, world: World, fits: Mask) -> Scores | None:
    wishes = demand.preferences
    span = sum(abs(wish.weight) for wish in wishes) if wishes else 0
    if not span:
        return None

    def build() -> Scores:
        total = np.full(len(fits), -sum(min(wish.weight, 0.0) for wish in wishes))
        for wish in wishes:
            total += wish.weight * meeting(wish, world.fleet)
        return np.asarray(total / span, np.float32)

    return world.fleet.by_definition.get(("preferences", fingerprint(wishes)), build)

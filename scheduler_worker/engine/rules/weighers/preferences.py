"""The summed weights of the preferences that a host meets, from the worst sum to the best."""

import numpy as np

from scheduler_worker.engine.rules.conditions import meeting
from scheduler_worker.engine.rules.demand import Condition, Demand
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    of_the_site = [Condition(each) for rule in demand.site_rules for each in rule.record.prefer]
    wishes = [*demand.preferences, *of_the_site]
    span = sum(abs(wish.weight) for wish in wishes)
    if not span:
        return None
    total = np.full(len(fits), -sum(min(wish.weight, 0.0) for wish in wishes))
    for wish in wishes:
        total += wish.weight * meeting(wish, world.fleet)
    return np.asarray(total / span, np.float32)


WEIGHER = Weigher("preferences", _scores, inputs=("all_preferences",), needs="all_preferences")

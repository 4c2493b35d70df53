"""A host that has been failing boots ranks last for a while."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    penalised = world.fleet.penalised
    return None if penalised is None else (~penalised).astype(np.float32)


WEIGHER = Weigher("boot_record", _scores)

"""`spread` prefers the host with the largest share left after the VM, and `pack` the smallest."""

from scheduler_worker.engine.arrays import Mask, Scores
from scheduler_worker.engine.demand import Demand
from scheduler_worker.engine.headroom import headroom
from scheduler_worker.engine.world import World


def strategy(demand: Demand, world: World, fits: Mask) -> Scores:
    return headroom(demand, world.fleet).scores

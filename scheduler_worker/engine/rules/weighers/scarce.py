"""Keep hosts with scarce resources, such as GPUs, for the VMs that need them."""

import numpy as np

from scheduler_worker.contract.fields import USUAL_RESOURCES
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def scarce(demand: Demand, world: World, fits: Mask) -> Scores | None:
    """The share of the unneeded scarce resources that a host lacks.

    A resource is scarce if it is not a usual one, and only some hosts have it.
    """

    def build() -> Scores | None:
        stocked = [
            column.capacity > 0
            for resource, column in world.fleet.hosts.columns.items()
            if resource not in USUAL_RESOURCES and resource not in demand.resources
        ]
        wasted = [has for has in stocked if has.any() and not has.all()]
        return (1 - np.mean(wasted, axis=0)).astype(np.float32) if wasted else None

    return world.fleet.by_definition.get(("scarce", *demand.resources), build)

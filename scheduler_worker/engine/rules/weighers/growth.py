"""Leave a hard group room to grow.

An affinity group can never leave the domain in which it starts, so it starts in the roomiest.
Each domain that a partition enters is lost to the others, so it stays in those that it has.
"""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.filters.groups import affinity_domains
from scheduler_worker.engine.rules.slots import host_slots
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.world import World


def growth(demand: Demand, world: World, fits: Mask) -> Scores | None:
    parts = []
    for member in demand.groups:
        if member["policy"] == "partition":
            parts.append(_partition(member, demand, world, fits))
        elif member["policy"] == "affinity" and affinity_domains(demand, member, world)[0] is None:
            parts.append(_roominess(member, demand, world, fits))
    if len(parts) < 2:
        return parts[0] if parts else None
    mean: Scores = np.mean(parts, axis=0)
    return mean


def _roominess(member: Membership, demand: Demand, world: World, fits: Mask) -> Scores:
    scope = world.fleet.scope(member["scope"])
    room = np.bincount(scope.codes, host_slots(demand, world, fits), len(scope.domains))
    return scope.to_hosts((room / max(room.max(), 1)).astype(np.float32))


def _partition(member: Membership, demand: Demand, world: World, fits: Mask) -> Scores:
    ours = {
        domain: 1
        for domain, members in world.group(demand.project, member["name"]).domains.items()
        if member["partition"] in members.values()
    }
    scope = world.fleet.scope(member["scope"])
    return scope.to_hosts(scope.table(ours, 0, np.float32))

"""Keep hosts with scarce resources, such as GPUs, for the VMs that need them."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Weigher
from scheduler_worker.engine.state.arrays import Mask, Scores
from scheduler_worker.engine.state.table import Table
from scheduler_worker.engine.state.world import World


def _scores(demand: Demand, world: World, fits: Mask) -> Scores | None:
    hosts, key = world.fleet.hosts, ("scarce", *demand.resources)
    return world.fleet.cached(key, lambda: _lacking(demand, hosts)) if hosts.extras else None


def _lacking(demand: Demand, hosts: Table) -> Scores | None:
    """The share of the unneeded scarce resources that a host lacks.

    A resource is scarce if it is not a usual one, and only some hosts have it.
    """
    everywhere = {resource for resource, count in hosts.extras.items() if count == len(hosts)}
    needed = (hosts.extras.keys() & demand.resources.keys()) - everywhere
    unneeded = len(hosts.extras) - len(everywhere) - len(needed)
    if not unneeded:
        return None
    wasted = hosts.extras_count - len(everywhere)
    for resource in needed:
        wasted -= hosts.column(resource).capacity > 0
    return (1 - wasted / unneeded).astype(np.float32)


WEIGHER = Weigher("scarce", _scores)

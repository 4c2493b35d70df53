"""Domains with the fewest members come first."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups.policy import GroupPolicy, counts_without, look_up
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Scores
from scheduler_worker.engine.state.world import World


class SoftAntiAffinity(GroupPolicy):
    is_hard = False

    def prefers(self, member: Membership, demand: Demand, world: World) -> Scores:
        group, scope = look_up(member, demand, world)
        counts = counts_without(demand.instance_id, group, scope)
        by_domain = 1 - counts.astype(np.float32) / (int(counts.max(initial=0)) + 1)
        # A host in no domain may share one with any member, so it scores 0, below the fullest.
        if (nowhere := scope.code(None)) is not None:
            by_domain[nowhere] = 0
        return scope.to_hosts(by_domain)

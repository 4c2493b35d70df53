"""Domains with the most members come first."""

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups.policy import GroupPolicy, counts_without, look_up
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Scores
from scheduler_worker.engine.state.world import World


class SoftAffinity(GroupPolicy):
    is_hard = False

    def prefers(self, member: Membership, demand: Demand, world: World) -> Scores:
        group, scope = look_up(member, demand, world)
        counts = counts_without(demand.instance_id, group, scope)
        return scope.to_hosts(counts.astype(np.float32) / int(counts.max(initial=1)))

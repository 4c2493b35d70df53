"""At most so many members in a domain."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups.policy import (
    Admitted,
    GroupPolicy,
    Mend,
    counts_without,
    hosts_in,
    look_up,
    occupants,
    sharing,
)
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Amounts
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.world import World


class AntiAffinity(GroupPolicy):
    def admits(self, member: Membership, demand: Demand, world: World) -> Admitted:
        group, scope = look_up(member, demand, world)
        has_room = group.counts(scope) < member["max_per_domain"]
        return hosts_in(has_room, member, demand, scope), partial(occupants, group, scope)

    def allowances(self, member: Membership, demand: Demand, world: World) -> Amounts:
        counts = counts_without(demand.instance_id, *look_up(member, demand, world))
        left: Amounts = np.maximum(np.int64(member["max_per_domain"]) - counts, 0)
        return left

    def breach(self, group: GroupState, rule: GroupRule) -> str | None:
        crowded = [d for d, members in group.domains.items() if len(members) > rule.max_per_domain]
        return sharing(min(crowded), group, rule) if crowded else None

    def mends(self, group: GroupState, rule: GroupRule) -> Iterator[Mend]:
        for members in group.domains.values():
            if len(members) > rule.max_per_domain:
                yield from (Mend([name]) for name in members)

    def describe(self, rule: GroupRule) -> str:
        return f"{super().describe(rule)}, at most {rule.max_per_domain} in a domain"

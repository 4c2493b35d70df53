"""Members with different labels never share a domain."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups.policy import (
    Admitted,
    GroupPolicy,
    Mend,
    hosts_in,
    look_up,
    occupants,
    sharing,
)
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Amounts, Scores
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.world import World


class Partition(GroupPolicy):
    def admits(self, member: Membership, demand: Demand, world: World) -> Admitted:
        group, scope = look_up(member, demand, world)
        only_ours = group.counts(scope) == group.counts(scope, member["partition"])
        return hosts_in(only_ours, member, demand, scope), partial(occupants, group, scope)

    def room_to_grow(
        self, member: Membership, demand: Demand, world: World, slots: Callable[[], Amounts]
    ) -> Scores:
        """Each domain that a label enters is lost to the others, so it keeps to those it has."""
        group, scope = look_up(member, demand, world)
        return scope.to_hosts((group.counts(scope, member["partition"]) > 0).astype(np.float32))

    def breach(self, group: GroupState, rule: GroupRule) -> str | None:
        mixed = [d for d, members in group.domains.items() if len(set(members.values())) > 1]
        return sharing(min(mixed), group, rule) if mixed else None

    def mends(self, group: GroupState, rule: GroupRule) -> Iterator[Mend]:
        for members in group.domains.values():
            if len(labels := set(members.values())) > 1:
                for leaving in labels:
                    yield Mend([name for name, label in members.items() if label == leaving])

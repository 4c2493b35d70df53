"""All members in one domain."""

from collections.abc import Callable, Iterator

import numpy as np

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.groups.policy import (
    Admitted,
    GroupPolicy,
    Mend,
    blocked_by,
    hosts_in,
    look_up,
)
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Amounts, Scores
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.world import World

_DOMAINS_TRIED = 5


class Affinity(GroupPolicy):
    binds_members = True

    def admits(self, member: Membership, demand: Demand, world: World) -> Admitted | None:
        group, scope = look_up(member, demand, world)
        others = group.others(scope, demand.moving_together)
        if others.size:
            # While a member is between two domains, joining either could split the group.
            domains = np.zeros_like(others.domains) if others.any_moving else others.domains
            return (
                hosts_in(domains, member, demand, scope),
                lambda row: blocked_by(group.members.keys() - demand.moving_together.keys()),
            )
        # The whole group moves, so the first of them to be given a host leads.
        if leader := next(_destinations(member, demand, world), None):
            return (
                scope.to_hosts(scope.among([leader[1]])),
                lambda row: blocked_by([min(_destinations(member, demand, world))[0]]),
            )
        return None

    def room_to_grow(
        self, member: Membership, demand: Demand, world: World, slots: Callable[[], Amounts]
    ) -> Scores | None:
        """The group cannot leave the domain in which it starts, so it starts in the roomiest."""
        group, scope = look_up(member, demand, world)
        if group.others(scope, demand.moving_together).size:
            return None
        if any(_destinations(member, demand, world)):
            return None
        room = np.bincount(scope.codes, slots(), len(scope.values))
        return scope.to_hosts((room / max(room.max(), 1)).astype(np.float32))

    def breach(self, group: GroupState, rule: GroupRule) -> str | None:
        if len(group.domains) < 2 or any(len(each) > 1 for each in group.members.values()):
            return None
        return f"its members are split between {', '.join(sorted(group.domains))}"

    def mends(self, group: GroupState, rule: GroupRule) -> Iterator[Mend]:
        if self.breach(group, rule):
            largest = sorted(group.domains, key=lambda each: (-len(group.domains[each]), each))
            for domain in largest[:_DOMAINS_TRIED]:
                yield Mend(list(group.members.keys() - group.domains[domain].keys()), domain)
            yield Mend(list(group.members))


def _destinations(member: Membership, demand: Demand, world: World) -> Iterator[tuple[str, str]]:
    """The members that this request has given a host so far, each with its new domain."""
    for name in demand.moving_together:
        target = world.instances[name].get("target")
        if target and (domain := target.get("domains", {}).get(member["name"])) is not None:
            yield name, domain

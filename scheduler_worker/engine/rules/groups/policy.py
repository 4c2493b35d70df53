"""What every group policy answers. A policy overrides only what applies to it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from heapq import nsmallest
from typing import NamedTuple

from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Detail
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.arrays import Amounts, Mask, Scores
from scheduler_worker.engine.state.attributes import Scope
from scheduler_worker.engine.state.groups import Counts, GroupRule, GroupState
from scheduler_worker.engine.state.world import World

_MOST_BLOCKERS = 5

Admitted = tuple[Mask, Callable[[int], Detail]]
"""The hosts that a group allows, and for any other row the members in the way."""


@dataclass(frozen=True)
class Blocked(Detail):
    blocked_by: list[str]

    def __str__(self) -> str:
        return f"blocked by {', '.join(self.blocked_by)}"


class Mend(NamedTuple):
    """Members whose move, all at once, would leave their group less broken."""

    members: list[str]
    into: str | None = None
    """The domain that they must go to; None for any but their own."""


class GroupPolicy:
    is_hard = True
    """It refuses hosts, and has a guard of the same name in the ledger's Lua."""
    binds_members = False
    """Its members share a domain, so one can leave it only with the rest."""

    def admits(self, member: Membership, demand: Demand, world: World) -> Admitted | None:
        """None if it allows every host."""
        return None

    def allowances(self, member: Membership, demand: Demand, world: World) -> Amounts | None:
        """By domain code, how many more members each may take; None if there is no such limit."""
        return None

    def prefers(self, member: Membership, demand: Demand, world: World) -> Scores | None:
        return None

    def room_to_grow(
        self, member: Membership, demand: Demand, world: World, slots: Callable[[], Amounts]
    ) -> Scores | None:
        """`slots` counts how many such VMs each host could take."""
        return None

    def breach(self, group: GroupState, rule: GroupRule) -> str | None:
        """How a group stands against its rule, if it does."""
        return None

    def mends(self, group: GroupState, rule: GroupRule) -> Iterator[Mend]:
        """Each is an alternative. There are some exactly if there is a breach."""
        return iter(())

    def describe(self, rule: GroupRule) -> str:
        return f"{rule.policy} by {rule.scope}"


def look_up(member: Membership, demand: Demand, world: World) -> tuple[GroupState, Scope]:
    return world.group(demand.project, member["name"]), world.fleet.scope(member["scope"])


def blocked_by(members: Iterable[str]) -> Blocked:
    return Blocked(nsmallest(_MOST_BLOCKERS, members))


def hosts_in(domains: Mask, member: Membership, demand: Demand, scope: Scope) -> Mask:
    """The hosts of these domains, and of the instance's own: where it is, it may stay."""
    if demand.source and (own := demand.source.get("domains", {}).get(member["name"])) is not None:
        domains = domains | scope.among([own])
    return scope.to_hosts(domains)


def occupants(group: GroupState, scope: Scope, row: int) -> Blocked:
    return blocked_by(group.domains[str(scope.domain(row))])


def sharing(domain: str, group: GroupState, rule: GroupRule) -> str:
    return f"{', '.join(sorted(group.domains[domain]))} share the {rule.scope} {domain}"


def counts_without(name: str, group: GroupState, scope: Scope) -> Counts:
    """By domain code, how many members there are besides this one."""
    counts = group.counts(scope)
    return counts - scope.among(group.members[name]) if name in group.members else counts

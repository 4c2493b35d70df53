"""The hard group rules. The commit script checks the same rules again."""

from collections.abc import Iterator
from functools import partial

from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.rules.demand import Demand
from scheduler_worker.engine.rules.rule import Check
from scheduler_worker.engine.state.allocation import Membership
from scheduler_worker.engine.state.attributes import Scope
from scheduler_worker.engine.state.world import World

_MOST_BLOCKERS = 5


def rule_name(member: Membership) -> str:
    scope = "" if member["scope"] == "host" else f" by {member['scope']}"
    return f"{member['policy']} {member['name']}{scope}"


def scoped(demand: Demand, world: World) -> Iterator[Check]:
    """A host that is in no domain of a hard group's scope cannot keep the rule."""
    for member in demand.groups:
        if member["policy"] in HARD_POLICIES and member["scope"] != "host":
            covered = world.fleet.scope(member["scope"]).covered
            yield Check(f"no single {member['scope']} for group {member['name']}", covered)


def groups(demand: Demand, world: World) -> Iterator[Check]:
    for member in demand.groups:
        if member["policy"] not in HARD_POLICIES:
            continue
        scope = world.fleet.scope(member["scope"])
        if member["policy"] == "affinity":
            admitted, anchors = affinity_domains(demand, member, world)
            if admitted is None:
                continue
            table = scope.table(dict.fromkeys(admitted, True), False, bool)
            detail = partial(_elsewhere, anchors)
        else:
            closed = _closed_domains(demand, member, world)
            table = scope.table(dict.fromkeys(closed, False), True, bool)
            detail = partial(_occupied, closed, scope)
        yield Check(rule_name(member), scope.to_hosts(table), detail)


def affinity_domains(
    demand: Demand, member: Membership, world: World
) -> tuple[set[str] | None, list[str]]:
    """The domains that an affinity group admits (None for any), and the members that decide it."""
    others = [
        (domain, name)
        for domain, members in world.group(demand.project, member["name"]).domains.items()
        for name in members
        if name not in demand.companions
    ]
    if not others:
        # The whole group moves, so the first of them to be given a host leads.
        for name in sorted(demand.companions):
            target = world.instances[name].get("target")
            if target and (domain := target.get("domains", {}).get(member["name"])) is not None:
                return {domain}, [name]
        return None, []
    names = {name for _, name in others}
    # While a member is between two domains, joining either could end with the group split.
    admitted = {domain for domain, _ in others} if len(names) == len(others) else set()
    return admitted | _own_domain(demand, member), list(names)


def _closed_domains(demand: Demand, member: Membership, world: World) -> dict[str, dict[str, str]]:
    occupied = world.group(demand.project, member["name"]).domains
    if member["policy"] == "anti-affinity":
        most = member["max_per_domain"]
        closed = {domain: members for domain, members in occupied.items() if len(members) >= most}
    else:
        ours = {member["partition"]}
        closed = {d: members for d, members in occupied.items() if {*members.values()} != ours}
    for domain in _own_domain(demand, member):
        closed.pop(domain, None)
    return closed


def _own_domain(demand: Demand, member: Membership) -> set[str]:
    """An instance never conflicts with itself: where it is, it may stay."""
    domain = demand.keeps.get("domains", {}).get(member["name"]) if demand.keeps else None
    return set() if domain is None else {domain}


def _elsewhere(anchors: list[str], row: int) -> Json:
    return {"blocked_by": sorted(anchors)[:_MOST_BLOCKERS]}


def _occupied(closed: dict[str, dict[str, str]], scope: Scope, row: int) -> Json:
    return {"blocked_by": sorted(closed[str(scope.domain(row))])[:_MOST_BLOCKERS]}

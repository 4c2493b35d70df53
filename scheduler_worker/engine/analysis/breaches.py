"""Limits and rules that stand broken. No claim breaks one, but adoption and redefinition can."""

from collections.abc import Iterator

import numpy as np

from scheduler_worker.contract.fields import INSTANCES, from_milli
from scheduler_worker.contract.requests import HARD_POLICIES
from scheduler_worker.engine.state.allocation import BUILDS
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.world import GroupState, World

Breach = tuple[str, str]
"""What is broken, and how."""


def overfull(fleet: Fleet) -> Iterator[Breach]:
    for kind, owners in (("host", fleet.hosts), ("pool", fleet.pools)):
        for resource, column in sorted(owners.columns.items()):
            if resource in (INSTANCES, BUILDS):
                continue
            for row in np.flatnonzero(column.free < np.where(column.present, column.floor, 0)):
                capacity, free = column.capacity.item(row), column.free.item(row)
                usage = f"{from_milli(capacity - free)} of {from_milli(capacity)}"
                yield f"{kind} {owners.names[row]}", f"is overfull: {usage} {resource}"


def broken_groups(world: World) -> Iterator[Breach]:
    for key, group in sorted(world.groups.items()):
        if group.size and (fault := _fault(group)):
            project, _, name = key.partition("/")
            yield f"group {name} of project {project}", f"is broken: {fault}"


def _fault(group: GroupState) -> str | None:
    if group.rule is None or group.rule[0] not in HARD_POLICIES:
        return None
    policy, scope, most = group.rule
    everyone = set().union(*group.domains.values())
    if len(everyone) < group.size:
        return f"some members are on hosts with no single {scope}"
    moving = sum(map(len, group.domains.values())) > len(everyone)
    if policy == "affinity" and len(group.domains) > 1 and not moving:
        return f"its members are split between {', '.join(sorted(group.domains))}"
    for domain, members in sorted(group.domains.items()):
        crowded = policy == "anti-affinity" and len(members) > most
        if crowded or len(set(members.values())) > 1:
            return f"{', '.join(sorted(members))} share the {scope} {domain}"
    return None

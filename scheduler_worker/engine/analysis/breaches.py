"""Limits and rules that stand broken. No claim breaks one, but adoption and redefinition can."""

from collections.abc import Iterator

from scheduler_worker.contract.fields import INSTANCES, from_milli
from scheduler_worker.contract.sizes import spell_share, title
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.groups import GroupRule, GroupState
from scheduler_worker.engine.state.hardware.counters import MEMORY, ORDINARY, spoken
from scheduler_worker.engine.state.reservations import without_holders
from scheduler_worker.engine.state.world import World

Breach = tuple[str, str]
"""What is broken, and how."""


def overfull(fleet: Fleet) -> Iterator[Breach]:
    for kind, table in (("host", fleet.hosts), ("pool", fleet.pools)):
        found = [
            (resource, name, used, stock.capacity)
            for name, resource, used in table.usage()
            if used > (stock := table.stock(name, resource)).capacity
            and resource != INSTANCES
            and not resource.startswith("/")  # one of the ledger's own counters
            and (stock.is_enforced or not table.lists(name, resource))
        ]
        found += [
            (ORDINARY if counter == MEMORY else spoken(counter), name, used, limit)
            for name in (fleet.hardware.hosts if table is fleet.hosts else ())
            for counter, used, limit in fleet.hardware.overfull(name)
        ]
        for resource, name, used, capacity in sorted(found):
            usage = spell_share(resource.split()[0], from_milli(used), from_milli(capacity))
            yield f"{kind} {name}", f"is overfull: {usage} {title(resource)}"


def broken_groups(world: World) -> Iterator[Breach]:
    for key, group in sorted(world.groups.items()):
        if group.size and group.rule and (fault := group_fault(without_holders(group), group.rule)):
            project, _, name = key.partition("/")
            yield f"group {name} of project {project}", f"is broken: {fault}"


def group_fault(group: GroupState, rule: GroupRule) -> str | None:
    policy = POLICIES[rule.policy]
    if policy.is_hard and len(group.members) < group.size:
        return f"some members are on hosts with no single {rule.scope}"
    return policy.breach(group, rule)

"""Whether the cell could absorb the loss of any one host, rack or other domain."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.contract.operations import OperationSpec
from scheduler_worker.engine.analysis.evacuation import evacuate
from scheduler_worker.engine.analysis.headroom import Headroom
from scheduler_worker.engine.analysis.steps import Step, Task
from scheduler_worker.engine.state.allocation import Allocation, is_unexplained
from scheduler_worker.engine.state.storage import local_disks
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of

UNABSORBABLE = "unabsorbable_hosts"

_ANY_LOSS = OperationSpec(kind="evacuation", hosts=["any"])


def resilience(cell: Cell, scope: str, pause: Callable[[float], object] | None = None) -> Json:
    """For each domain of `scope`, whether its VMs would all find hosts if it were lost."""
    world = take_snapshot(cell.ledger).world(policy_of(cell.settings))
    domains = _domains(world, scope)
    on_host: defaultdict[str, list[str]] = defaultdict(list)
    for name, allocation in world.instances.items():
        on_host[allocation["site"]["host"]].append(name)

    at_risk, losing, headroom = [], {}, Headroom(world)
    for domain, hosts in sorted(domains.items()):
        started = time.monotonic()
        residents = [name for host in hosts for name in on_host[host]]
        if residents and (stuck := _first_stranded(hosts, residents, world, headroom)):
            at_risk.append({"domain": domain, "instances": len(residents), **stuck})
        if count := sum(_has_local_disk(world.instances[name]) for name in residents):
            losing[domain] = count
        if pause and residents:
            pause(time.monotonic() - started)
    warnings = []
    if any(map(is_unexplained, world.instances.values())):
        warnings.append("Imported usage that no VM explains is not moved")
    if losing:
        warnings.append(
            f"VMs with a local disk lose it with their {scope}: {sum(losing.values()):,} in all, "
            f"and up to {max(losing.values()):,} at once"
        )
    return {
        "scope": scope,
        "domains": len(domains),
        "absorbable": not at_risk,
        "at_risk": at_risk,
        "local_disks": [{"domain": name, "instances": count} for name, count in losing.items()],
        "warnings": warnings,
    }


def _domains(world: World, scope: str) -> dict[str, set[str]]:
    domains: defaultdict[str, set[str]] = defaultdict(set)
    division = world.fleet.scope(scope)
    for row, host in enumerate(world.fleet.hosts.names):
        if (domain := division.domain(row)) is not None:
            domains[domain].add(host)
    return domains


def _has_local_disk(allocation: Allocation) -> bool:
    return bool(local_disks(allocation["site"])) and not is_unexplained(allocation)


def _first_stranded(
    hosts: set[str], residents: list[str], world: World, headroom: Headroom
) -> Json | None:
    vms = [name for name in residents if not is_unexplained(world.instances[name])]
    if headroom.surely_absorbs(hosts, vms):
        return None
    with closing(evacuate(Task(_ANY_LOSS, hosts, vms), world)) as plan:
        for step in plan:
            if isinstance(step, Step) and step.refusal:
                return {"stranded": step.instance_ids, "message": step.refusal.message}
    return None

"""Whether the cell could absorb the loss of any one host, rack or other domain."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.analysis.evacuation import evacuate
from scheduler_worker.engine.state.allocation import is_unexplained
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of

UNABSORBABLE = "unabsorbable_hosts"


def resilience(cell: Cell, scope: str, pause: Callable[[float], object] | None = None) -> Json:
    """For each domain of `scope`, whether its VMs would all find hosts if it were lost."""
    world = take_snapshot(cell.ledger).world(policy_of(cell.settings))
    domains = _domains(world, scope)
    on_host: defaultdict[str, list[str]] = defaultdict(list)
    for name, allocation in world.instances.items():
        on_host[allocation["site"]["host"]].append(name)

    at_risk = []
    for domain, hosts in sorted(domains.items()):
        started = time.monotonic()
        residents = [name for host in hosts for name in on_host[host]]
        if residents and (stuck := _first_stranded(hosts, residents, world)):
            at_risk.append({"domain": domain, "instances": len(residents), **stuck})
        if pause and residents:
            pause(time.monotonic() - started)
    unexplained = any(map(is_unexplained, world.instances.values()))
    return {
        "scope": scope,
        "domains": len(domains),
        "absorbable": not at_risk,
        "at_risk": at_risk,
        "warnings": ["Imported usage that no VM explains is not moved"] if unexplained else [],
    }


def _domains(world: World, scope: str) -> dict[str, set[str]]:
    domains: defaultdict[str, set[str]] = defaultdict(set)
    division = world.fleet.scope(scope)
    for row, host in enumerate(world.fleet.hosts.names):
        if (domain := division.domain(row)) is not None:
            domains[domain].add(host)
    return domains


def _first_stranded(hosts: set[str], residents: list[str], world: World) -> Json | None:
    with world.trial(), closing(evacuate(hosts, residents, world, together=False)) as steps:
        for name in residents:
            # A move or resize that ends among the lost hosts saves nothing.
            allocation = world.instances[name].copy()
            if (target := allocation.pop("target", None)) and target["host"] in hosts:
                world.set(name, allocation)
        for step in steps:
            if step.refusal:
                return {"stranded": step.instance_ids, "message": step.refusal.message}
    return None

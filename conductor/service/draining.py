"""What it would take to empty some hosts."""

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.analysis.evacuation import Move, evacuate
from scheduler_worker.engine.rules.groups import POLICIES
from scheduler_worker.engine.state.allocation import is_unexplained
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import NotFoundError, changes, instances, owners
from scheduler_worker.worker.rendering import render_refusal

_SHOWN = ("reason", "message", "rejected", "closest")


def drain(cell: Cell, hosts: list[str], by: str, *, cordon: str | None, whole_groups: bool) -> Json:
    """Cordon the hosts, if there is a reason to give, and preview the moves."""
    with cell.world() as world:
        _check_known(hosts, world)
    if cordon is not None:
        change = changes.entry(by, "cordoned", "host", note=cordon)
        owners.cordon_all(cell.ledger, dict.fromkeys(hosts, cordon), change, keep_reason=True)

    # Read after the cordon, when no new claim can reach these hosts.
    residents = instances.residents(cell.ledger, hosts)
    with cell.world(residents) as world:
        affine = [
            g for g in world.groups.values() if g.rule and POLICIES[g.rule.policy].binds_members
        ]
        related = set(residents).union(*(group.members for group in affine))
    with cell.world(related) as world:
        _check_known(hosts, world)
        status = [_status(host, residents, world) for host in hosts]
        held = world.instances
        usage = [name for name in residents if name in held and is_unexplained(held[name])]
        steps = list(evacuate(set(hosts), residents, world, together=whole_groups))

    blocked = [
        _blocked(step.instance_ids, render_refusal(step.refusal), hosts)
        for step in steps
        if step.refusal
    ]
    blocked += [_unexplained(name) for name in usage]
    return {
        "hosts": status,
        "steps": [list(map(_move, s.moves)) for s in steps if s.moves],
        "blocked": blocked,
    }


def _check_known(hosts: list[str], world: World) -> None:
    for host in hosts:
        if host not in world.fleet.hosts.rows:
            raise NotFoundError(f"There is no host {host}")


def _status(host: str, residents: list[str], world: World) -> Json:
    found: dict[str, list[str]] = {"staying": [], "leaving": [], "arriving": []}
    for name in residents:
        if allocation := world.instances.get(name):
            target = allocation.get("target")
            if target and target["host"] == host:
                found["arriving"].append(name)
            elif allocation["site"]["host"] == host:
                found["leaving" if target else "staying"].append(name)
    return {"host": host, "empty": not any(found.values()), **found}


def _move(move: Move) -> Json:
    return {"instance_id": move.instance_id, "from": move.source, "to": move.destination}


def _blocked(instance_ids: list[str], refusal: Json, hosts: list[str]) -> Json:
    # To uncordon a host that is being drained is no remedy.
    remedies = [r for r in refusal["remedies"] if r["change"].get("uncordon") not in hosts]
    shown = {key: refusal[key] for key in _SHOWN}
    return {"instance_ids": instance_ids, **shown, "remedies": remedies}


def _unexplained(name: str) -> Json:
    message = "Imported usage that no VM explains: import its VMs, or release it once they are gone"
    return {"instance_ids": [name], "reason": "invalid_request", "message": message}

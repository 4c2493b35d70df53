"""An import: rehearsed in memory, so that a bad record changes nothing, and then written."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from conductor.files.import_data import ImportData
from conductor.service import adopting
from conductor.service.cell import Cell
from scheduler_worker.contract.errors import InvalidRequestError
from scheduler_worker.contract.fields import Json, to_milli
from scheduler_worker.contract.instances import Adoption
from scheduler_worker.engine.analysis.breaches import broken_groups, overfull
from scheduler_worker.engine.placement.adoption import filler_ids
from scheduler_worker.engine.placement.demands import check_group_rules
from scheduler_worker.engine.state.allocation import HOST, POOL, PROJECT, footprint
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import changes, definitions, owners
from scheduler_worker.ledger.definitions import Definition, Revision
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.overrides import Layers
from scheduler_worker.ledger.policy import policy_of

_AT_ONCE = 500
_MOST_WARNINGS = 200


def run_import(cell: Cell, data: ImportData, by: str = changes.ANONYMOUS, *, dry_run: bool) -> Json:
    """Returns counts of what was, or would be, done; and warnings."""
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in ("host", "pool", "project")}
    records = {owner: each.to_json() for part in _definitions(data) for owner, each in part.items()}

    def revise(owner: str, old: Layers | None) -> Layers:
        if old is None and owner.startswith(HOST):
            return Layers(records[owner], data.overrides.get(records[owner]["name"], {}))
        return definitions.redefined(old, records[owner])

    for part in _definitions(data):
        items = []
        for owner, old in zip(part, definitions.stored(cell.ledger, list(part)), strict=True):
            revision = Revision(owner, old, revise(owner, old.layers))
            counts[owner.partition("/")[0]][revision.verdict] += 1
            items.append(revision.item())
        definitions.check(cell.ledger, items, [])
    verdicts: Counter[str] = Counter()
    warnings: list[str] = []
    if not is_only_history(data):
        world = take_snapshot(cell.ledger).world(policy_of(cell.settings))
        verdicts, warnings = rehearse(data, world)

    if not dry_run:
        backup.restore(cell.ledger, [line for line in data.saved if line["saved"] == "change"])
        cordons = {HOST + host: {"cordon": reason} for host, reason in data.cordons.items()}
        recorder = definitions.in_bulk(by, "import")
        for part in _definitions(data):
            definitions.revise(cell.ledger, list(part), revise, recorder, cordons)
        change = changes.entry(by, "cordoned", "host", note="import")
        owners.cordon_all(cell.ledger, data.cordons, change, keep_reason=True)
        backup.restore(cell.ledger, data.saved)
        adopting.adopt(cell, _by_id(data), replace=True)
        adopting.fill(cell, _usage(data), filler_ids(_usage(data), world) if _usage(data) else {})
    if len(warnings) > _MOST_WARNINGS:
        more = len(warnings) - _MOST_WARNINGS
        warnings[_MOST_WARNINGS:] = [f"and {more} more; `conductor audit` lists them"]
    return {
        "dry_run": dry_run,
        "hosts": counts["host"],
        "pools": counts["pool"],
        "quotas": counts["project"],
        "instances": verdicts,
        "warnings": warnings,
    }


def is_only_history(data: ImportData) -> bool:
    others = (getattr(data, name) for name in ImportData.model_fields if name != "saved")
    return not any(others) and all(line["saved"] in backup.HISTORY for line in data.saved)


def world_of(data: ImportData, policy: Policy, now: int) -> tuple[World, list[str]]:
    """A world that holds the import alone, and the warnings that its import would give."""
    world = World(Fleet(), policy)
    world.fleet.now = now
    for project, quota in data.quotas.items():
        limits = {resource: to_milli(most) for resource, most in quota.limits.items()}
        world.fleet.quotas[project] = {"limits": limits}
    return world, rehearse(data, world)[1]


def rehearse(data: ImportData, world: World) -> tuple[Counter[str], list[str]]:
    """Apply an import to a world. Raises InvalidRequestError for a record that cannot be taken."""
    fleet = world.fleet
    fleet.define({h.name: h for h in data.hosts}, {p.name: p for p in data.pools})
    for host in data.cordons:
        if host not in fleet.hosts.rows:
            raise InvalidRequestError(f"cordons: there is no host {host}")
        fleet.hosts.cordoned[fleet.hosts.rows[host]] = True
    fleet.tick(fleet.now)

    verdicts: Counter[str] = Counter()
    warnings = []
    for line in data.saved:
        if line["saved"] == "allocation":
            verdicts[_restore(line["instance_id"], line["allocation"], world)] += 1
    for name, vm in _by_id(data).items():
        try:
            verdict, allocation = adopting.plan_adoption(name, vm, world, replace=True)
        except InvalidRequestError as error:
            raise InvalidRequestError(f"instance {name}: {error}") from None
        verdicts[verdict] += 1
        if allocation:
            world.set(name, allocation)
        elif verdict == "kept":
            host = world.instances[name]["site"]["host"]
            warnings.append(f"instance {name} stays as the scheduler placed it, on {host}")
    ids = filler_ids(_usage(data), world)
    for owner, reported in _usage(data).items():
        verdict, allocation = adopting.plan_filler(ids[owner], owner, reported, world)
        if verdict != "unchanged":
            world.set(ids[owner], allocation)

    unknown = {pool for host in data.hosts for pool in host.pools} - fleet.pools.rows.keys()
    warnings += [f"pool {pool} is listed by a host, but not defined" for pool in sorted(unknown)]
    return verdicts, warnings + [" ".join(b) for b in (*overfull(fleet), *broken_groups(world))]


def _restore(name: str, allocation: Any, world: World) -> str:
    if name in world.instances:
        return "unchanged" if world.instances[name]["site"] == allocation["site"] else "kept"
    for owner in footprint(allocation):
        table = world.fleet.table_of(owner)
        if table is not None and owner.partition("/")[2] not in table.rows:
            raise InvalidRequestError(f"instance {name}: there is no {definitions.spoken(owner)}")
    check_group_rules(allocation["project"], allocation.get("groups", ()), world)
    world.set(name, allocation)
    return "created"


def _definitions(data: ImportData) -> Iterator[dict[str, Definition]]:
    everything: list[tuple[str, Definition]] = [
        *((POOL + pool.name, pool) for pool in data.pools),
        *((PROJECT + project, quota) for project, quota in data.quotas.items()),
        *((HOST + host.name, host) for host in data.hosts),
    ]
    rest = iter(everything)
    while part := dict(islice(rest, _AT_ONCE)):
        yield part


def _by_id(data: ImportData) -> dict[str, Adoption]:
    if not all(vm.instance_id for vm in data.instances):
        raise InvalidRequestError("instances: each needs its instance_id")
    return {str(vm.instance_id): vm for vm in data.instances}


def _usage(data: ImportData) -> dict[str, dict[str, float]]:
    hosts = {HOST + name: amounts for name, amounts in data.host_usage.items()}
    return hosts | {POOL + name: amounts for name, amounts in data.pool_usage.items()}

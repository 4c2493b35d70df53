"""An import: rehearsed in memory, so that a bad record changes nothing, and then written."""

from collections import defaultdict

from conductor.files.import_data import ImportData, Mode
from conductor.service.cell import Cell
from conductor.service.importing import writing
from conductor.service.importing.identity import Scope, identify
from conductor.service.importing.rehearsal import Rehearsal
from scheduler_worker.contract.fields import Json, to_milli
from scheduler_worker.engine.state.fleet import Fleet
from scheduler_worker.engine.state.policy import Policy
from scheduler_worker.engine.state.world import World
from scheduler_worker.ledger import ConflictError
from scheduler_worker.ledger.changes import ANONYMOUS
from scheduler_worker.ledger.maintenance import backup
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of


def run_import(
    cell: Cell,
    data: ImportData,
    by: str = ANONYMOUS,
    *,
    dry_run: bool,
    mode: Mode = "replace",
    source: str | None = None,
    expect: str | None = None,
) -> Json:
    """Report what was, or would be, done. `expect` is the digest of an agreed dry run."""
    if _is_only_history(data):
        rehearsal = Rehearsal(data, World(Fleet()), defaultdict(dict), Scope())
    else:
        snapshot = take_snapshot(cell.ledger)
        data, scope = identify(data, snapshot, mode, source)
        rehearsal = Rehearsal(
            data, snapshot.world(policy_of(cell.settings)), snapshot.hashes, scope
        )
    writing.check(cell.ledger, rehearsal)
    report = rehearsal.report.to_json()
    if expect not in (None, report["digest"]):
        raise ConflictError("The cell has changed since the preview, so nothing was imported")
    if not dry_run:
        writing.write(cell, rehearsal, by)
    return {"dry_run": dry_run, **report}


def world_of(data: ImportData, policy: Policy, now: int) -> tuple[World, list[str]]:
    """A world that holds the import alone, and the warnings that its import would give."""
    world = World(Fleet(), policy)
    world.fleet.now = now
    for project, quota in data.quotas.items():
        limits = {resource: to_milli(most) for resource, most in quota.limits.items()}
        world.fleet.quotas[project] = {"limits": limits}
    return world, Rehearsal(data, world, defaultdict(dict), Scope()).report.warnings()


def _is_only_history(data: ImportData) -> bool:
    others = (getattr(data, name) for name in ImportData.model_fields if name != "saved")
    return not any(others) and all(line["saved"] in backup.HISTORY for line in data.saved)

"""Checks the whole ledger at one instant, and repairs what an operator approves."""

from collections import Counter
from collections.abc import Collection
from typing import get_args

from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json
from scheduler_worker.ledger import presence
from scheduler_worker.ledger.maintenance import audit
from scheduler_worker.ledger.maintenance import findings as kinds
from scheduler_worker.ledger.maintenance.snapshot import take_snapshot
from scheduler_worker.ledger.policy import policy_of
from scheduler_worker.runtime.logs import log

DRIFT = "drift"
UNREPAIRABLE = tuple(kind for kind in get_args(kinds.Kind) if kind not in kinds.PASSING)


def run_audit(
    cell: Cell, grace_s: float = audit.GRACE_S, repair: Collection[tuple[str, str]] = ()
) -> Json:
    """`repair` names, by kind and subject, the findings to mend if they are found again."""
    snapshot = take_snapshot(cell.ledger)
    world = snapshot.world(policy_of(cell.settings))
    findings = audit.audit(cell.ledger, snapshot, world, grace_s)
    drift = sum(finding.kind in kinds.DRIFT for finding in findings)
    approved = [each for each in findings if (each.kind, each.subject) in repair]
    repaired = audit.repair(cell.ledger, snapshot, approved)
    if drift:
        log.warning("the audit found drift", findings=drift, repaired=repaired)
    return {
        "hosts": len(world.fleet.hosts),
        "instances": len(snapshot.allocations),
        "drift": drift,
        "repaired": repaired,
        "findings": [finding.to_json() for finding in findings],
    }


def record(cell: Cell, report: Json) -> None:
    """Have every conductor's metrics show what an audit left."""
    presence.record_finding(cell.ledger, DRIFT, report["drift"] - report["repaired"])
    counts = Counter(finding["kind"] for finding in report["findings"])
    for kind in UNREPAIRABLE:
        presence.record_finding(cell.ledger, kind, counts[kind])

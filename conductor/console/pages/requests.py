"""VMs and requests: what holds now, and the decisions that led there."""

from datetime import date, timedelta
from math import ceil
from typing import Any

from conductor.api import views
from conductor.api.shapes import EntryCursor
from conductor.console.pages.paging import ROWS, Start, part
from conductor.service import explaining
from conductor.service.cell import Cell
from scheduler_worker.contract.events import Reason
from scheduler_worker.contract.fields import Json, Name
from scheduler_worker.engine.analysis.violations import violations
from scheduler_worker.ledger import (
    Ledger,
    NotFoundError,
    history,
    presence,
    requests,
    reservations,
    search,
)
from scheduler_worker.ledger import failures as kept_failures
from scheduler_worker.ledger.unfinished import unfinished

_EPOCH, _DAY_MS = date(1970, 1, 1), 86_400_000
_MOST_DAYS = 60


def vm(cell: Cell, name: Name) -> Json:
    with cell.world([name]) as world:
        allocation = world.instances.get(name)
        now = allocation and views.instance(name, allocation)
        against = list(violations(world))
    pending = _pending(cell.ledger, search.pending_for(cell.ledger, name, ROWS))
    about = kept_decisions(cell.ledger, name)
    decisions = _explained(cell.ledger, [e for e in about if name in e.event["instance_ids"]])
    if not (now or pending or decisions):
        raise NotFoundError(f"There is no VM {name}, and no decision about one is kept")
    return {"vm": now, "against": against, "pending": pending, "decisions": decisions}


def request(cell: Cell, name: Name) -> Json:
    pending = _pending(cell.ledger, [name])
    # Where there is no decision, the error of the second says why.
    about = (kept_decisions if pending else explaining.decisions_about)(cell.ledger, name)
    decisions = _explained(cell.ledger, [e for e in about if e.event["request_id"] == name])
    if not (pending or decisions):
        raise NotFoundError(f"There is no request {name}")
    return {"pending": pending, "decisions": decisions}


def waiting(cell: Cell, start: Start = 0) -> Json:
    return line(cell.ledger, start, ROWS)


def line(ledger: Ledger, start: int, size: int) -> Json:
    counts = unfinished(ledger)
    paging = part(start, counts.pending, size)
    found, _ = requests.list_pending(ledger, paging.start, size)
    return {
        "pending": _with_kept(ledger, found),
        "paging": paging,
        "waiting": counts.waiting,
        "queued": counts.pending - counts.waiting,
        "workers": presence.count_workers(ledger),
    }


def keeping_room(ledger: Ledger, owner: str) -> list[Json]:
    """The waiting requests for which some of a host, a pool or a project's quota is kept."""
    found = [
        name
        for name, reservation in reservations.read_all(ledger).items()
        if any(owner in place["site"]["charges"] for place in reservation["places"])
    ]
    return _pending(ledger, found[:ROWS])


def failures(
    cell: Cell,
    project: Name | None = None,
    reason: Reason | None = None,
    day: date | None = None,
    after: EntryCursor = None,
) -> Json:
    wanted: Json = {"project": project, "reason": reason}
    if day:
        start_ms = (day - _EPOCH).days * _DAY_MS
        wanted |= {"since_ms": start_ms, "until_ms": start_ms + _DAY_MS}
    today = _EPOCH + timedelta(milliseconds=cell.ledger.now())
    kept = min(ceil(cell.settings.failure_retention_s * 1000 / _DAY_MS), _MOST_DAYS)
    days = {each: f"{each:%a} {each}" for each in (today - timedelta(n) for n in range(kept + 1))}
    choices = {"reasons": list(Reason), "days": days}
    return latest_failures(cell.ledger, ROWS, after, **wanted) | choices


def latest_failures(ledger: Ledger, limit: int, after: str | None = None, **wanted: Any) -> Json:
    found, last = kept_failures.page(ledger, after, limit, **wanted)
    return {"failures": [entry.event for entry in found.values()], "older": last}


def kept_decisions(ledger: Ledger, name: str) -> list[history.Entry]:
    try:
        return explaining.decisions_about(ledger, name)
    except NotFoundError:
        return []


def _pending(ledger: Ledger, request_ids: list[str]) -> list[Json]:
    records = zip(request_ids, ledger.fields("pending", request_ids), strict=True)
    return _with_kept(ledger, {name: record for name, record in records if record})


def _with_kept(ledger: Ledger, records: dict[str, Json]) -> list[Json]:
    kept = reservations.read(ledger, list(records))
    return [views.pending(name, record, kept.get(name)) for name, record in records.items()]


def _explained(ledger: Ledger, entries: list[history.Entry]) -> list[Json]:
    """Newest first."""
    return list(map(views.explanation, entries, explaining.claims_of(ledger, entries)))[::-1]

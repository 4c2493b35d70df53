"""The stored decisions about an ID, or why there are none."""

from collections.abc import Sequence

from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import Json
from scheduler_worker.engine.state.claims import claim_state
from scheduler_worker.ledger import Ledger, NotFoundError, failures, history, instances, requests

_MOST_FAILURES = 32


def decisions_about(ledger: Ledger, name: str) -> list[history.Entry]:
    if found := history.about(ledger, name):
        return found
    # Failures are kept for longer, but are not the last word on a VM that has since been placed.
    if not any(ledger.fields(each, [name])[0] for each in ("allocations", "pending")):
        failed, _ = failures.page(ledger, None, _MOST_FAILURES, name=name)
        if failed:
            return list(failed.values())[::-1]
    hours = ledger.settings.retention_s / 3600
    raise NotFoundError(
        f"There is no decision about {name} in the last {hours:g} hours. {_why_none(ledger, name)}"
    )


def _why_none(ledger: Ledger, name: str) -> str:
    until = history.dropped_until(ledger)
    dropped = until and f"decisions up to {timestamp(until)} have expired"
    [status] = requests.look_up(ledger, [name])
    if status.state == "pending":
        return "The request is queued for a worker"
    if status.event:
        return f"The request ended as {status.event['type']}, but {dropped or 'that has expired'}"
    try:
        site = instances.read(ledger, name)["site"]
    except NotFoundError:
        unknown = "No VM or request has that ID"
        return f"{unknown} now, and {dropped}" if dropped else f"{unknown}, and none has expired"
    if "claim" in site:
        return f"The VM is on {site['host']}, by the request {site['claim']}, which has expired"
    return f"The VM is on {site['host']}, where it was adopted and not placed"


def claims_of(ledger: Ledger, entries: Sequence[history.Entry]) -> list[Json]:
    """For each decision, by VM, what became of the moves and resizes that it claimed."""
    moved = [
        [s["instance_id"] for s in e.event.get("selections", ()) if "copies" in s] for e in entries
    ]
    names = list(set().union(*moved))
    held = dict(zip(names, ledger.fields("allocations", names), strict=True))
    return [
        {
            name: state
            for name in ids
            if held[name] and (state := claim_state(held[name], entry.event["request_id"]))
        }
        for entry, ids in zip(entries, moved, strict=True)
    ]

"""The stream of events with their explanations, and its outbox."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler_worker.contract.fields import Json
from scheduler_worker.ledger.connection import Ledger, as_bytes, unpack
from scheduler_worker.ledger.constants import DIGEST_LENGTH
from scheduler_worker.runtime.ids import event_head

START = "0-0"


class TrimmedError(Exception):
    """Events after the reader's cursor are gone."""


class Entry(NamedTuple):
    event: Json
    why: Json
    """The request's body and the reasons for each choice, where there are any."""


class Outcome(NamedTuple):
    digest: str
    entry: str
    event: bytes


def split_outcome(raw: bytes) -> Outcome:
    head, _, event = raw.partition(b" ")
    return Outcome(head[:DIGEST_LENGTH].decode(), head[DIGEST_LENGTH:].decode(), event)


def entry_order(entry: str) -> tuple[int, ...]:
    return tuple(map(int, entry.split("-")))


def event_template(ledger: Ledger, kind: str = "") -> Json:
    """The common fields of the events that a script makes. It derives an ID for each."""
    return event_head(kind) | {"cell": ledger.settings.cell, "warnings": []}


def events_after(ledger: Ledger, after: str | None, limit: int) -> tuple[list[Json], str]:
    """A page of events in order, and the cursor after it. Without `after`, from the oldest."""
    events, cursor, trimmed = _read_events(ledger, f"({after or START}", limit)
    if after and entry_order(after) < entry_order(trimmed):
        raise TrimmedError(f"Events after {after} have been trimmed; the oldest follow {trimmed}")
    return events, cursor or after or trimmed


def about(ledger: Ledger, name: str) -> list[Entry]:
    """The retained decisions about a request or an instance, oldest first."""
    pending, outcome, history = ledger.read(
        ("HGET", ledger.key("pending"), name),
        ("GET", ledger.key(f"outcome:{name}")),
        ("GET", ledger.key(f"history:{name}")),
    )
    entries = set(unpack(history) if history else ())
    if outcome:
        entries.add(split_outcome(outcome).entry)
    if pending and (entry := unpack(pending).get("entry")):
        entries.add(entry)
    commands = [("XRANGE", ledger.key("events"), e, e) for e in sorted(entries, key=entry_order)]
    found = ledger.read(*commands, durable=True) if commands else []
    pairs = (fields[1::2] for each in found for _, fields in each)
    return [Entry(unpack(event), unpack(why) if why else {}) for event, why in pairs]


def dropped_until(ledger: Ledger) -> int | None:
    """The time of the latest event that has been trimmed, if any has."""
    state = ledger.read(("GET", ledger.key("state")))[0]
    trimmed = state and unpack(state).get("trimmed")
    return entry_order(trimmed)[0] if trimmed else None


def lease_unpublished(ledger: Ledger, limit: int) -> tuple[list[str], list[bytes]]:
    """Overdue events, and the receipts with which to mark them as published."""
    answer = ledger.run("lease_events", {"limit": limit}, durable=False)
    if answer["receipts"]:
        ledger.run("fence")
    return answer["receipts"], [as_bytes(event) for event in answer["events"]]


def mark_published(ledger: Ledger, receipts: Sequence[str]) -> None:
    if receipts:
        ledger.read(*(("ZREM", ledger.key(name), *receipts) for name in ("unpublished", "outbox")))


def trim(ledger: Ledger, limit: int) -> int:
    trimmed, more = 0, True
    while more:
        args = {"limit": limit - trimmed, "max_events": ledger.settings.max_events}
        answer = ledger.run("trim", args, durable=False)
        trimmed, more = trimmed + answer["trimmed"], answer.get("more")
    return trimmed


def _read_events(ledger: Ledger, bound: str, limit: int) -> tuple[list[Json], str | None, str]:
    """Events, the last one's entry, and the last entry that had been trimmed at the start."""
    args: Json = {"after": bound, "limit": limit}
    first = page = ledger.run("read_events", args)
    events, last = page["events"], page.get("last")
    while page["more"]:
        page = ledger.run("read_events", args | {"after": f"({last}", "limit": limit - len(events)})
        if entry_order(page.get("trimmed", START)) > entry_order(last):
            break  # a gap, of which the reader's next call will be told
        events, last = events + page["events"], page.get("last", last)
    return [unpack(as_bytes(event)) for event in events], last, first.get("trimmed", START)

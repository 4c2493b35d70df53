"""The change log: who changed which host, pool, quota, rule or policy.

To record a change, pass its `entry` to the script that makes it, which calls `record_change` from
`lua/lib/changes.lua`. Once the script has done so, `announce` the entry.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from scheduler_worker.contract.events import timestamp
from scheduler_worker.contract.fields import Json
from scheduler_worker.ledger.connection import Ledger, unpack
from scheduler_worker.ledger.history import entry_order
from scheduler_worker.runtime.logs import log

ANONYMOUS = "anonymous"
"""Who every caller is in a cell without tokens."""

_MOST_FIELD_BYTES = 2000
_LONGEST_TEXT = 200
_PAGE = 500
_LONGEST_GAP_MS = 10_000


def entry(
    by: str,
    action: str,
    kind: str,
    names: Sequence[str] = (),
    fields: Sequence[Json] = (),
    note: str = "",
) -> Json:
    """`fields` are from `contract.patches.differences`, and are abridged to about 2 KB."""
    kept, room = [], _MOST_FIELD_BYTES
    for each in fields:
        short = each | {side: _abridged(each[side]) for side in ("before", "after")}
        if (room := room - len(json.dumps(short))) < 0:
            break
        kept.append(short)
    body: Json = {"by": by, "action": action, "kind": kind, "fields": kept}
    body |= {"more_fields": len(fields) - len(kept), "note": _abridged(note)}
    # As JSON, because Lua would lose the nulls.
    return {"names": list(names), "body": json.dumps(body)}


def announce(recorded: Json, names: Sequence[str] = ()) -> None:
    """Repeat an entry in the process's log, with the names that the script found, if any."""
    if names := names or recorded["names"]:
        log.info("change", names=names, **json.loads(recorded["body"]))


def page(
    ledger: Ledger,
    after: str | None,
    limit: int,
    *,
    name: str | None = None,
    merge: bool = False,
    **wanted: str | None,
) -> tuple[list[Json], str | None]:
    """The newest changes that have this name and these values, and the ID to go on after.

    With `merge`, a run of the same change to many names is one item.
    """
    found: list[Json] = []
    newer: Json = {}
    for change in _scan(ledger, "XREVRANGE", f"({after}" if after else "+", "-"):
        if name in (None, *change["names"]) and all(
            v in (None, change[k]) for k, v in wanted.items()
        ):
            if merge and found and _repeats(newer, change):
                _merge(found[-1], change)
            elif len(found) == limit:
                return found, newer["id"]
            else:
                found.append(change)
            newer = change
    return found, None


def until(ledger: Ledger, time_ms: int) -> Iterator[Json]:
    """Oldest first."""
    return _scan(ledger, "XRANGE", "-", str(time_ms))


def restorable(change: Json) -> Json:
    """A change that was read, as `restore.lua` takes it."""
    body = {key: value for key, value in change.items() if key not in ("id", "time", "names")}
    return {"entry": change["id"], "names": change["names"], "body": json.dumps(body)}


def _repeats(newer: Json, older: Json) -> bool:
    """Whether the same caller did the same to something else, a moment later."""
    gap_ms = entry_order(newer["id"])[0] - entry_order(older["id"])[0]
    is_near = gap_ms <= _LONGEST_GAP_MS and older["names"][0] not in newer["names"]
    return is_near and _effect(newer) == _effect(older)


def _effect(change: Json) -> list[Any]:
    values = [(each["field"], json.dumps(each["after"])) for each in change["fields"]]
    return [values, *(change[key] for key in ("by", "action", "kind", "note", "more_fields"))]


def _merge(run: Json, older: Json) -> None:
    run["merged"] = run.get("merged", 1) + 1
    run["names"] += older["names"]
    for field, other in zip(run["fields"], older["fields"], strict=True):
        if field["before"] != other["before"]:
            field["varied"] = True


def _scan(ledger: Ledger, command: str, start: str, end: str) -> Iterator[Json]:
    key = ledger.key("change_log")
    while entries := ledger.read((command, key, start, end, "COUNT", _PAGE))[0]:
        for raw_id, (_, names, _, body) in entries:
            entry_id = raw_id.decode()
            time = timestamp(int(entry_id.partition("-")[0]))
            yield {"id": entry_id, "time": time, **json.loads(body), "names": unpack(names)}
        start = f"({entry_id}"


def _abridged(value: Any) -> Any:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."

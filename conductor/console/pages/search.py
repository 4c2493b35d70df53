"""One box for everything that has a name."""

from collections.abc import Iterator
from typing import NamedTuple

from fastapi import HTTPException

from conductor.console import fullness
from conductor.console.pages.requests import kept_decisions
from conductor.console.rendering import address
from conductor.service.cell import Cell
from scheduler_worker.contract.fields import Json, Text
from scheduler_worker.ledger import failures, listing, requests
from scheduler_worker.ledger import search as names

_ENOUGH = 20
"""Of each kind."""


class Hit(NamedTuple):
    kind: str
    name: str
    address: str
    note: str = ""


def search(cell: Cell, q: Text = "") -> Json:
    """The one thing of that name; or else a list, with those that have it in their names."""
    if not (text := q.strip()):
        return {"text": text, "hits": [], "is_all": True}
    exact = list(dict.fromkeys(_named(cell, text)))
    if len(exact) == 1:
        raise HTTPException(303, headers={"Location": exact[0].address})
    partly, is_all = _containing(cell, text)
    return {"text": text, "hits": list(dict.fromkeys(exact + partly)), "is_all": is_all}


def _named(cell: Cell, text: str) -> Iterator[Hit]:
    ledger = cell.ledger
    for kind in ("host", "pool", "project"):
        if names.exists(ledger, "accounts", f"{kind}/{text}"):
            yield _hit(kind, text)
    if names.exists(ledger, "groups", text):
        yield _group(text)
    if "/" in text:
        return
    yield from map(_group, sorted(listing.group_heads(ledger, None, text))[:_ENOUGH])
    events = [entry.event for entry in kept_decisions(ledger, text)]
    if (
        names.exists(ledger, "allocations", text)
        or names.pending_for(ledger, text, 1)
        or any(text in event["instance_ids"] for event in events)
    ):
        yield _hit("vm", text)
    [status] = requests.look_up(ledger, [text])
    if status.state != "unknown" or any(event["request_id"] == text for event in events):
        yield _hit("request", text)
    if failures.page(ledger, None, 1, project=text)[0]:
        yield _hit("project", text)
    if any(names.exists(ledger, where, text) for where in ("operations", "ended_operations")):
        yield _hit("operation", text)
    with cell.world() as world:
        by = fullness.usual_scope(world.fleet)
        is_domain = by != "host" and world.fleet.scope(by).code(text) is not None
    if is_domain:
        yield Hit(by, text, address("hosts", by=by, domain=text))


def _containing(cell: Cell, text: str) -> tuple[list[Hit], bool]:
    def some(where: names.Named, prefix: str = "") -> list[str]:
        return names.containing(cell.ledger, where, prefix, text, _ENOUGH + 1)

    kinds = [
        *([_hit(k, n) for n in some("accounts", f"{k}/")] for k in ("host", "pool", "project")),
        list(map(_group, some("groups"))),
        [_hit("vm", name) for name in some("allocations")],
    ]
    return [hit for hits in kinds for hit in hits[:_ENOUGH]], max(map(len, kinds)) <= _ENOUGH


def _hit(kind: str, name: str) -> Hit:
    return Hit("VM" if kind == "vm" else kind, name, address(kind, name=name))


def _group(key: str) -> Hit:
    project, _, name = key.partition("/")
    return Hit("group", name, address("group", project=project, name=name), f"of project {project}")

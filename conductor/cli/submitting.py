"""Sending requests in order, and reporting their outcomes."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import typer

from conductor.cli import decisions
from conductor.cli.output import counted, progress, records, say, table, warn
from conductor.cli.priority import show_kept
from conductor.client import ApiError, Client, new_request_id
from scheduler_worker.contract import Request, limits
from scheduler_worker.contract.events import SELECTED, WAITING
from scheduler_worker.contract.fields import Json

_AT_ONCE = 250
_POLL_S = 5
_SHOWN_IN_FULL = 5
_FAILURES_SHOWN = 10
_FINAL = ("finished", "conflict")
_TROUBLES = {
    "pending": "has no outcome yet; it stands until `conductor cancel`",
    "conflict": "was submitted before with another body",
    "full": "was not accepted: too many requests are pending",
}


def submit_all(client: Client, requests: Sequence[Request], timeout: float) -> list[Json]:
    """An item for each request, as the batch route gives them.

    It gives up once `timeout` passes without an outcome.
    """
    bodies = [r.to_json() | {"request_id": r.request_id or new_request_id()} for r in requests]
    items: list[Json] = [{"state": "unsent"} for _ in bodies]
    deadline, wait = time.monotonic() + timeout, 0.0
    with progress("Placing", len(bodies)) as advance:
        # The first pass only queues them. Sending a request again is a way to ask after it.
        while open_ := [i for i, item in enumerate(items) if item["state"] not in _FINAL]:
            for part in _parts(open_, bodies):
                batch = {"requests": [bodies[i] for i in part]}
                wait = round(max(0, min(wait, deadline - time.monotonic())), 3)
                answer = client.call("POST", "placement-batches", body=batch, timeout=wait)
                for position, item in zip(part, answer["items"], strict=True):
                    items[position] = item
                    if item["state"] in _FINAL:
                        deadline = time.monotonic() + timeout
                        advance(1)
            if time.monotonic() >= deadline:
                break
            if all(items[i]["state"] == "full" for i in open_):
                time.sleep(1)
            wait = _POLL_S
    return items


def run(client: Client, requests: Sequence[Request], timeout: float, *, as_json: bool) -> None:
    """Submit, print the outcomes, and exit with 1 unless every request was placed."""
    items = submit_all(client, requests, timeout)
    events = [item["outcome"] for item in items if item["outcome"]]
    if as_json:
        records(item["outcome"] or {k: item[k] for k in ("request_id", "state")} for item in items)
    elif len(items) <= _SHOWN_IN_FULL:
        for request, item in zip(requests, items, strict=True):
            _show(client, request, item)
    else:
        _summary(events)
    unfinished = [item for item in items if not item["outcome"]]
    warn(f"Request {i['request_id']} {_TROUBLES[i['state']]}" for i in unfinished[:_FAILURES_SHOWN])
    if len(unfinished) > _FAILURES_SHOWN:
        warn([f"{len(unfinished):,} requests in all have no outcome"])
    if unfinished or any(event["type"] != SELECTED for event in events):
        raise typer.Exit(1)


def _show(client: Client, request: Request, item: Json) -> None:
    if event := item["outcome"]:
        decisions.show(event, verb=decisions.verb_for(request.action))
        if event["type"] == SELECTED and request.action in ("move", "resize"):
            say(f"Confirm or abort with --claim {item['request_id']}")
        elif event["type"] == SELECTED and request.hold_s:
            say(f"Confirm within {request.hold_s:g} s with --claim {item['request_id']}")
        elif request.action == "retry" and event.get("tried"):
            say(f"Nothing is held now for {', '.join(request.instance_ids)}")
    elif item["state"] == "pending":
        with suppress(ApiError):  # no worker has looked at it yet
            event = client.explain(item["request_id"])[-1]["outcome"]
            if event["type"] == WAITING:
                decisions.show(event)
        for each in client.items("pending") if request.keeps_room else ():
            if each["request_id"] == item["request_id"]:
                show_kept(each | {"note": None})  # the event's warnings had that


def _summary(events: Sequence[Json]) -> None:
    selections = [each for event in events for each in event.get("selections", ())]
    hosts = counted(len({each["host"] for each in selections}), "host")
    failures = [event for event in events if event["type"] != SELECTED]
    if selections:
        say(f"Placed {counted(len(selections), 'VM')} on {hosts}", "green")
    if failures:
        reasons = Counter(event["reason"] for event in failures).most_common()
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons)
        say(f"Refused {counted(len(failures), 'request')}: {counts}", "red")
        rows = [(e["request_id"], e["reason"], e["summary"]) for e in failures[:_FAILURES_SHOWN]]
        table(["Request", "Reason", "Summary"], rows, indent=2)
        say("`conductor explain ID` gives the whole answer for any of them.")
    warn(dict.fromkeys(warning for event in events for warning in event["warnings"]))


def _parts(positions: list[int], bodies: Sequence[Json]) -> Iterator[list[int]]:
    part: list[int] = []
    size = 0
    for position in positions:
        length = len(json.dumps(bodies[position]))
        if part and (len(part) == _AT_ONCE or size + length > limits.MAX_BODY_BYTES // 2):
            yield part
            part, size = [], 0
        part.append(position)
        size += length
    yield part

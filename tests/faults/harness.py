"""A mixed load on three workers and two conductors, under faults, judged by the checker.

The seed fixes the order of the faults and the load's choices. The timing is the machine's.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from random import Random
from threading import Event
from typing import NamedTuple
from unittest.mock import patch

from conductor import ApiError
from tests.faults.caller import PATIENCE_S
from tests.faults.forks import ForkedCell
from tests.faults.load import HOSTS, POOLS, QUOTAS, Tenant
from tests.faults.mishaps import Mishaps
from tests.faults.operators import Drainer, Editor
from tests.faults.small import subscriber
from tests.support.checker import FAILED, SELECTED, Finding, Record, check
from tests.support.servers import wait_until
from tests.support.victims import PREEMPTED

_SETTINGS = {"timeout_s": 1, "resend_after_s": 1, "batch_size": 16, "log_level": "warning"}
_TENANTS, _SUBSCRIBERS = 3, 3


class Report(NamedTuple):
    findings: list
    faults: Counter
    outcomes: Counter
    """Events by reason or, without one, by type."""
    work: Counter
    """Requests by action, edits by kind, and operations."""


def run(folder, deployment, *, seed, faults, requests, per_second):
    """The load goes on until it has made `requests`, and the faults are spread over those."""
    with ExitStack() as stack:
        urls = {"redis_url": deployment.ledger.url, "broker_url": deployment.broker.url}
        cell = ForkedCell(folder=folder, **urls, **_SETTINGS, **deployment.settings)
        cell.network = deployment.relays
        stack.enter_context(cell).start(workers=3)
        cell.add_conductor()
        record = Record(HOSTS, POOLS, QUOTAS, heard=[])
        # With timeouts this short, servers that start beside it can make a call fail.
        wait_until(partial(_define_fleet, cell), PATIENCE_S, ignoring=ApiError)
        tenants = {
            name: Tenant(name, cell, record, Random(f"{seed}{name}"))
            for name in (f"t{n}" for n in range(_TENANTS))
        }
        editor, drainer = (each(cell, record, Random(seed)) for each in (Editor, Drainer))
        for each in (*tenants.values(), editor, drainer):
            stack.callback(each.close)
        mishaps = Mishaps(cell, deployment, tenants.values(), Random(seed))
        plan = mishaps.plan(faults)
        with patch.dict(os.environ, cell.env):  # for the short timeouts
            subscribers = [subscriber(cell, retry_s=PATIENCE_S) for _ in range(_SUBSCRIBERS)]

        threads = stack.enter_context(ThreadPoolExecutor(_TENANTS + 2 + _SUBSCRIBERS + len(plan)))
        enough, finished = Event(), Event()
        stack.callback(finished.set)
        stack.callback(enough.set)
        callers = tenants | {"op": drainer}
        listening = [threads.submit(_listen, s, record, callers, finished) for s in subscribers]
        sending = [threads.submit(t.run, enough, per_second / _TENANTS) for t in tenants.values()]
        sending += [threads.submit(editor.run, enough, tenants.values())]
        sending += [threads.submit(drainer.run, enough)]

        def has_sent(count):
            for each in (*listening, *sending):
                if each.done():
                    each.result()
            return len(record.requests) >= count

        def strike(faults):
            for number, fault in enumerate(faults, 1):
                if stalls or enough.is_set():
                    return
                try:
                    fault.strike()
                    struck.append(fault.kind)
                    while (sent := len(record.requests)) < requests * number / len(faults):
                        wait_until(partial(has_sent, sent + 1), PATIENCE_S, "the load")
                except AssertionError as error:  # the checker may well know why
                    stalls.append(Finding("stalled", f"at {fault.kind!r}: {error}"))

        struck, stalls = [], []
        list(threads.map(strike, plan))
        enough.set()
        for each in sending:
            try:
                each.result()
            except AssertionError as error:
                stalls.append(Finding("stalled", str(error)))
        _settle(cell, record)
        findings = [*stalls, *check(record), *_own_complaints(cell, record)]
        findings += deployment.findings()
    outcomes = Counter(
        event["reason"] if event["type"] == FAILED else event["type"] for event in record.events
    )
    return Report(findings, Counter(struck), outcomes, Counter(_work(record)))


def _work(record):
    yield from (f"{each.get('action', 'place')} requests" for each in record.requests)
    yield from (f"{each.kind} edits" for each in record.edits)
    for each in record.operations:
        kind = "operations to make room" if "request_id" in each.spec else f"{each.spec['kind']}s"
        yield f"{kind} {'finished' if each.is_finished else 'cancelled as blocked'}"
    for event in record.events:
        if event["type"] == SELECTED and event["cause"] == "preemption":
            yield "requests placed after preempting"
        elif event["type"] == SELECTED and event["cause"] != "request":
            yield f"moves that {event['cause']}s claimed"
        elif event["type"] == SELECTED and event["request_id"].endswith(".room"):
            yield "requests placed after asking for room"
        elif event["type"] == FAILED and "is kept for waiting requests" in event["message"]:
            yield "refusals that met kept room"


def _define_fleet(cell):
    for pool in POOLS:
        cell.client.put_pool(pool)
    cell.add_hosts(*HOSTS)
    for project, limits in QUOTAS.items():
        cell.client.put_quota(project, limits)
    return True


def _listen(source, record, callers, finished):
    with source:
        while not finished.is_set():
            for event in source.events(idle_s=0.2):
                record.heard.append(heard := event.model_dump(mode="json", exclude_unset=True))
                if event.type in (SELECTED, FAILED):
                    callers[event.request_id.partition("-")[0]].inbox.put(heard)
                elif event.type == PREEMPTED:
                    for tenant in {name.split("-")[1] for name in event.instance_ids}:
                        callers[tenant].inbox.put(heard)


def _settle(cell, record):
    """Let the last holds run out and the last events arrive. The checker names any that do not."""

    def is_quiet():
        record.instances = list(cell.client.items("instances"))
        return all(each["state"] != "held" for each in record.instances)

    for child in (*cell.conductors, *cell.workers):
        cell.wait_ready(child.url)
    wait_until(is_quiet, what="the last holds", ignoring=ApiError)
    record.events = cell.events()
    record.owners = [
        each for kind in ("hosts", "pools", "quotas") for each in cell.client.items(kind)
    ]
    with suppress(AssertionError):
        wait_until(lambda: len({each["event_id"] for each in record.heard}) >= len(record.events))


def _own_complaints(cell, record):
    for event in record.events:
        # A request about a VM that exists may have crossed a drain.
        if event.get("reason") == "internal_error" or (
            event.get("reason") == "invalid_request" and event["action"] == "place"
        ):
            yield Finding(event["reason"], str(event))
    # The audit also notes what the edits have overfilled, or left against a rule.
    for finding in cell.client.call("GET", "audit")["findings"]:
        if finding["drift"] or finding["kind"] == "group":
            yield Finding("audit", str(finding))
    for child in (*cell.conductors, *cell.workers):
        for line in child.log.read_text().splitlines():
            if '"level":"error"' in line or line.startswith("Traceback"):
                yield Finding("error_logged", f"{child.log.name}: {line}")

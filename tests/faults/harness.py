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

from tests.faults.forks import ForkedCell
from tests.faults.load import HOSTS, PATIENCE_S, POOLS, QUOTAS, Tenant
from tests.faults.mishaps import Mishaps
from tests.faults.small import subscriber
from tests.support.checker import FAILED, SELECTED, Finding, Record, check
from tests.support.servers import wait_until

_SETTINGS = {"timeout_s": 1, "resend_after_s": 1, "batch_size": 16, "log_level": "warning"}
_TENANTS, _SUBSCRIBERS = 3, 3


class Report(NamedTuple):
    findings: list
    faults: Counter
    outcomes: Counter
    """Events by reason or, without one, by type."""
    requests: Counter
    """By action."""


def run(folder, deployment, *, seed, faults, requests, per_second):
    """The load goes on until it has made `requests`, and the faults are spread over those."""
    with ExitStack() as stack:
        urls = {"redis_url": deployment.ledger.url, "broker_url": deployment.broker.url}
        cell = ForkedCell(folder=folder, **urls, **_SETTINGS, **deployment.settings)
        cell.network = deployment.relays
        stack.enter_context(cell).start(workers=3)
        cell.add_conductor()
        record = Record(HOSTS, POOLS, QUOTAS, heard=[])
        _define_fleet(cell)
        tenants = {
            name: Tenant(name, cell, record, Random(f"{seed}{name}"))
            for name in (f"t{n}" for n in range(_TENANTS))
        }
        mishaps = Mishaps(cell, deployment, tenants.values(), Random(seed))
        plan = mishaps.plan(faults)
        with patch.dict(os.environ, cell.env):  # for the short timeouts
            subscribers = [subscriber(cell, retry_s=PATIENCE_S) for _ in range(_SUBSCRIBERS)]

        threads = stack.enter_context(ThreadPoolExecutor(_TENANTS + _SUBSCRIBERS + len(plan)))
        enough, finished = Event(), Event()
        stack.callback(finished.set)
        stack.callback(enough.set)
        listening = [threads.submit(_listen, s, record, tenants, finished) for s in subscribers]
        sending = [threads.submit(t.run, enough, per_second / _TENANTS) for t in tenants.values()]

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
                    due = requests * number / len(faults)
                    wait_until(partial(has_sent, due), PATIENCE_S, "the load")
                except AssertionError as error:  # the checker may well know why
                    stalls.append(Finding("stalled", f"at {fault.kind!r}: {error}"))

        struck, stalls = [], []
        list(threads.map(strike, plan))
        enough.set()
        for each in sending:
            each.result()
        _settle(cell, record)
        findings = [*stalls, *check(record), *_own_complaints(cell)]
    outcomes = Counter(
        event["reason"] if event["type"] == FAILED else event["type"] for event in record.events
    )
    actions = Counter(request.get("action", "place") for request in record.requests)
    return Report(findings, Counter(struck), outcomes, actions)


def _define_fleet(cell):
    for pool in POOLS:
        cell.client.put_pool(pool)
    cell.add_hosts(*HOSTS)
    for project, limits in QUOTAS.items():
        cell.client.put_quota(project, limits)


def _listen(source, record, tenants, finished):
    with source:
        while not finished.is_set():
            for event in source.events(idle_s=0.2):
                record.heard.append(heard := event.model_dump(mode="json", exclude_unset=True))
                if event.type in (SELECTED, FAILED):
                    tenants[event.request_id.partition("-")[0]].inbox.put(heard)


def _settle(cell, record):
    """Let the last holds run out and the last events arrive. The checker names any that do not."""

    def is_quiet():
        record.instances = list(cell.client.items("instances"))
        return all(each["state"] != "held" for each in record.instances)

    for child in (*cell.conductors, *cell.workers):
        cell.wait_ready(child.url)
    wait_until(is_quiet, what="the last holds")
    record.events = cell.events()
    with suppress(AssertionError):
        wait_until(lambda: len({each["event_id"] for each in record.heard}) >= len(record.events))


def _own_complaints(cell):
    for finding in cell.client.call("GET", "audit")["findings"]:
        yield Finding("audit", str(finding))
    for child in (*cell.conductors, *cell.workers):
        for line in child.log.read_text().splitlines():
            if '"level":"error"' in line or line.startswith("Traceback"):
                yield Finding("error_logged", f"{child.log.name}: {line}")

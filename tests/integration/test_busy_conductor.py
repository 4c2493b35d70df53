"""Slow work in a conductor holds up nothing of another kind, or of another project."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from conductor.api import questions, reading
from conductor.service import auditing, planning, waiters
from tests.support.servers import wait_until
from tests.support.shorthand import adopt, ask, host, outcome, park, request, result, rule, waiting

ASKED = request("asked", project="other")
LARGE = request("large", constraints=[rule("host", ["h1"] * 1000 + ["x" * 4000], "in")])


@pytest.fixture
def stall(monkeypatch):
    """Makes a function hang, if its arguments are such, until the event that it returns is set."""
    entered, go_on = Event(), Event()

    def stall(module, name, start, when=lambda *_: True):
        real = getattr(module, name)

        def hanging(*args):
            if when(*args):
                entered.set()
                go_on.wait(100)
            return real(*args)

        monkeypatch.setattr(module, name, hanging)
        start()
        assert entered.wait(60)
        return go_on

    yield stall
    go_on.set()


def room_reaches_a_waiting_request(cell):
    waits = park(cell, "waits", project="other")
    cell.client.release("holder")
    return result(outcome(cell, waits)) == "h1"


@pytest.fixture
def full(cell):
    cell.add_hosts(host("h1", vcpu=1))
    adopt(cell, "holder", "h1")
    return cell


@pytest.mark.parametrize(
    ("module", "name", "call", "others"),
    [
        (planning, "plan", ("POST", "plans", ASKED), ["audit", "resilience"]),
        (auditing, "run_audit", ("GET", "audit", None), ["plans", "resilience"]),
        (questions, "check_resilience", ("GET", "resilience", None), ["plans", "audit"]),
        (reading, "describe", ("POST", "placements", LARGE | {"typo": 1}), ["plans", "audit"]),
    ],
    ids=["dry run", "audit", "resilience", "large body"],
)
def test_a_crowd_of_slow_calls_holds_up_nothing_else(full, stall, module, name, call, others):
    method, path, body = call
    with ThreadPoolExecutor(45) as threads:  # more than the web framework has
        calls = []

        def crowd():
            send = full.http.request
            calls.extend(threads.submit(send, method, f"/v1/{path}", json=body) for _ in range(45))

        go_on = stall(module, name, crowd)
        try:
            assert full.metrics()["scheduler_hosts{state=ready}"] == 1
            for other in ("/healthz", "/readyz", "/v1/hosts"):
                assert full.http.get(other).is_success
            for other in others:
                assert (
                    full.client.plan(ASKED) if other == "plans" else full.client.call("GET", other)
                )
            assert result(ask(full, "gives-up", wait_s=0.1)) == "no_capacity"
            assert room_reaches_a_waiting_request(full)
            assert not any(each.done() for each in calls)
        finally:
            go_on.set()


def test_a_large_body_means_what_a_small_one_does(full):
    def answer(body, size):
        sent = json.dumps(body).ljust(size)
        found = full.http.post("/v1/plans", content=sent).json()
        return found.get("detail") or found["hosts"]

    for body in (ASKED, ASKED | {"wait_s": -1}):
        assert answer(body, 100_000) == answer(body, 0)


def test_a_long_waiting_line_delays_only_its_own_tail(full, stall):
    line = [
        request(f"vm{n}", resources={"vcpu": 1, "memory_mb": 1 + n % 2}, wait_s=600)
        for n in range(600)
    ]
    full.client.put_host(host("h2", vcpu=1, memory_mb=2))
    full.client.cordon("h2")
    tail = request("tail", resources={"gpu": 1}, wait_s=600)
    full.client.put_host(host("h3", gpu=1))
    full.client.cordon("h3")

    def submit():
        full.client.call("POST", "placement-batches", body={"requests": [*line, tail]})

    go_on = stall(waiters, "_prospect", submit, lambda w, _: w.request_id == tail["request_id"])
    assert room_reaches_a_waiting_request(full)
    assert result(ask(full, "gives-up", wait_s=0.1)) == "no_capacity"
    go_on.set()
    full.client.uncordon("h3")
    assert result(outcome(full, tail["request_id"])) == "h3"


def test_a_worker_with_other_settings_is_reported_and_not_asked_in_a_loop(start_cell):
    cell = start_cell(workers=0)
    worker = cell.add_worker(max_builds_per_host=1)
    cell.add_hosts(host("h1"))
    claim = ask(cell, "building", hold_s=600)["request_id"]
    waits = cell.client.submit(request("waits", wait_s=600, hold_s=600))

    wait_until(lambda: cell.metrics()["scheduler_waiting_disagreements_total"] == 1)
    assert waiting(cell) == [waits]
    assert worker.metrics.registry.get_sample_value("scheduler_batch_size_sum") == 3
    cell.client.confirm("building", claim)
    assert result(outcome(cell, waits)) == "h1"


def test_a_read_changes_no_metric(start_cell):
    cell = start_cell(audit_every_s=0)
    cell.add_hosts(host("h1"))
    ask(cell, "vm")
    cell.client.heartbeat("h1", instances=[])

    def figures():
        found = cell.metrics()
        return found["scheduler_audit_drift"], found["scheduler_unabsorbable_hosts"]

    assert cell.client.call("POST", "repairs", body={"findings": []}, grace_s=0)["drift"] == 1
    assert figures() == (1, 0)
    assert cell.client.call("GET", "audit", grace_s=3600)["drift"] == 0
    assert not cell.client.call("GET", "resilience")["absorbable"]
    assert figures() == (1, 0)


def test_a_conductor_that_stops_answers_its_long_polls(start_processes):
    cell = start_processes(workers=0)
    bodies = {"placements": request("one"), "placement-batches": {"requests": [request("two")]}}
    with ThreadPoolExecutor() as threads:
        polls = [
            threads.submit(cell.http.post, f"/v1/{path}?timeout=50", json=body)
            for path, body in bodies.items()
        ]
        wait_until(lambda: len(list(cell.client.items("pending"))) == 2)
        cell.conductors[0].process.terminate()
    one, batch = (poll.result() for poll in polls)
    assert (one.status_code, batch.json()["items"][0]["state"]) == (202, "pending")
    cell.conductors[0].process.wait(60)
    assert [line for line in cell.logs(cell.conductors[0]) if line["level"] == "error"] == []

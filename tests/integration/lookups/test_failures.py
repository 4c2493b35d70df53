"""Failures are kept apart from the events, and found by project, reason, time and ID."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from conductor import ApiError
from conductor.cli import times
from conductor.cli.output import UsageError
from scheduler_worker.ledger import Ledger, failures
from tests.support.servers import wait_until
from tests.support.shorthand import (
    adopt,
    ask,
    ask_at_once,
    conductor,
    host,
    lines,
    park,
    printed,
    request,
)

HUGE = {"vcpu": 99}


def ids(cell, **query):
    return [event["request_id"] for event in cell.client.items("failures", **query)]


def keys(cell):
    return {key.decode().partition(":")[2] for key in cell.ledger.client.keys(cell.ledger.key("*"))}


def trim(cell, **settings):
    ledger = Ledger(cell.settings.model_copy(update=settings))
    while failures.trim(ledger):
        pass
    ledger.close()


def test_they_are_narrowed_and_paged(cell):
    cell.add_hosts(host("h1", vcpu=2))
    ask(cell, "a", request_id="r1", project="web", resources=HUGE)
    ask(cell, "b", request_id="placed", project="web", resources={"vcpu": 2})
    ask(cell, "c", request_id="r2", project="web")
    ask(cell, "a d", request_id="r3", project="web2")
    cell.client.cancel(park(cell, "e", request_id="r4", project="web"))
    cell.publish(b"not a request")
    wait_until(lambda: len(ids(cell)) == 5)

    assert ids(cell) == ids(cell, limit=1) == [None, "r4", "r3", "r2", "r1"]
    assert ids(cell, project="web", limit=2) == ["r4", "r2", "r1"]
    assert ids(cell, reason="no_capacity", limit=1) == ["r3", "r2"]
    assert ids(cell, reason="no_capacity", project="web") == ["r2"]
    assert ids(cell, id="a") == ["r3", "r1"]
    assert ids(cell, id="a", project="web") == ids(cell, id="r1") == ["r1"]
    assert ids(cell, id="b") == ids(cell, project="we") == []

    hour = timedelta(hours=1)
    before, later = datetime.now(UTC) - hour, datetime.now(UTC) + hour
    assert [e.request_id for e in cell.client.failures("web2", before, until=later)] == ["r3"]
    assert ids(cell, since=later) == ids(cell, until=before) == []
    for bad in ({"since": "2030-01-31T09:00"}, {"reason": "nope"}, {"after": "x"}):
        with pytest.raises(ApiError, match=f"{min(bad)}: "):
            ids(cell, **bad)


def test_a_search_that_is_cut_short_goes_on_from_there(cell, monkeypatch):
    monkeypatch.setattr(failures, "_MOST_SEARCHED", 3)
    monkeypatch.setattr(failures, "_MEMBERS_AT_ONCE", 2)
    cell.client.put_quota("none", {"instances": 0})
    cell.add_hosts(host("h2", vcpu=1))
    ask(cell, "a", request_id="rare", project="none")
    ask_at_once(cell, [request(f"vm{n}", resources=HUGE) for n in range(7)])
    assert cell.client.call("GET", "failures", reason="quota_exceeded")["items"] == []
    assert ids(cell, reason="quota_exceeded") == ["rare"]


def test_they_outlive_the_events_and_an_export(start_cell, tmp_path):
    cell, other = start_cell(max_events=2), start_cell(workers=0)
    cell.add_hosts(host("h1", vcpu=8))
    refusal = ask(cell, "big", request_id="r1", project="web", resources=HUGE)
    ask_at_once(cell, [request(f"vm{n}") for n in range(5)])
    wait_until(lambda: len(cell.events()) == 2)
    (tmp_path / "all.jsonl").write_bytes(b"".join(cell.client.download("export")))
    for _ in range(2):
        assert conductor(other, f"import {tmp_path}/all.jsonl").exit_code == 0

    for each in (cell, other):
        assert printed(conductor(each, "failures --project web --on today --json")) == [refusal]
        [explained] = each.client.explain("big")
        assert (explained["outcome"], explained["request"]["resources"]) == (refusal, HUGE)
    assert lines(conductor(cell, "failures big"))[1:4] == [
        "Could not place big of project web: never_fits (not retryable)",
        refusal["message"],
        "Remedy: fits with vcpu 8",
    ]
    adopt(cell, "big", on="h1")
    with pytest.raises(ApiError, match="The VM is on h1"):
        cell.client.explain("big")


def test_an_export_whose_failure_cannot_be_listed_is_refused(cell, tmp_path):
    line = {"saved": "failure", "entry": "1-1", "why": None}
    event = ask(cell, "a") | {"project": "a/b"}
    (tmp_path / "bad.jsonl").write_text(json.dumps(line | {"event": event}))
    done = conductor(cell, f"import {tmp_path}/bad.jsonl")
    assert done.exit_code == 1 and "project" in done.stderr


def test_the_oldest_go_first_and_leave_nothing_behind(cell):
    ask_at_once(cell, [request(f"a{n} b{n}", request_id=f"r{n:02}") for n in range(40)])
    trim(cell, max_failures_mb=0.02)
    kept = ids(cell)
    assert 5 < len(kept) < 40 and kept == [f"r{n:02}" for n in range(39, 39 - len(kept), -1)]
    assert ids(cell, project="default") == kept and ids(cell, id="a0") == []

    trim(cell, failure_retention_s=0.001)
    assert ids(cell) == kept, "they are kept for as long as the events, at least"
    wait_until(lambda: trim(cell, failure_retention_s=0.001, retention_s=0.001) or not ids(cell))
    assert not keys(cell) & {"failures", "failure_index"}


def test_waiting_requests_are_counted_by_their_last_refusal(cell):
    def counts():
        prefix = "scheduler_waiting_requests_by_reason"
        return {k.removeprefix(prefix): n for k, n in cell.metrics().items() if prefix in k and n}

    cell.add_hosts(host("h1", vcpu=1))
    cell.client.put_quota("none", {"instances": 0})
    ask(cell, "first")
    cancelled, placed = park(cell, "a", project="none"), park(cell, "b")
    assert counts() == {"{reason=quota_exceeded}": 1, "{reason=no_capacity}": 1}
    cell.client.cancel(cancelled)
    cell.client.release("first")
    cell.client.outcome(placed, 60)
    assert counts() == {}


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("tuesday", "2030-01-29 00:00", "2030-01-30 00:00"),
        ("thu", "2030-01-31 00:00", "2030-02-01 00:00"),
        ("friday", "2030-01-25 00:00", "2030-01-26 00:00"),
        ("yesterday", "2030-01-30 00:00", "2030-01-31 00:00"),
        ("2030-01-02", "2030-01-02 00:00", "2030-01-03 00:00"),
        ("2030-01-02t09:30z", "2030-01-02 09:30Z", "2030-01-02 09:30Z"),
        ("1.5h", "2030-01-31 10:30Z", "2030-01-31 10:30Z"),
    ],
)
def test_times_are_read_as_people_type_them(text, start, end):
    now = datetime(2030, 1, 31, 12, tzinfo=UTC)
    found = [times._read(text, now, is_end) for is_end in (False, True)]
    assert found == [datetime.fromisoformat(start), datetime.fromisoformat(end)]


@pytest.mark.parametrize("text", ["soon", "5", "99999999999w", "2030-13-01"])
def test_a_time_that_cannot_be_read_is_named(text):
    with pytest.raises(UsageError, match=f"--since takes .*{text}"):
        times.moment(text, "--since")

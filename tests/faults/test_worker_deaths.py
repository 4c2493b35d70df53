"""Workers that are told to stop, and requests that harm a worker."""

import signal
from contextlib import closing

import msgpack
import pytest

from scheduler_worker.bus import open_bus
from scheduler_worker.bus.base import DELIVERY_LIMIT
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.runtime.settings import Settings
from tests.faults.forks import ForkedCell
from tests.faults.halting import order_halt
from tests.faults.small import findings, host, listening, request
from tests.support.servers import wait_until


@pytest.mark.parametrize("step", ["taken", "committed"])
def test_sigterm_finishes_the_batch(redis_server, broker_url, tmp_path, step):
    # No other worker, and no upkeep, can finish it instead.
    with ForkedCell(redis_server.url, tmp_path, broker_url=broker_url, resend_after_s=3600) as cell:
        cell.start().add_hosts(host())
        [worker], requests = cell.workers, [request(name) for name in "abc"]
        worker.ask_to_stop()
        worker.stop()
        with listening(cell) as hear:
            cell.publish(requests)
            order_halt(worker, signal.SIGTERM, step)
            worker.start()
            wait_until(lambda: not worker.is_alive())
            assert worker.process.exitcode == 0
            assert findings(cell, [host()], requests, heard=hear(3)) == []
        assert cell.metrics()["scheduler_workers"] == 0
        assert cell.metrics()["scheduler_oldest_unpublished_seconds"] == 0
        # It acknowledged the message too.
        assert not redis_server.client.keys(f"{cell.settings.cell}.placement.requests*")
        with closing(open_bus(cell.settings)) as bus:
            assert bus.backlog() == 0


def test_sigterm_stops_a_worker_that_waits_for_the_ledger(own_redis, forked_cell):
    [worker] = forked_cell.start().workers
    own_redis.kill()
    wait_until(lambda: "retrying" in worker.log.read_text())
    worker.ask_to_stop()
    wait_until(lambda: not worker.is_alive())
    assert worker.process.exitcode == 0


def test_forked_workers_give_their_events_different_ids(forked_cell):
    cell = forked_cell.start()
    for name in "ab":
        cell.client.place(request(name))
        cell.workers[0].kill()
        cell.workers[0].start()
    assert len({event["event_id"] for event in cell.events()}) == 2


def test_a_request_that_crashes_the_engine_fails_alone(cell, monkeypatch):
    plan = Planner.plan

    def crash_after_charging(planner, request, *rest, **options):
        decision = plan(planner, request, *rest, **options)
        if request.request_id == "crash":
            raise ZeroDivisionError("h1")
        return decision

    monkeypatch.setattr(Planner, "plan", crash_after_charging)
    cell.add_hosts(host())
    requests = [request(name, 4) for name in ("before", "crash", "after")]
    cell.publish(requests)
    assert cell.client.outcome("after", 60).selections[0].host == "h1"
    assert [event.get("reason") for event in cell.events()] == [None, "internal_error", None]
    crashed = cell.client.outcome("crash")
    assert crashed.retryable and "h1" not in crashed.summary
    assert findings(cell, [host()], requests) == []


def test_a_malformed_message_stops_no_batch(start_cell, broker_url):
    cell = start_cell(0, broker_url=broker_url)
    cell.add_hosts(host())
    bad = [b"", b"\x91" * 5000, msgpack.packb(request("cut"))[:-3], 7, [], {1: 2}, [None]]
    cell.publish(request("before"), *bad, request("after"))
    with listening(cell) as hear:
        cell.add_worker()
        heard = hear(len(bad) + 2)
    assert [event.get("reason") for event in heard] == [None, *["invalid_request"] * len(bad), None]


def test_an_entry_that_kombu_did_not_write_stops_no_batch(redis_server, start_cell):
    cell = start_cell(0)
    cell.add_hosts(host())
    bad = [b"\xff", b"[]", b'{"properties": 1}', b'{"properties": {}, "body": null}']
    redis_server.client.lpush(f"{cell.settings.cell}.placement.requests", *bad)
    cell.publish(request("after"))
    cell.add_worker()
    assert cell.client.outcome("after", 60).selections
    assert [event.get("reason") for event in cell.events()] == ["invalid_request"] * 4 + [None]


def test_a_dead_lettered_request_gets_its_outcome(start_cell, broker_url):
    cell = start_cell(0, broker_url=broker_url, resend_after_s=3600)
    cell.add_hosts(host())
    cell.client.submit(request("deadly"))
    short_leases = Settings(**cell.options | {"resend_after_s": 0.001})

    def take_and_die():
        with closing(open_bus(short_leases)) as bus:
            [delivery] = wait_until(lambda: bus.take(1, 0.05))
        return delivery.dead

    assert not any(take_and_die() for _ in range(DELIVERY_LIMIT))
    wait_until(take_and_die)
    with listening(cell) as hear:
        cell.add_worker()
        [event] = hear(1)
    assert (event["reason"], event["retryable"]) == ("internal_error", True)
    assert findings(cell, [host()], [request("deadly")], answers=[event]) == []
    assert cell.client.host("h1").used == {"vcpu": 0}
    assert cell.client.place(request("next")).selections

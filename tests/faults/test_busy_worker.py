"""A busy worker has several batches in hand, and owes each what it owes a lone one."""

from contextlib import closing

import pytest

from scheduler_worker.bus import Bus, open_bus
from scheduler_worker.engine.placement.planner import Planner
from scheduler_worker.ledger import LedgerUnavailableError
from scheduler_worker.worker import loop
from scheduler_worker.worker.cycle import Cycle
from scheduler_worker.worker.loop import Worker
from tests.faults.small import findings, host, listening, request
from tests.support.servers import wait_until
from tests.support.shorthand import rule

pytestmark = pytest.mark.slow

REQUESTS = [request(name) for name in "abcde"]


@pytest.fixture
def queued(start_cell, broker_url):
    """A message for each request, and no upkeep that could finish them."""
    cell = start_cell(0, broker_url=broker_url, batch_size=1, resend_after_s=3600)
    cell.add_hosts(host())
    cell.publish(*REQUESTS)
    return cell


def before_planning(monkeypatch, name, act):
    def plan(cycle, items, *rest, real=Cycle.plan):
        if items[0].request_id == name:
            act()
        return real(cycle, items, *rest)

    monkeypatch.setattr(Cycle, "plan", plan)


@pytest.fixture
def never_short(monkeypatch):
    """A worker that takes ahead finds the next message, however slowly the broker sends it."""
    take = Bus.take
    monkeypatch.setattr(Bus, "take", lambda bus, limit, wait_s: take(bus, limit, wait_s or 30))


def left_in_the_broker(cell):
    """The names of the requests that were not acknowledged."""
    cell.ledger.client.zunionstore(
        leases := f"{cell.settings.cell}.placement.requests.leases", {leases: 0}
    )
    names = set()

    def has_the_last():
        names.update(n for d in bus.take(9, 0.05) for n in "abcde" if f"vm-{n}".encode() in d.body)
        return "e" in names and not bus.backlog()

    with closing(open_bus(cell.settings)) as bus:
        wait_until(has_the_last)
    return "".join(sorted(names))


def test_nothing_is_acknowledged_before_its_event_is_out(queued, never_short, monkeypatch):
    def die():
        monkeypatch.setattr(loop.Courier, "settle", lambda *_: None)
        raise SystemExit

    before_planning(monkeypatch, "c", die)
    with listening(queued) as hear:
        with pytest.raises(SystemExit):
            Worker(queued.settings).run()
        assert [event["request_id"] for event in hear(1)] == ["a"]
    assert [event["request_id"] for event in queued.events()] == ["a", "b"]
    assert left_in_the_broker(queued) == "bcde"


def test_a_worker_that_stops_finishes_what_it_took_ahead(queued, never_short, monkeypatch):
    worker = Worker(queued.settings)
    before_planning(monkeypatch, "b", worker.stopping.set)
    with listening(queued) as hear:
        worker.run()
        assert findings(queued, [host()], REQUESTS[:3], heard=hear(3)) == []
    assert left_in_the_broker(queued) == "de"


def test_committed_events_do_not_wait_for_a_ledger_that_is_away(queued, monkeypatch):
    def fail():
        raise LedgerUnavailableError("away")

    before_planning(monkeypatch, "c", fail)
    with listening(queued) as hear:
        queued.add_worker()
        assert [event["request_id"] for event in hear(2)] == ["a", "b"]


def test_a_request_with_patterns_is_not_read_before_its_turn(start_cell, monkeypatch):
    def validated(item, real=loop.validated):
        read.add(item.request_id)
        return real(item)

    read, read_by_then = set(), set()
    monkeypatch.setattr(loop, "validated", validated)
    monkeypatch.setattr(loop.Courier, "post", lambda *_: read_by_then or read_by_then.update(read))
    cell = start_cell(0, batch_size=3)
    costly = request("d", constraints=[rule("host", "h.*", "regex")])
    cell.publish([*REQUESTS[:3], costly, REQUESTS[4]])
    cell.add_worker()
    assert wait_until(lambda: read_by_then) == set("abce")


@pytest.mark.parametrize("outages", [0, 1])
def test_the_end_of_a_large_batch_is_planned_while_its_start_is_committed(
    start_cell, broker_url, monkeypatch, outages
):
    def plan(planner, asked, *rest, real=Planner.plan, **options):
        decision = real(planner, asked, *rest, **options)
        if asked.request_id == "45":
            committed_by_then.append(len(wait_until(cell.events)))
            if len(committed_by_then) <= outages:
                raise LedgerUnavailableError("away")
        return decision

    committed_by_then, hosts = [], [host(vcpu=50)]
    requests = [request(str(number)) for number in range(60)]
    monkeypatch.setattr(Planner, "plan", plan)
    cell = start_cell(0, broker_url=broker_url, resend_after_s=3600)
    cell.add_hosts(*hosts)
    cell.publish(requests)
    with listening(cell) as hear:
        cell.add_worker()
        heard = hear(60)
    assert committed_by_then == [40] * (1 + outages)
    assert [event["request_id"] for event in heard] == [each["request_id"] for each in requests]
    assert ["selections" in event for event in heard] == [True] * 50 + [False] * 10
    assert findings(cell, hosts, requests, heard=heard) == []
